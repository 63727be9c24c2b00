// The packed form of a product's right-hand matrix, B.
//
// B's columns are cut into panels as wide as the register tile. Each panel is stored row after
// row and padded with zeros to whole vectors, so a product reads B once, in address order.
#pragma once

#include "base/arithmetic.h"
#include "kernels/copy.h"

namespace smalti::kernels {

/// Floats in a vector of the current target.
int64_t lanes();

class Panels {
 public:
  /// For a matrix of `depth` rows, on the current target.
  Panels(int64_t depth, int64_t columns);

  /// For `times` such matrices, one under another.
  Panels deepened(int64_t times) const {
    Panels result = *this;
    result.depth_ *= times;
    return result;
  }

  /// With panels of two vectors, of which the columns must be a multiple.
  Panels narrowed() const {
    Panels result = *this;
    result.width_ = 2 * lanes();
    result.count_ = columns_ / result.width_;
    return result;
  }

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t count() const { return count_; }
  Range all() const { return {0, count_}; }
  /// Floats in the packed matrix.
  int64_t size() const { return depth_ * padded_columns_; }
  int64_t padded_columns() const { return padded_columns_; }
  /// Whether it does so while rows stream past. CPUs with AVX-512 have at least 1 MB.
  bool stays_in_l2() const { return size() <= (lanes() == 16 ? 128 << 10 : 32 << 10); }

  Range columns_of(Range panels) const {
    return {panels.begin * width_, panels.end == count_ ? columns_ : panels.end * width_};
  }
  Range columns_of(int64_t panel) const { return columns_of({panel, panel + 1}); }
  /// Floats in one stored row of the panel.
  int64_t width_of(int64_t panel) const {
    return panel + 1 == count_ ? padded_columns_ - panel * width_ : width_;
  }
  int64_t offset_of(int64_t panel) const { return panel * width_ * depth_; }

  /// As share(), but each part spans a whole vector of columns, which a last panel alone may not.
  Range wide_share(int64_t parts, int64_t index) const;
  int64_t most_wide_shares() const;

  /// Packs some panels from the floats of B, which need not be aligned. If there is a `scale`, it
  /// multiplies each column.
  void pack(const void* b, Strides2d strides, Range panels, float* packed,
            const float* scale = nullptr) const;

  void pack_panel(const void* b, Strides2d strides, int64_t panel, float* packed_panel,
                  const float* scale = nullptr) const;

  /// Packs one panel from convolution filters laid out as [column][channel][tap], so that its
  /// rows run over taps and then channels. If there is a `scale`, it multiplies each filter.
  void pack_filters(const void* filters, int64_t taps, const float* scale, int64_t panel,
                    float* packed_panel) const;

 private:
  void clear_padding(int64_t panel, float* packed_panel) const;
  void scale_columns(const float* scale, int64_t panel, float* packed_panel) const;

  int64_t depth_;
  int64_t columns_;
  int64_t padded_columns_;
  int64_t width_;
  int64_t count_;
};

}  // namespace smalti::kernels
