// Without VNNI, x86 multiplies bytes quickly only into sums of 16 bits, which two large products
// would saturate. But few levels lie far from their zero. So what is too much is taken out of each
// staged row, and these spills are multiplied by themselves. Rows that would spill too much are
// widened to 16 bits instead. The sums are exact for any levels.
#pragma once

#include "kernels/activation.h"
#include "kernels/low_precision/tiles.h"

namespace smalti::kernels {

/// Of the rows of one TileCall.
struct CallSpills {
  /// For each, its four bytes, and their row and place in it.
  int32_t* levels;
  int32_t* places;
  int64_t count;
  /// How the rows are multiplied. In words there are no spills, and `levels` has each row's even
  /// levels and `places` its odd ones.
  enum class Method : uint8_t { kQuads, kPairs, kWords } method;
  /// For centred levels, what cancels the weights' offset in each row's sums.
  int32_t starts[kMostTileRows];
};

/// Of a block of at most `rows` rows. A tile that does not spill needs no scratch.
class Spills {
 public:
  struct Functions {
    void (*take)(Rows<std::byte>, int64_t rows, int64_t depth, Grid, const Grid*, CallSpills&);
    std::array<void (*)(TileCall&, const CallSpills&), kMostTileVectors> add, multiply_words;
  };

  Spills(const Tile& tile, int64_t rows, int64_t depth);

  size_t scratch_bytes() const { return calls_ * sizeof(CallSpills) + 2 * most_ * sizeof(int32_t); }

  /// Rewrites staged rows for the tile. Without a `grid`, each row has its own.
  void take(Rows<std::byte> staged, int64_t rows, Grid grid, const Grid* grids,
            void* scratch) const;

  /// Runs the tile on what is left of the rows from `first` on, and adds their spills' products.
  void run(TileCall& call, int64_t first, int64_t vectors, const void* scratch) const;

 private:
  const Tile& tile_;
  const Functions* functions_;
  int64_t depth_;
  int64_t calls_ = 0;
  int64_t most_ = 0;
};

}  // namespace smalti::kernels
