// The table of each family of operators, in the file of that name.
#pragma once

#include <vector>

#include "ops/framework/operator.h"

namespace smalti::ops {

using Family = std::vector<Operator>;

Family activations();
Family attention();
Family binary_operators();
Family casts();
Family control_flow();
Family convolution_chains();
Family convolutions();
Family einsum();
Family functions();
Family fused_layers();
Family generators();
Family indexing();
Family losses();
Family matrix_products();
Family mxnet_detection();
Family mxnet_pooling();
Family mxnet_shapes();
Family normalizations();
Family orderings();
Family poolings();
Family quantization();
Family random_numbers();
Family rearrangements();
Family recurrence();
Family reductions();
Family reshapes();
Family resizes();
Family sampling();
Family scatter();
Family selections();
Family sequences();
Family signals();
Family slicing();
Family transformers();
Family transposed_convolutions();
Family deformable_convolutions();
Family retired_operators();

}  // namespace smalti::ops
