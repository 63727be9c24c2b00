#pragma once

#include <cstdint>

#include "smalti/model_info.h"

namespace smalti::job {

struct TopK {
  /// int64 and float32 vectors, best first.
  Tensor indices;
  Tensor scores;
};

/// The `k` largest of at least `k` values of any type. Ties go to the lower index, and NaN comes
/// last.
TopK top_k(const Tensor& values, int64_t k, Scores kind);

std::vector<double> as_doubles(const Tensor& tensor);

}  // namespace smalti::job
