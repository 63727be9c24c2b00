// Turns a tile's sums into a part of C: scales them, applies the epilogue, and stores them.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/gemm.h"
#include "kernels/low_precision/tiles.h"

namespace smalti::kernels {

/// What is done to every sum of one product. Numbers are counted in steps of the next grid that
/// they will be rounded to, so that a rounding needs no multiplication of its own.
struct Finish {
  Finish(const Gemm& product, const Quantization& quantization, const Tile& tile);

  /// Whether all is done in registers, and any residual is stored as the result is.
  bool is_plain() const {
    return rest.is_identity() && (residual.data == nullptr || residual.size == c.size);
  }
  /// Whether it takes levels on one grid and gives levels, with a clip or slopes at most.
  bool is_between_levels() const {
    return is_plain() && !has_float_sums && !is_by_row && c.size == 1 && gelu == nullptr;
  }
  /// Whether it takes the same, and gives a file's levels to a layer that runs in float32.
  bool gives_rounded_floats() const {
    return !has_float_sums && !is_by_row && result && c.size == 4 && residual.size == 4;
  }

  const float* bias;
  StoredRows<const float> residual;
  StoredRows<float> c;
  bool has_float_sums;
  bool is_by_row;
  /// A's own, as the tile saw it. With a grid for each row, only the zero's offset.
  Grid input;
  /// Of the sums: their unit, any grid, and the ratio of its step to the result's.
  float unit;
  Grid first;
  float ratio;
  /// A residual's element counts as this times it, plus that.
  float residual_scale;
  float residual_shift;
  float low;
  float high;
  /// PRelu's, for each column.
  const float* slopes = nullptr;
  /// If set, GELU is applied as this polynomial.
  const float* gelu = nullptr;
  Grid result;
  /// What cannot be done in registers. The numbers then stay with their sums until it is.
  Activation rest;
};

/// For one row, in multiply-adds of float32.
inline double cost_to_finish(const Panels& layout) {
  return 9.6 * static_cast<double>(layout.padded_columns()) + 64;
}

/// What is left of a tile.
struct Sums {
  float* data;
  /// The panel's row of steps, and then its row of the weights' sums.
  const float* header;
  const Grid* grids;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  /// Where the next tile lies, whose part of C and of the residual is fetched meanwhile.
  int64_t rows_ahead;
  int64_t columns_ahead;
};

/// Finishes each tile while the next is computed.
class Finisher {
 public:
  /// Does the first rows, and drops them from the sums.
  using Function = void (*)(const Finish&, Sums&, int64_t rows);

  /// Of every `pitch` rows of sums, the first `width` are rows of C.
  Finisher(const Gemm& product, const Quantization& quantization, const Tile& tile, int64_t width,
           int64_t pitch);

  /// Does up to `rows` more rows of the tile that it has.
  void finish(int64_t rows = kMostTileRows) {
    while (sums_.rows > 0 && rows > 0) {
      if (in_line_ < width_) {
        const int64_t count = std::min(std::min(rows, sums_.rows), width_ - in_line_);
        functions_[vectors_ - 1](finish_, sums_, count);
        in_line_ += count;
        rows -= count;
      } else {
        sums_.data += (pitch_ - in_line_) * vectors_ * lanes_;
        sums_.rows -= pitch_ - std::exchange(in_line_, 0);
      }
    }
  }

  const Finish& how() const { return finish_; }

  /// The tile that it has, if a Weaver can take that over.
  Sums* weavable() {
    return is_weavable_ && sums_.rows > 0 && sums_.columns == 4 * lanes_ ? &sums_ : nullptr;
  }

  /// Says which tile is being computed.
  void expect(int64_t row, int64_t column) {
    sums_.rows_ahead = row - sums_.row;
    sums_.columns_ahead = column - sums_.column;
  }

  /// Finishes the tile that it has, and gives the place for one of so many vectors. A copy would
  /// wait for all earlier stores.
  Sums& next(int64_t vectors, int64_t in_line) {
    finish();
    vectors_ = vectors;
    in_line_ = in_line;
    return sums_;
  }

 private:
  Finish finish_;
  Sums sums_{};
  const Function* functions_;
  bool is_weavable_;
  int64_t lanes_ = lanes();
  int64_t width_;
  int64_t pitch_;
  int64_t vectors_ = 0;
  int64_t in_line_ = 0;
};

}  // namespace smalti::kernels
