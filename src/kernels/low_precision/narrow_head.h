// One head of attention, with both products in 16 bits: in bfloat16, or in whole numbers. The
// tiles' sums go straight to the softmax, and its weights straight back to the tiles.
#pragma once

#include "kernels/activation.h"
#include "kernels/low_precision/amx.h"
#include "kernels/panels.h"

namespace smalti::kernels {

struct HeadShape {
  int64_t keys;
  /// Of a query or key, and of a value.
  int64_t depth;
  int64_t width;
};

/// With more keys, equal weights would be rounded by more than one part in 128.
constexpr int64_t kMostKeysInWords = 4096;

class NarrowHead {
 public:
  static size_t scratch_bytes(const Tile& tile, HeadShape shape);

  /// The tile is for kBfloat16 or kNineBits. With the latter, all operands are stored as floats.
  NarrowHead(const Tile& tile, HeadShape shape, StoredRows<const float> keys,
             StoredRows<const float> values, void* scratch);

  /// Of at most the tile's `most_rows` queries. Scores in bfloat16 are floats, which the caller may
  /// change.
  Rows<float> score(StoredRows<const float> queries, int64_t rows);

  /// Weighs the values by the softmax of those scores times `scale`, which is above 0. Whole
  /// numbers have no masked rows, so their NaNs are never zeroed.
  void mix(float scale, bool zeroes_masked_rows, StoredRows<float> result, int64_t rows);

 private:
  /// A right-hand matrix, with two steps of depth in each float.
  struct Packed {
    Packed(const Tile& tile, int64_t depth, int64_t columns);
    /// The part with the vector that starts at `column`.
    Rows<float> vector_at(const Tile& tile, int64_t column) const;

    Panels layout;
    float* data = nullptr;
    float step = 1;
  };

  /// Lays out the scratch, or without any only measures it.
  NarrowHead(const Tile& tile, HeadShape shape, std::byte* scratch);
  bool is_whole() const { return tile_.weights != WeightKind::kBfloat16; }
  /// Fills `count` staged rows, with zeros after the first `rows`.
  void stage(StoredRows<const float> x, int64_t rows, int64_t columns, float step,
             int64_t count) const;
  void multiply(Rows<std::byte> a, int64_t rows, const Packed& b, Rows<float> sums) const;

  const Tile& tile_;
  HeadShape shape_;
  Packed keys_;
  Packed values_;
  Rows<std::byte> staged_;
  Rows<float> scores_;
  Rows<float> sums_;
  int64_t bytes_ = 0;
  /// For each query: the step of its scores, and then of its result.
  float steps_[kMostTileRows];
};

}  // namespace smalti::kernels
