#include "cuda/kernels/elementwise.h"

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/launch.cuh"

namespace smalti::cuda {
namespace {

using kernels::Activation;
using kernels::Arithmetic;

/// This thread's element of each of the first operands.
template <int kOperands>
class Elements {
 public:
  __device__ explicit Elements(const Strided& operands) : operands_(operands) {
    uint32_t rest = thread_index();
    for (int index = 0; index < operands.rank; ++index) {
      const Strided::Axis& axis = operands.axes[index];
      const auto position = static_cast<int32_t>(rest % axis.size);
      rest /= axis.size;
      for (int i = 0; i < kOperands; ++i) offsets_[i] += position * axis.strides[i];
    }
  }

  template <class T = float>
  __device__ T& at(int operand) const {
    return static_cast<T*>(operands_.data[operand])[offsets_[operand]];
  }

 private:
  const Strided& operands_;
  int32_t offsets_[kOperands] = {};
};

// __grid_constant__ lets a kernel index its argument's arrays without first copying them.

template <class To, class From>
__global__ void convert_kernel(const __grid_constant__ Strided operands) {
  if (thread_index() >= operands.count) return;
  const Elements<2> elements(operands);
  elements.at<To>(0) = elements.at<From>(1);
}

struct Formula {
  Activation activation;
  Arithmetic arithmetic;
  // Last, as GCC 12 misplaces the padding that follows a long array, which the tests must pass
  // over.
  Strided operands;
};

__global__ void activate_kernel(const __grid_constant__ Formula job) {
  if (thread_index() >= job.operands.count) return;
  const Elements<2> elements(job.operands);
  elements.at(0) = activated(job.activation, elements.at(1));
}

__global__ void combine_kernel(const __grid_constant__ Formula job) {
  if (thread_index() >= job.operands.count) return;
  const Elements<4> elements(job.operands);
  const float a = elements.at(1);
  const float b = elements.at(2);
  float y = 0;
  switch (job.arithmetic) {
    case Arithmetic::kAdd: y = a + b; break;
    case Arithmetic::kSub: y = a - b; break;
    case Arithmetic::kMul: y = a * b; break;
    case Arithmetic::kDiv: y = a / b; break;
    case Arithmetic::kPrelu: y = a < 0 ? a * b : a; break;
    case Arithmetic::kMulAdd: y = fmaf(a, b, elements.at(3)); break;
  }
  elements.at(0) = activated(job.activation, y);
}

__global__ void statistics_kernel(const Statistics job) {
  const uint32_t c = thread_index();
  if (c >= job.channels) return;
  job.scale[c] = job.gamma[c] / sqrtf(job.variance[c] + job.epsilon);
  job.shift[c] = job.beta[c] - job.mean[c] * job.scale[c];
}

}  // namespace

void copy_elements(cudaStream_t stream, const Strided& operands, size_t element_size) {
  void (*kernel)(Strided) = convert_kernel<uint8_t, uint8_t>;
  if (element_size == 2) kernel = convert_kernel<uint16_t, uint16_t>;
  if (element_size == 4) kernel = convert_kernel<uint32_t, uint32_t>;
  if (element_size == 8) kernel = convert_kernel<uint64_t, uint64_t>;
  launch_threads(stream, kernel, operands.count, operands);
}

void widen_bytes(cudaStream_t stream, const Strided& operands) {
  launch_threads<Strided>(stream, convert_kernel<float, uint8_t>, operands.count, operands);
}

void activate(cudaStream_t stream, const Strided& operands, const Activation& activation) {
  launch_threads(stream, activate_kernel, operands.count, {activation, {}, operands});
}

void combine(cudaStream_t stream, const Strided& operands, Arithmetic arithmetic,
             const Activation& activation) {
  launch_threads(stream, combine_kernel, operands.count, {activation, arithmetic, operands});
}

void fold_statistics(cudaStream_t stream, const Statistics& job) {
  launch_threads(stream, statistics_kernel, job.channels, job);
}

}  // namespace smalti::cuda
