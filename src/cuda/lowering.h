// Lowers products to what cuBLAS and the module's kernels take.
#pragma once

#include "ops/math/matrix_products.h"
#include "ops/nn/convolutions.h"

namespace smalti::cuda {

void lower_convolution(ops::Lowering& op, const ops::ConvShape& shape);
void lower_product(ops::Lowering& op, ops::MatrixProduct product);

}  // namespace smalti::cuda
