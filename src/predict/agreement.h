// How near a lower precision comes to float32, on one row and on the rows that a sample stands for.
#pragma once

#include <span>
#include <vector>

#include "smalti/tensor.h"

namespace smalti::job {

/// What a job does with the model's outputs.
enum class Reading {
  kValues,
  kRanking,
  /// It ranks them too, and is blind to a shift of all alike.
  kSoftmax,
};

struct Agreement {
  /// 1 less the cosine, of the output that is furthest off.
  double error = 0;
  bool has_same_best = true;
};

Agreement compare(std::span<const Tensor> expected, std::span<const Tensor> found, Reading reading);

/// The error that hardly any row of a dataset exceeds, to judge by a random sample of its rows.
double error_bound(std::span<const Agreement> sample);

}  // namespace smalti::job
