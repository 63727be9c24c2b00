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

__device__ inline float activated(const kernels::Activation& activation, float x) {
  using kernels::Function;
  const float alpha = activation.alpha, beta = activation.beta;
  switch (activation.function) {
    case Function::kIdentity: return x;
    case Function::kClip: return clamp(x, alpha, beta);
    case Function::kLeakyRelu: return x < 0 ? alpha * x : x;
    case Function::kElu: return x < 0 ? alpha * expm1f(x) : x;
    case Function::kSigmoid: return 1 / (1 + expf(-x));
    case Function::kTanh: return tanhf(x);
    case Function::kSoftplus: return softplus(x);
    case Function::kHardSigmoid: return clamp(fmaf(alpha, x, beta), 0, 1);
    case Function::kHardSwish: return x * clamp(fmaf(alpha, x, beta), 0, 1);
    case Function::kSilu: return x / (1 + expf(-x));
    case Function::kMish: return x * tanhf(softplus(x));
    case Function::kGelu: return 0.5F * x * (1 + erff(x * 0.707106781F));
    case Function::kGeluTanh: return x / (1 + expf(-x * fmaf(x * x, 0.0713548163F, 1.59576912F)));
    case Function::kErf: return erff(x);
    case Function::kExp: return expf(x);
    case Function::kSqrt: return sqrtf(x);
  }
  return x;
}

}  // namespace smalti::cuda
