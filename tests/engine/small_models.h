#pragma once

#include <cstring>

#include "smalti/model.h"

namespace smalti {

/// `blocks` residual blocks of 3x3, pointwise and depthwise Conv on float32[n,32,h,w].
Model residual_model(int blocks, const LoadOptions& options = {});

Tensor random_tensor(const Shape& shape, unsigned seed = 0);

inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

inline Tensor run(const Model& model, const Tensor& input, int threads = 0) {
  return model.run({&input, 1}, {.threads = threads})[0];
}

}  // namespace smalti
