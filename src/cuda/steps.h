// From a schedule's steps to kernels and products.
#pragma once

#include "cuda/kernels/indexing.h"
#include "cuda/runtime.h"
#include "ops/framework/schedule.h"

namespace smalti::cuda {

bool supports(const ops::Step& step);

/// The memory that a step needs beside its operands.
size_t scratch_bytes_for(const ops::Step& step, const Gpu& gpu);

/// Queues a step. The call's buffers and scratch are on the GPU, and so is `bad_index`.
void enqueue(const ops::Step& step, const ops::Call& call, const Stream& stream, const Gpu& gpu,
             BadIndex* bad_index);

}  // namespace smalti::cuda
