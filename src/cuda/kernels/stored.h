// How a plan's real numbers are stored: as float32, as float16, or as bfloat16, whose DType is
// kUint16.
#pragma once

#include <bit>
#include <cstdint>

#include "base/host_device.h"
#include "kernels/activation.h"
#include "ops/math/halves.h"
#include "smalti/tensor.h"

namespace smalti::cuda {

constexpr DType kBfloat16 = DType::kUint16;

/// A matrix, or the pixels of channels-last images. It is absent if `data` is null.
struct Stored {
  void* data = nullptr;
  /// Elements between rows.
  int32_t pitch = 0;
  DType dtype = DType::kFloat32;
};

/// What precedes the storing of a sum: activation(sum + bias + residual).
struct Epilogue {
  /// Of one row.
  Stored bias;
  Stored residual;
  kernels::Activation activation;
};

/// Rounds to the nearest, and then to even.
SMALTI_HOST_DEVICE uint16_t narrowed(DType dtype, float value) {
#if __CUDA_ARCH__ >= 800
  uint16_t half = 0;
  uint16_t brain = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(brain) : "f"(value));
  return dtype == kBfloat16 ? brain : half;
#else
  if (dtype != kBfloat16) return ops::ToHalf()(value);
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

SMALTI_HOST_DEVICE float widened(DType dtype, uint16_t bits) {
#ifdef __CUDA_ARCH__
  float half = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(half) : "h"(bits));
#else
  const float half = ops::FromHalf()(bits);
#endif
  return dtype == kBfloat16 ? std::bit_cast<float>(uint32_t{bits} << 16) : half;
}

}  // namespace smalti::cuda
