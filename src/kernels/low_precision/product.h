// gemm() in integers or in bfloat16: one driver over a table of tiles. A block of A's rows is
// rounded while it is in cache, so any layer can be one of these or not, whatever its neighbours
// are. Between two that are, the numbers may stay levels or bfloat16.
//
// Each sum is exact, or added in order of depth, so neither blocks nor threads can change a bit.
#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "kernels/gemm.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/window.h"

namespace smalti::kernels {

/// A convolution of stride 1 needs no copy of each patch. With the padded image's pixels as A's
/// rows, each tap reads the same rows, shifted. The few that lie between lines are computed and
/// dropped.
struct Shifts {
  explicit Shifts(const Window& window);

  /// The rows that span so many outputs, from one in column `x`.
  int64_t span(int64_t x, int64_t outputs) const {
    return outputs + (x + outputs - 1) / width * (pitch - width);
  }

  /// The outputs in a line, and its rows of A. Its padding on the right is that of the next line.
  int64_t width;
  int64_t pitch;
  /// The rows that the last tap reads beyond those.
  int64_t halo;
};

class LowPrecisionGemm {
 public:
  /// With the fastest tile, which must exist, unless one is given.
  LowPrecisionGemm(const Panels& layout, const Quantization& quantization,
                   const Tile* tile = nullptr);

  /// Takes shifts for this window, if the tile can and that pays.
  void try_shifts(const Window& window);
  const std::optional<Shifts>& shifts() const { return shifts_; }

  /// What a matrix of `rows` rows costs, in multiply-adds of float32. Each is gathered from `runs`
  /// runs.
  double cost(int64_t rows, int64_t runs = 1) const;

  const Tile& tile() const { return *tile_; }
  const Quantization& quantization() const { return quantization_; }
  /// The rows of C that are computed together, and those of A that they take.
  int64_t block() const { return block_; }
  int64_t staged_rows() const;

  /// In floats, though the packed weights are none.
  int64_t packed_size() const { return panel_depth() * layout_.padded_columns(); }
  /// `fill` writes a panel as Panels packs it. If there is a `scale`, it multiplies each column.
  void pack(FunctionRef<void(int64_t panel, float* floats)> fill, const float* scale, Range panels,
            float* packed, int64_t taps = 1) const;

  size_t scratch_bytes() const;
  /// With shifts, C is at most a block of one image, from column `x` on.
  void run(const Gemm& product, void* scratch, int64_t x = 0) const;

 private:
  /// If A is stored as levels or bfloat16.
  bool can_read_in_place(int64_t runs) const;
  /// How many of A's first rows the tile can read where they lie, with no staging.
  int64_t rows_in_place(const Gemm& product) const;
  int64_t panel_depth() const { return 2 + row_bytes_ / 4; }
  int64_t offset_of(int64_t panel) const { return layout_.columns_of(panel).begin * panel_depth(); }

  Panels layout_;
  Quantization quantization_;
  const Tile* tile_;
  int64_t row_bytes_;
  std::optional<Shifts> shifts_;
  /// Of a staged row: its elements, the bytes to the next, and for each tap those to its own.
  int64_t staged_depth_;
  int64_t stride_;
  std::vector<int64_t> taps_ = {0};
  int64_t block_;
  /// The panels that each tile's rows meet in turn.
  int64_t group_ = 1;
};

}  // namespace smalti::kernels
