#pragma once

#include <cstdint>

#include "smalti/tensor.h"

namespace smalti::job {

struct TopK {
  /// int64 and float32 vectors, best first.
  Tensor indices;
  Tensor scores;
};

/// The `k` largest of at least `k` values of any type. Ties go to the lower index, and NaN comes
/// last. With `softmax`, the scores are probabilities among all of the values.
TopK top_k(const Tensor& values, int64_t k, bool softmax);

}  // namespace smalti::job
