#include "cuda/kernels/elementwise.h"

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/types.cuh"

namespace smalti::cuda {
namespace {

using kernels::Activation;
using kernels::Arithmetic;
using kernels::Scalar;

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

  template <class Use>
  __device__ void with(int operand, Use use) const {
    with_element(operands_.data[operand], operands_.dtypes[operand], offsets_[operand], use);
  }
  template <class T>
  __device__ T as(int operand) const {
    return load_as<T>(operands_.data[operand], operands_.dtypes[operand], offsets_[operand]);
  }
  template <class T>
  __device__ void set_result(T value) const {
    store_as(operands_.data[0], operands_.dtypes[0], offsets_[0], value);
  }

 private:
  const Strided& operands_;
  int32_t offsets_[kOperands] = {};
};

// __grid_constant__ lets a kernel index its argument's arrays without first copying them.

template <class T>
__global__ void copy_kernel(const __grid_constant__ Strided operands) {
  if (thread_index() >= operands.count) return;
  const Elements<2> elements(operands);
  elements.at<T>(0) = elements.at<T>(1);
}

__global__ void convert_kernel(const __grid_constant__ Strided operands) {
  if (thread_index() >= operands.count) return;
  const Elements<2> elements(operands);
  if (operands.dtypes[1] == DType::kFloat16) {
    return elements.set_result(ops::FromHalf()(elements.at<uint16_t>(1)));
  }
  elements.with(1, [&](auto value) { elements.set_result(value); });
}

template <class T>
__global__ void select_kernel(const __grid_constant__ Strided operands) {
  if (thread_index() >= operands.count) return;
  const Elements<4> elements(operands);
  elements.at<T>(0) = elements.at<uint8_t>(1) != 0 ? elements.at<T>(2) : elements.at<T>(3);
}

struct Formula {
  Activation activation;
  Arithmetic arithmetic;
  Scalar function;
  // Last, as GCC 12 misplaces the padding that follows a long array, which the tests must pass
  // over.
  Strided operands;
};

/// Looks for the function from kF on.
template <class T, int kF = 0>
__device__ T applied(Scalar function, T a, T b) {
  constexpr Scalar kEnd = std::is_floating_point_v<T> ? Scalar::kEnd : kernels::kFirstOfReals;
  if constexpr (kF < static_cast<int>(kEnd)) {
    if (static_cast<int>(function) != kF) return applied<T, kF + 1>(function, a, b);
    return kernels::ScalarFunction<static_cast<Scalar>(kF)>()(a, b);
  } else {
    return a;
  }
}

template <class T>
__global__ void map_kernel(const __grid_constant__ Formula job) {
  if (thread_index() >= job.operands.count) return;
  const Elements<3> elements(job.operands);
  elements.set_result(applied(job.function, elements.as<T>(1), elements.as<T>(2)));
}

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

void copy_elements(cudaStream_t stream, const Strided& operands) {
  const auto kernel = for_size(size_of(operands.dtypes[0]), copy_kernel<uint8_t>,
                               copy_kernel<uint16_t>, copy_kernel<uint32_t>, copy_kernel<uint64_t>);
  launch_threads(stream, kernel, operands.count, operands);
}

void convert_elements(cudaStream_t stream, const Strided& operands) {
  launch_threads(stream, convert_kernel, operands.count, operands);
}

void select_elements(cudaStream_t stream, const Strided& operands) {
  const auto kernel =
      for_size(size_of(operands.dtypes[0]), select_kernel<uint8_t>, select_kernel<uint16_t>,
               select_kernel<uint32_t>, select_kernel<uint64_t>);
  launch_threads(stream, kernel, operands.count, operands);
}

void map_elements(cudaStream_t stream, const Strided& operands, Scalar function) {
  const auto kernel =
      operands.dtypes[1] == DType::kFloat32 ? map_kernel<float> : map_kernel<int64_t>;
  launch_threads(stream, kernel, operands.count, {{}, {}, function, operands});
}

void activate(cudaStream_t stream, const Strided& operands, const Activation& activation) {
  launch_threads(stream, activate_kernel, operands.count, {activation, {}, {}, operands});
}

void combine(cudaStream_t stream, const Strided& operands, Arithmetic arithmetic,
             const Activation& activation) {
  launch_threads(stream, combine_kernel, operands.count, {activation, arithmetic, {}, operands});
}

void fold_statistics(cudaStream_t stream, const Statistics& job) {
  launch_threads(stream, statistics_kernel, job.channels, job);
}

}  // namespace smalti::cuda
