// Lowers products and attention to what the module's kernels take.
#pragma once

#include "ops/math/matrix_products.h"
#include "ops/nn/convolutions.h"

namespace smalti::cuda {

void lower_convolution(ops::Lowering& op, const ops::ConvShape& shape);
void lower_product(ops::Lowering& op, const ops::MatrixProduct& product);
void lower_attention(ops::Lowering& op, ops::Step step);

}  // namespace smalti::cuda
