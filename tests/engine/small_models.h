#pragma once

#include "smalti/model.h"

namespace smalti {

/// `blocks` residual blocks of 3x3, pointwise and depthwise Conv on float32[n,32,h,w].
Model residual_model(int blocks, const LoadOptions& options = {});

Tensor random_tensor(const Shape& shape, unsigned seed = 0);

}  // namespace smalti
