#pragma once

#include "mosaic/library/tile.h"
#include "mosaic/search/assignment.h"

namespace smalti::mosaic {

struct Studio;

/// What a Mosaic is.
struct Arrangement {
  Tensor target;
  Grid grid;
  Metric metric;
  /// The library's tiles, as they were then.
  std::shared_ptr<const Tiles> tiles;
  std::shared_ptr<Studio> studio;
  /// Sorted, and each one's choice.
  std::vector<Site> sites;
  std::vector<Choice> choices;
  bool approximate = false;
  GenerateTimes times;
};

const Arrangement& arrangement_of(const Mosaic& mosaic);

std::string_view name_of(Metric metric);

}  // namespace smalti::mosaic
