#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "kernels/activation.h"

namespace smalti::cuda {

/// Keeps a NaN, as the CPU does.
__device__ __forceinline__ float clamp(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

__device__ __forceinline__ float softplus(float x) {
  return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
}

/// Calls `use` with the activation as a function of one float, so that it is chosen only once.
template <class Use>
__device__ __forceinline__ void with_function(const kernels::Activation& activation, Use use) {
  using kernels::Function;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto ramp = [=](float x) { return clamp(fmaf(alpha, x, beta), 0, 1); };
  switch (activation.function) {
    case Function::kIdentity: return use([](float x) { return x; });
    case Function::kClip: return use([=](float x) { return clamp(x, alpha, beta); });
    case Function::kLeakyRelu: return use([=](float x) { return x < 0 ? alpha * x : x; });
    case Function::kElu: return use([=](float x) { return x < 0 ? alpha * expm1f(x) : x; });
    case Function::kSigmoid: return use([](float x) { return 1 / (1 + expf(-x)); });
    case Function::kTanh: return use([](float x) { return tanhf(x); });
    case Function::kSoftplus: return use([](float x) { return softplus(x); });
    case Function::kHardSigmoid: return use(ramp);
    case Function::kHardSwish: return use([=](float x) { return x * ramp(x); });
    case Function::kSilu: return use([](float x) { return x / (1 + expf(-x)); });
    case Function::kMish: return use([](float x) { return x * tanhf(softplus(x)); });
    case Function::kGelu:
      return use([](float x) { return 0.5F * x * (1 + erff(x * 0.707106781F)); });
    case Function::kGeluTanh:
      return use(
          [](float x) { return x / (1 + expf(-x * fmaf(x * x, 0.0713548163F, 1.59576912F))); });
    case Function::kErf: return use([](float x) { return erff(x); });
    case Function::kExp: return use([](float x) { return expf(x); });
    case Function::kSqrt: return use([](float x) { return sqrtf(x); });
  }
}

__device__ inline float activated(const kernels::Activation& activation, float x) {
  with_function(activation, [&](auto function) { x = function(x); });
  return x;
}

}  // namespace smalti::cuda
