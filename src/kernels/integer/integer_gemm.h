// gemm() in integers. A and C are floats all the same: a block of A's rows is rounded to bytes
// while it is in cache, so any layer can be one of these or not, whatever its neighbours are.
//
// The sums are exact, so neither tiles nor threads can change a bit.
#pragma once

#include "base/function_ref.h"
#include "kernels/gemm.h"
#include "kernels/integer/tiles.h"

namespace smalti::kernels {

class IntegerGemm {
 public:
  /// What a matrix of `rows` rows costs, in multiply-adds of float32. Each is gathered from `runs`
  /// runs. It is infinite if this CPU has no tile for such a product.
  static double cost(const Panels& layout, const Quantization& quantization, int64_t rows,
                     int64_t runs = 1);

  /// With the fastest tile, unless one is given.
  IntegerGemm(const Panels& layout, const Quantization& quantization,
              const IntegerTile* tile = nullptr);

  const IntegerTile& tile() const { return *tile_; }
  /// In floats, though the packed weights are none.
  int64_t packed_size() const { return panel_depth() * layout_.padded_columns(); }
  /// `fill` writes one of B's panels as Panels packs it, with whole numbers unless the range is
  /// kQuads. If there is a `scale`, it multiplies each column.
  void pack(FunctionRef<void(int64_t panel, float* floats)> fill, const float* scale, Range panels,
            float* packed) const;

  size_t scratch_bytes() const;
  void run(const Gemm& product, void* scratch) const;

 private:
  /// A panel has a row of its columns' steps, one of their sums, and then the weights.
  int64_t panel_depth() const { return 2 + row_bytes_ / 4; }
  int64_t offset_of(int64_t panel) const { return layout_.columns_of(panel).begin * panel_depth(); }

  Panels layout_;
  Quantization quantization_;
  const IntegerTile* tile_;
  int64_t row_bytes_;
  int64_t block_;
};

}  // namespace smalti::kernels
