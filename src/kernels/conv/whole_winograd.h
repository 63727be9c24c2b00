// Winograd's F(4,3) on levels and whole weights, in 16 bits. Its sums are exact, so it gives the
// bits of the direct convolution, for a quarter of the multiplications at half their speed.
#pragma once

#include "kernels/gemm.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/window.h"

namespace smalti::kernels {

class WholeWinograd {
 public:
  static bool can_run(const Window& window, int64_t in_channels, int64_t out_channels,
                      const Quantization& quantization);

  WholeWinograd(const Window& window, int64_t in_channels, int64_t out_channels,
                const Quantization& quantization);

  /// For one image, in multiply-adds of float32.
  double cost() const;

  // These are as Winograd has them.
  const Panels& layout() const { return layout_; }
  int64_t packed_size() const { return panel_depth() * layout_.padded_columns(); }
  void pack(const void* filters, const float* scale, Range panels, float* packed) const;
  int64_t tiles_per_image() const;
  int64_t block() const { return block_; }
  size_t scratch_bytes() const;
  /// If each image has a grid of its own, those are the `grids`.
  void run(StoredRows<const float> input, const float* packed, const Epilogue& epilogue,
           StoredRows<float> output, Range tiles, Range panels, void* memory,
           const Grid* grids = nullptr) const;

 private:
  struct Scratch;

  int64_t panel_depth() const;
  int64_t widest_panel() const;
  int64_t offset_of(int64_t panel) const { return layout_.columns_of(panel).begin * panel_depth(); }
  /// Fills the products, from some channels of the inputs.
  void multiply(const Scratch& scratch, int64_t tiles, const float* weights, int64_t width,
                Range channels, const float* next_weights) const;

  Window window_;
  Panels layout_;
  Quantization quantization_;
  Tile tile_;
  int64_t block_;
};

}  // namespace smalti::kernels
