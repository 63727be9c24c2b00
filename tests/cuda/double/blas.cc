// cuBLAS's products, by the definition: matrices are stored by columns.
#include <cublas_v2.h>

#include <algorithm>
#include <bit>

#include "state.h"

using namespace cuda_double;

struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  int gpu = cuda_double::current_gpu;
};

namespace {

cublasStatus_t blas_call(const Work& body) {
  const cudaError_t status = call(body);
  if (status == cudaErrorMemoryAllocation) return CUBLAS_STATUS_ALLOC_FAILED;
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

/// op(X), of `rows` by `columns`.
struct Operand {
  void check(int count) const {
    const int64_t length = operation == CUBLAS_OP_N ? rows : columns;
    const int64_t lines = operation == CUBLAS_OP_N ? columns : rows;
    expect(leading >= std::max<int64_t>(length, 1), "a leading dimension is too small");
    expect(count == 1 || stride >= 0, "a stride is negative");
    if (length == 0 || lines == 0) return;
    const int64_t floats = (count - 1) * stride + (lines - 1) * leading + length;
    expect(type_of(data, floats * sizeof(float)) == cudaMemoryTypeDevice,
           "a matrix reaches beyond device memory");
  }

  /// Dense, by columns, as the hardware would see its numbers.
  std::vector<float> read(int64_t matrix, cublasMath_t mode) const {
    std::vector<float> values(rows * columns);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t at = operation == CUBLAS_OP_N ? i + j * leading : j + i * leading;
        const auto bits = std::bit_cast<uint32_t>(data[matrix * stride + at]);
        values[i + j * rows] =
            std::bit_cast<float>(mode == CUBLAS_DEFAULT_MATH ? bits : (bits + 0x1000) & ~0x1FFFU);
      }
    }
    return values;
  }

  cublasOperation_t operation;
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
};

void multiply(const std::vector<float>& a, const std::vector<float>& b, const Operand& c,
              int64_t depth, float* to) {
  for (int64_t j = 0; j < c.columns; ++j, to += c.leading) {
    std::fill_n(to, c.rows, 0.0F);
    for (int64_t l = 0; l < depth; ++l) {
      const float factor = b[l + j * depth];
      for (int64_t i = 0; i < c.rows; ++i) to[i] += a[i + l * c.rows] * factor;
    }
  }
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  return cudaGetErrorString(status == CUBLAS_STATUS_ALLOC_FAILED ? cudaErrorMemoryAllocation
                                                                 : cudaErrorUnknown);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return blas_call([&] {
    expect_no_capture();
    count_allocation();
    *handle = new cublasContext();
    ++counts.alive;
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return blas_call([&] {
    insist(handle->gpu == current_gpu, "a cuBLAS handle is destroyed on another GPU");
    spoil_captures();
    delete handle;
    --counts.alive;
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return blas_call([&] { *handle = {.stream = stream, .mode = handle->mode}; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return blas_call([&] {
    expect(type_of(workspace, bytes) == cudaMemoryTypeDevice &&
               reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
           "the workspace is not aligned device memory");
    handle->workspace = workspace;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return blas_call([&] { handle->mode = mode; });
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t a_operation,
                                         cublasOperation_t b_operation, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long a_stride, const float* b, int ldb,
                                         long long b_stride, const float* beta, float* c, int ldc,
                                         long long c_stride, int count) {
  return blas_call([&] {
    expect(m >= 0 && n >= 0 && k >= 0 && count >= 0, "a size is negative");
    expect(*alpha == 1 && *beta == 0, "the double only multiplies");
    expect(handle->workspace != nullptr, "without a workspace, each graph allocates its own");
    const Operand left = {a_operation, a, m, k, lda, a_stride};
    const Operand right = {b_operation, b, k, n, ldb, b_stride};
    const Operand result = {CUBLAS_OP_N, c, m, n, ldc, c_stride};
    for (const Operand& operand : {left, right, result}) operand.check(count);
    const auto work = [=, mode = handle->mode] {
      for (int64_t i = 0; i < count; ++i) {
        multiply(left.read(i, mode), right.read(i, mode), result, k, c + i * c_stride);
      }
    };
    if (submit(handle->stream, work)) ++counts.launches;
  });
}
