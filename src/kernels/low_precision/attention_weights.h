#pragma once

#include "kernels/activation.h"

namespace smalti::kernels {

/// The softmax of `scale` times each row, as bfloat16 at the start of that row. The scale is above
/// 0, and each row has room for whole vectors. Only a CPU with a tile for bfloat16 may call it.
void weights_in_bfloat16(Rows<float> scores, int64_t rows, int64_t columns, float scale);

}  // namespace smalti::kernels
