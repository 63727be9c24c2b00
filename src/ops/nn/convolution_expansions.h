// Convolutions that run as a sum of simpler ones.
#pragma once

#include "ops/framework/expansion.h"

namespace smalti::ops {

bool convolution_expands(const Args& args);
void expand_convolution(Expansion& op);

}  // namespace smalti::ops
