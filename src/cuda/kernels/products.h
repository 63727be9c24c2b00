// Matrix products and convolutions, as one kernel that gathers its patches as it goes.
#pragma once

#include <cuda_runtime.h>

#include "cuda/kernels/format.h"
#include "cuda/kernels/stored.h"
#include "kernels/window.h"

namespace smalti::cuda {

/// y = epilogue(patches of a, times the transpose of b), for each of `count` matrices or groups.
/// A plain matrix is one line of pixels under a window of one tap.
struct Product {
  Format format = Format::kFloat32;
  kernels::Window window;
  uint32_t images = 1;
  /// Of one tap.
  uint32_t chunks = 0;
  uint32_t columns = 0;
  uint32_t count = 1;

  /// Their pitches, between pixels or columns, and their strides, between matrices, are in chunks.
  struct Operand {
    const Chunk* data = nullptr;
    uint32_t pitch = 0;
    uint32_t stride = 0;
  };
  Operand a;
  /// A column's chunks lie as [tap][chunk].
  Operand b;

  Stored y;
  /// Whether the matrices lie side by side in y, or one below the other.
  bool are_groups = false;
  Epilogue epilogue;
};

/// These two depend on the current GPU. The first needs only the product's sizes.
size_t scratch_bytes_for(const Product& product);
void multiply(cudaStream_t stream, const Product& product, void* scratch);

}  // namespace smalti::cuda
