// Winograd's algorithm for 3x3 convolution with stride 1 or 2, on channels-last images.
//
// A tile of m x m outputs takes (m + 2)^2 multiplications for each pair of channels instead of
// 9 m^2: 2.25 times fewer for m = 2 and 4 times fewer for m = 4, at the price of weights that are
// 1.8 and 4 times as large. With stride 2, m is 2: 25 multiplications instead of 36, and
// weights 2.8 times as large. A block of tiles is transformed, multiplied and transformed back by
// one thread, while it is in cache.
#pragma once

#include "base/function_ref.h"
#include "kernels/conv/winograd_transforms.h"
#include "kernels/gemm.h"

namespace smalti::kernels {

class Winograd {
 public:
  /// The tile size m that pays best for one image, or 0 if direct convolution does.
  static int best_tile(const Window& window, int64_t in_channels, int64_t out_channels);

  /// For one image, in multiply-adds.
  static double cost(int tile, const Window& window, int64_t in_channels, int64_t out_channels);

  /// Whether a batch has so few tiles of 4 that compact weights pay. They change no bit.
  static bool suits_compact(const Window& window, int64_t batch, int64_t in_channels,
                            int64_t out_channels);

  /// Both channel counts must be at least lanes(), and multiples of it for compact weights.
  /// For `ring_rows`, see Convolution.
  Winograd(int tile, bool is_compact, const Window& window, int64_t in_channels,
           int64_t out_channels, int64_t ring_rows = 0);

  /// Of the weights for one point.
  const Panels& layout() const { return layout_; }
  int64_t packed_size() const { return (is_compact_ ? 9 : tile_.points()) * layout_.size(); }
  /// As Convolution::pack.
  void pack(const void* filters, const float* scale, Range panels, float* packed) const;

  int64_t tiles_per_image() const;
  /// The tiles that are worth taking together.
  int64_t block() const { return block_; }
  size_t scratch_bytes() const;

  /// Computes `tiles`, counted through the batch, for panels that span at least lanes() channels.
  /// The output and residual start at `first_pixel`.
  void run(Rows<const float> input, const float* packed, const Epilogue& epilogue,
           Rows<float> output, Range tiles, Range panels, void* scratch,
           int64_t first_pixel = 0) const;

 private:
  /// The floats that the transformed inputs of some tiles take, and how they lie in them.
  int64_t inputs_size(int64_t tiles) const;
  Planes input_planes(int64_t tiles, float* scratch) const;
  /// The first pixel of a tile of stride 1, if the images had this size.
  int64_t corner_of(int64_t tile, int64_t height, int64_t width) const;
  /// Each transforms the inputs of a block of tiles into `scratch`, and multiplies them.
  void multiply(Rows<const float> input, const float* zeros, const float* packed, Range tiles,
                Range panels, float* scratch, Planes products,
                FunctionRef<void(int sum)> meanwhile) const;
  void multiply_in_groups(Rows<const float> input, const float* zeros, const float* packed,
                          Range tiles, Range panels, float* scratch, Planes products) const;

  TileShape tile_;
  bool is_compact_;
  Window window_;
  int64_t ring_rows_;
  Panels layout_;
  int64_t block_;
};

}  // namespace smalti::kernels
