#include "cuda/blas.h"

#include <algorithm>
#include <climits>

#include "base/fail.h"

namespace smalti::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      fmt::format("cuBLAS cannot {}: {}", action, cublasGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw LimitError(message);
  throw GpuError(message);
}

int blas_size(int64_t size) {
  if (size > INT_MAX) fail<LimitError>("cuBLAS cannot take a matrix with a side of {}", size);
  return static_cast<int>(size);
}

cublasOperation_t operation_for(const Matrices& matrices) {
  return matrices.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// cuBLAS wants a pitch to span a line even where there is only one, whose stride may be anything.
int pitch_of(const Matrices& matrices, int64_t rows, int64_t columns) {
  const auto [lines, length] =
      matrices.is_transposed ? std::pair(columns, rows) : std::pair(rows, columns);
  return blas_size(lines <= 1 || length == 0 ? std::max<int64_t>(length, 1) : matrices.pitch);
}

}  // namespace

Blas::Blas(const Stream& stream, void* workspace, bool allows_tf32) {
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), "start");
  adopt(handle_, handle);
  // In this order, as setting the stream discards the workspace.
  check_blas(cublasSetStream(handle, stream), "take a stream");
  check_blas(cublasSetWorkspace(handle, workspace, kWorkspaceBytes), "take a workspace");
  check_blas(
      cublasSetMathMode(handle, allows_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
      "set its precision");
}

void Blas::multiply(const Product& product) const {
  // cuBLAS stores by columns, so it sees each matrix transposed, and is asked for y' = b' a'.
  const auto& [a, b, y, rows, columns, depth, count] = product;
  const float one = 1;
  const float zero = 0;
  const int a_pitch = pitch_of(a, rows, depth);
  const int b_pitch = pitch_of(b, depth, columns);
  const int y_pitch = pitch_of(y, rows, columns);
  check_blas(count == 1
                 ? cublasSgemm(handle_.get(), operation_for(b), operation_for(a),
                               blas_size(columns), blas_size(rows), blas_size(depth), &one, b.data,
                               b_pitch, a.data, a_pitch, &zero, y.data, y_pitch)
                 : cublasSgemmStridedBatched(
                       handle_.get(), operation_for(b), operation_for(a), blas_size(columns),
                       blas_size(rows), blas_size(depth), &one, b.data, b_pitch, b.stride, a.data,
                       a_pitch, a.stride, &zero, y.data, y_pitch, y.stride, blas_size(count)),
             "multiply");
}

}  // namespace smalti::cuda
