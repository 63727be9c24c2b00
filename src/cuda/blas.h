// Matrix products, by cuBLAS.
#pragma once

#include <cublas_v2.h>

#include "cuda/runtime.h"

namespace smalti::cuda {

/// One or more evenly spaced matrices.
struct Matrices {
  float* data = nullptr;
  /// Floats between rows or, if it is transposed, between columns. The other way they touch.
  int64_t pitch = 0;
  bool is_transposed = false;
  /// Floats between matrices.
  int64_t stride = 0;
};

/// y = a b, for each of `count` sets of matrices. y is not transposed.
struct Product {
  Matrices a;
  Matrices b;
  Matrices y;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t count = 1;
};

class Blas {
 public:
  /// With memory of ours, a captured product allocates none. This is NVIDIA's advice for Hopper.
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  /// The stream and the workspace must outlive it.
  Blas(const Stream& stream, void* workspace, bool allows_tf32);

  void multiply(const Product& product) const;

 private:
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace smalti::cuda
