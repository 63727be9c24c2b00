#pragma once

#include <vector>

#include "ops/framework/schedule.h"

namespace smalti::engine {

/// Where a schedule's temporary buffers lie in one block. Buffers share space unless some step
/// falls within the lives of both.
struct ArenaLayout {
  explicit ArenaLayout(const ops::Schedule& schedule);

  /// By buffer. Inputs, constants and outputs lie elsewhere, and have 0.
  std::vector<size_t> offsets;
  size_t bytes = 0;
  /// The most that a step needs for each of its threads.
  size_t scratch_bytes = 0;
};

}  // namespace smalti::engine
