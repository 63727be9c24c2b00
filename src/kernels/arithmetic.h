// Arithmetic on broadcast matrices of floats.
#pragma once

#include "kernels/activation.h"

namespace smalti::kernels {

enum class Arithmetic : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPrelu,   // a < 0 ? a * b : a
  kMulAdd,  // a * b + c, where c is laid out as b is
};

struct Operand {
  StoredRows<const float> rows;
  /// Whether each row is one value that stands for all its columns.
  bool repeats = false;
  /// If it holds levels. It then does not repeat.
  Grid grid;
};

/// y = activation(a op b), where y may be a or b. If y holds levels, those are of the activation's
/// grid, and it may otherwise only clip.
void combine(Arithmetic op, Operand a, Operand b, const float* c, const Activation& activation,
             StoredRows<float> y, int64_t rows, int64_t columns);

}  // namespace smalti::kernels
