// Direct convolution of channels-last images, as a product whose rows are gathered from the
// input through a table of pointers. Nothing is unfolded, and the input is not padded.
#pragma once

#include <optional>
#include <vector>

#include "kernels/fast_gemm/paired.h"
#include "kernels/low_precision/product.h"
#include "kernels/window.h"

namespace smalti::kernels {

class Convolution {
 public:
  /// Of the pixels abreast together.
  static constexpr int64_t kMostFiltersAbreast = 64;

  /// The channel counts are those of one group. With `ring_rows`, the input holds only that many
  /// rows, and row i of the batch lies at i % ring_rows. Unless it `may_pair`, sums of whole
  /// numbers are exact in float32.
  ///
  /// Few filters would leave most of a tile empty. So a row of the product may give several pixels
  /// `abreast`, from a window that spans them all, with zeros where a pixel's own does not reach.
  /// That takes one group, an output whose width they divide, and dense images.
  Convolution(const Window& window, int64_t groups, int64_t in_channels, int64_t out_channels,
              int64_t ring_rows = 0, const std::optional<Quantization>& quantization = {},
              bool may_pair = false, int64_t abreast = 1);

  /// For one image, in multiply-adds of float32.
  double cost() const;
  /// Absent in float32.
  const std::optional<LowPrecisionGemm>& low_precision() const { return low_; }
  /// If so, a row of the window is read as one run, which is slow unless pixels lie together.
  bool joins_taps() const { return joins_taps_; }
  int64_t abreast() const { return abreast_; }
  bool is_paired() const { return is_paired_; }

  /// Groups of a few filters are merged until they fill a vector, with zeros between them.
  int64_t groups() const { return groups_; }
  /// Of one such group's weights.
  const Panels& layout() const { return layout_; }
  int64_t packed_size() const { return groups_ * group_size(); }
  /// From ONNX's layout, which need not be aligned. If there is a `scale`, it multiplies each
  /// output channel. It writes only these panels of each group.
  void pack(const void* filters, const float* scale, Range panels, float* packed) const;

  size_t scratch_bytes() const;

  /// Computes the output `pixels`, counted through the batch with those abreast as one, for some
  /// `panels` of some `groups`. The output and residual start at the first of those pixels. Levels
  /// that were rounded by image come with their `grids`.
  void run(StoredRows<const float> input, const float* packed, Epilogue epilogue,
           StoredRows<float> output, Range pixels, Range groups, Range panels, void* scratch,
           const Grid* grids = nullptr) const;

 private:
  int64_t group_size() const {
    return low_ ? low_->packed_size() : is_paired_ ? paired_size(layout_) : layout_.size();
  }
  int64_t runs() const {
    return window_.y.kernel * (joins_taps_ || is_plain_ ? 1 : window_.x.kernel);
  }
  std::vector<float> merged_filters(const void* filters) const;
  std::vector<float> filters_abreast(const void* filters) const;
  int64_t table_size() const;
  size_t gathering_bytes() const;
  LeftMatrix gather(StoredRows<const float> input, Grid grid, Range pixels, void* scratch) const;

  Window window_;
  int64_t abreast_;
  int64_t ring_rows_;
  /// Whether the input is the left matrix as it lies.
  bool is_plain_;
  int64_t merged_;
  int64_t groups_;
  int64_t in_channels_;
  Panels layout_;
  /// Whether the taps of a kernel row are read as one run, as few channels make runs too short.
  bool joins_taps_;
  bool is_paired_;
  int64_t block_;
  std::optional<LowPrecisionGemm> low_;
};

}  // namespace smalti::kernels
