// Intel's matrix unit, whose instructions multiply blocks of 16 rows of 64 bytes.
#pragma once

#include "kernels/low_precision/tiles.h"

namespace smalti::kernels {

/// For kBytes or kBfloat16.
Tile amx_tile(WeightKind weights);

/// While it lives, this thread may run the tile. Nothing is assumed of the unit before or left in
/// it after, as other libraries use it too.
class TileScope {
 public:
  explicit TileScope(const Tile& tile);
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
  ~TileScope();

 private:
  [[maybe_unused]] bool is_amx_;
};

}  // namespace smalti::kernels
