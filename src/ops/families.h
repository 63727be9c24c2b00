// The table of each family of operators, in the file of that name.
#pragma once

#include <vector>

#include "ops/operator.h"

namespace smalti::ops {

using Family = std::vector<Operator>;

Family activations();
Family attention();
Family binary_operators();
Family casts();
Family control_flow();
Family convolution_chains();
Family convolutions();
Family generators();
Family indexing();
Family matrix_products();
Family mxnet_detection();
Family mxnet_pooling();
Family mxnet_shapes();
Family normalizations();
Family poolings();
Family reductions();
Family reshapes();
Family resizes();
Family scatter();
Family slicing();

}  // namespace smalti::ops
