// A double of CUDA, against which the module's own sources are compiled. It is stricter than a GPU:
//
// - Queued work waits until something waits for it.
// - Fresh memory and shared memory hold NaNs.
// - The CPU cannot touch the GPU's memory, nor a kernel's argument point into the CPU's.
// - Blocks and threads run in a shuffled order, and a thread runs alone from barrier to barrier.
// - It refuses what a capture forbids, copies of pageable memory, and work on the wrong GPU.
//
// These functions control it, from C++ and through ctypes.
#pragma once

#include <cstdint>

extern "C" {

struct CudaDoubleCounts {
  int64_t allocations;
  /// Blocks of memory, streams, events, graphs and handles that have not been destroyed.
  int64_t alive;
  int64_t bytes_up;
  int64_t bytes_down;
  /// Kernels and products that were launched by themselves.
  int64_t launches;
  int64_t graph_launches;
  /// Kernels that were loaded.
  int64_t loads;
  /// Waits that keep a CPU busy.
  int64_t spins;
  int64_t spoiled_captures;
};
CudaDoubleCounts cuda_double_counts();

/// Lets so many allocations succeed, and fails the next. Negative for none to fail.
void cuda_double_fail_allocation_after(int64_t count);
/// The same for launches and copies.
void cuda_double_fail_work_after(int64_t count);

/// Spoils the next so many captures, as other code does by waiting for the whole GPU.
void cuda_double_spoil_captures(int64_t count);
/// An allocation fails if the blocks would together pass this. It is 4 GiB at first.
void cuda_double_limit_memory(int64_t bytes);
/// Of the GPU's blocks that are alive.
int64_t cuda_double_bytes_in_use();

/// There are two at first. Negative for a missing driver.
void cuda_double_set_gpus(int count);
}
