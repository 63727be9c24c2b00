#include "kernels/convolution.h"

#include <algorithm>

namespace smalti::kernels {

Convolution::Convolution(const Window& window, int64_t groups, int64_t in_channels,
                         int64_t out_channels)
    : window_(window),
      groups_(groups),
      in_channels_(in_channels),
      layout_(window.taps() * in_channels, out_channels),
      joins_taps_(groups == 1 && window.x.kernel > 1 && window.x.dilation == 1 && in_channels < 32),
      block_(row_block(layout_)) {}

void Convolution::pack(const void* filters, const float* scale, float* packed) const {
  for (int64_t group = 0; group < groups_; ++group) {
    const int64_t first = group * layout_.columns();
    for (int64_t panel = 0; panel < layout_.count(); ++panel) {
      layout_.pack_filters(static_cast<const std::byte*>(filters) + first * layout_.depth() * 4,
                           window_.taps(), scale == nullptr ? nullptr : scale + first, panel,
                           packed + group * layout_.size() + layout_.offset_of(panel));
    }
  }
}

// Scratch holds the table, a run of zeros for the padding, and the joined runs that had to be
// assembled because they cross the image's edge.
size_t Convolution::scratch_bytes() const {
  const int64_t zeros = (joins_taps_ ? window_.x.kernel : groups_) * in_channels_;
  const int64_t assembled = joins_taps_ ? block_ * layout_.depth() : 0;
  return block_ * window_.taps() * sizeof(float*) + (zeros + assembled) * sizeof(float);
}

LeftMatrix Convolution::gather(Rows<const float> input, Range pixels, void* scratch) const {
  const auto [y, x] = window_;
  const int64_t count = pixels.size();
  const int64_t runs_in_row = joins_taps_ ? 1 : x.kernel;
  const int64_t zero_count = (joins_taps_ ? x.kernel : groups_) * in_channels_;
  auto* table = static_cast<const float**>(scratch);
  auto* zeros = reinterpret_cast<float*>(table + block_ * window_.taps());
  float* assembled = std::fill_n(zeros, zero_count, 0.0F);

  // Goes along one output row at a time, where a tap's pointers are evenly spaced.
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t row = pixel / x.output;
    const int64_t first_x = pixel % x.output;
    const int64_t length = std::min(x.output - first_x, pixels.end - pixel);
    for (int64_t tap_y = 0; tap_y < y.kernel; ++tap_y) {
      const int64_t in_y = y.position(row % y.output, tap_y);
      for (int64_t tap_x = 0; tap_x < runs_in_row; ++tap_x) {
        const float** entry = table + (tap_y * runs_in_row + tap_x) * count + pixel - pixels.begin;
        if (in_y < 0 || in_y >= y.input) {
          std::fill_n(entry, length, zeros);
          continue;
        }
        const Rows<const float> line = input.from((row / y.output * y.input + in_y) * x.input, 0);
        // A run is read in place if it starts before this position.
        const int64_t end = !joins_taps_                   ? x.input
                            : input.stride == in_channels_ ? x.input - x.kernel + 1
                                                           : 0;
        for (int64_t i = 0, in_x = x.position(first_x, tap_x); i < length; ++i, in_x += x.stride) {
          if (in_x >= 0 && in_x < end) {
            entry[i] = line.row(in_x);
          } else if (!joins_taps_) {
            entry[i] = zeros;
          } else {
            entry[i] = assembled;
            for (int64_t at = in_x; at < in_x + x.kernel; ++at) {
              assembled = std::copy_n(at >= 0 && at < x.input ? line.row(at) : zeros, in_channels_,
                                      assembled);
            }
          }
        }
      }
    }
    pixel += length;
  }
  return {.gathered = table, .runs = y.kernel * runs_in_row};
}

void Convolution::run(Rows<const float> input, const float* packed, const Epilogue& epilogue,
                      Rows<float> output, Range pixels, Range groups, Range panels,
                      void* scratch) const {
  const bool plain = window_.is_pointwise();
  const int64_t blocks = plain && groups_ == 1 ? 1 : ceil_div(pixels.size(), block_);
  const int64_t step =
      std::min(blocks == 1 ? pixels.size() : block_, round_up(ceil_div(pixels.size(), blocks), 6));
  for (int64_t first = pixels.begin; first < pixels.end; first += step) {
    const Range block = {first, std::min(first + step, pixels.end)};
    LeftMatrix a = plain ? LeftMatrix{input.from(first, 0)} : gather(input, block, scratch);
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      a.offset = group * in_channels_;
      const int64_t column = group * layout_.columns();
      const int64_t next_group = group + 1 < groups.end ? group + 1 : groups.begin;
      gemm({.a = a,
            .rows = block.size(),
            .layout = layout_,
            .packed_b = packed + group * layout_.size(),
            .panels = panels,
            .c = output.from(first - pixels.begin, column),
            .epilogue = epilogue.from(first - pixels.begin, column),
            .next_b = packed + next_group * layout_.size() + layout_.offset_of(panels.begin)});
    }
  }
}

}  // namespace smalti::kernels
