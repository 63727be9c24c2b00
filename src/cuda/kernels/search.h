// Finding each cell's cheapest tiles, exactly, with the bounds of mosaic/search/search.h.
#pragma once

#include "cuda/kernels/patches.h"

namespace smalti::cuda {

/// A cost in the high half and a tile in the low, so that the least key is the best.
using Key = uint64_t;

struct SearchJob {
  Patches cells;
  /// Of each cell. A tile's cost is its least among them.
  int32_t patches_each;
  Patches tiles;
  int32_t tile_count;
  /// Null, or for each tile a number that is negative if it is barred.
  const int32_t* bars;
  bool prunes;
  /// For each cell, so many keys, in no order.
  int32_t wanted;
  Key* best;
};

void search(cudaStream_t stream, const SearchJob& job, int64_t cells);
void load_search_kernel();

}  // namespace smalti::cuda
