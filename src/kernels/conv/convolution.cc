#include "kernels/conv/convolution.h"

#include <algorithm>
#include <vector>

namespace smalti::kernels {

namespace {

int64_t groups_in_a_vector(int64_t groups, int64_t out_channels) {
  int64_t count = std::max<int64_t>(lanes() / std::max<int64_t>(out_channels, 1), 1);
  while (groups % count != 0) --count;
  return count;
}

}  // namespace

Convolution::Convolution(const Window& window, int64_t groups, int64_t in_channels,
                         int64_t out_channels, int64_t ring_rows,
                         const std::optional<Quantization>& quantization)
    : window_(window),
      ring_rows_(ring_rows),
      merged_(groups_in_a_vector(groups, out_channels)),
      groups_(groups / merged_),
      in_channels_(in_channels * merged_),
      layout_(window.taps() * in_channels_, out_channels * merged_),
      joins_taps_(groups_ == 1 && window.x.kernel > 1 && window.x.dilation == 1 &&
                  in_channels_ < 32),
      block_(row_block(layout_)) {
  if (quantization) integers_.emplace(layout_, *quantization);
}

double Convolution::cost_in_integers(const Quantization& quantization) const {
  return groups_ * IntegerGemm::cost(layout_, quantization, window_.output_pixels(), runs());
}

void Convolution::pack(const void* filters, const float* scale, Range panels, float* packed) const {
  std::vector<float> block_diagonal;
  if (merged_ > 1) {
    const int64_t count = groups_ * layout_.columns();
    const int64_t size = layout_.depth() / merged_;
    block_diagonal.resize(count * layout_.depth());
    for (int64_t filter = 0; filter < count; ++filter) {
      const int64_t block = filter / (layout_.columns() / merged_) % merged_;
      copy_matrix(4, static_cast<const std::byte*>(filters) + filter * size * 4, {0, 1},
                  block_diagonal.data() + filter * layout_.depth() + block * size, {0, 1}, 1, size);
    }
    filters = block_diagonal.data();
  }
  for (int64_t group = 0; group < groups_; ++group) {
    const int64_t first = group * layout_.columns();
    const float* factors = scale == nullptr ? nullptr : scale + first;
    const auto fill = [&](int64_t panel, float* floats) {
      layout_.pack_filters(static_cast<const std::byte*>(filters) + first * layout_.depth() * 4,
                           window_.taps(), integers_ ? nullptr : factors, panel, floats);
    };
    float* to = packed + group * group_size();
    if (integers_) {
      integers_->pack(fill, factors, panels, to);
      continue;
    }
    for (int64_t panel = panels.begin; panel < panels.end; ++panel)
      fill(panel, to + layout_.offset_of(panel));
  }
}

// Scratch holds the table, a run of zeros for the padding, and the joined runs that had to be
// assembled because they cross the image's edge.
size_t Convolution::gathering_bytes() const {
  const int64_t zeros = (joins_taps_ ? window_.x.kernel : groups_) * in_channels_;
  const int64_t assembled = joins_taps_ ? block_ * layout_.depth() : 0;
  return block_ * window_.taps() * sizeof(float*) + (zeros + assembled) * sizeof(float);
}

size_t Convolution::scratch_bytes() const {
  return gathering_bytes() + (integers_ ? integers_->scratch_bytes() : 0);
}

LeftMatrix Convolution::gather(Rows<const float> input, Range pixels, void* scratch) const {
  const WindowAxis y = window_.y;
  const WindowAxis x = window_.x;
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
      const int64_t in_row = row / y.output * y.input + in_y;
      for (int64_t tap_x = 0; tap_x < runs_in_row; ++tap_x) {
        const float** entry = table + (tap_y * runs_in_row + tap_x) * count + pixel - pixels.begin;
        if (in_y < 0 || in_y >= y.input) {
          std::fill_n(entry, length, zeros);
          continue;
        }
        const Rows<const float> line =
            input.from((ring_rows_ > 0 ? in_row % ring_rows_ : in_row) * x.input, 0);
        // A run is read in place if it starts before this position.
        const int64_t end = !joins_taps_                   ? x.input
                            : input.stride == in_channels_ ? x.input - x.kernel + 1
                                                           : 0;
        const int64_t start = x.position(first_x, tap_x);
        const auto at_edge = [&](int64_t i) {
          entry[i] = joins_taps_ ? assembled : zeros;
          for (int64_t tap = 0, at = start + i * x.stride; joins_taps_ && tap < x.kernel;
               ++tap, ++at) {
            assembled = std::copy_n(at >= 0 && at < x.input ? line.row(at) : zeros, in_channels_,
                                    assembled);
          }
        };
        Range inside = {0, length};
        while (inside.size() > 0 && start + inside.begin * x.stride < 0) at_edge(inside.begin++);
        while (inside.size() > 0 && start + (inside.end - 1) * x.stride >= end)
          at_edge(--inside.end);
        // With no branch left in it, this loop is vectorised.
        for (int64_t i = inside.begin; i < inside.end; ++i)
          entry[i] = line.row(start + i * x.stride);
      }
    }
    pixel += length;
  }
  return {.gathered = table, .runs = runs()};
}

void Convolution::run(Rows<const float> input, const float* packed, const Epilogue& epilogue,
                      Rows<float> output, Range pixels, Range groups, Range panels,
                      void* scratch) const {
  const bool plain = window_.is_pointwise() && ring_rows_ == 0;
  const int64_t blocks = plain && groups_ == 1 ? 1 : ceil_div(pixels.size(), block_);
  const int64_t step =
      std::min(blocks == 1 ? pixels.size() : block_, round_up(ceil_div(pixels.size(), blocks), 6));
  for (int64_t first = pixels.begin; first < pixels.end; first += step) {
    const Range block = {first, std::min(first + step, pixels.end)};
    LeftMatrix a = plain ? LeftMatrix{input.from(first, 0)} : gather(input, block, scratch);
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      a.offset = group * in_channels_;
      const int64_t column = group * layout_.columns();
      Gemm product = {.a = a,
                      .rows = block.size(),
                      .layout = layout_,
                      .packed_b = packed + group * group_size(),
                      .panels = panels,
                      .c = output.from(first - pixels.begin, column),
                      .epilogue = epilogue.from(first - pixels.begin, column)};
      if (integers_) {
        integers_->run(product, static_cast<std::byte*>(scratch) + gathering_bytes());
        continue;
      }
      // The next group, or these weights again for the next block, or else the panels beyond.
      const int64_t next_group = group + 1 < groups.end ? group + 1 : groups.begin;
      const bool is_last = group + 1 == groups.end && block.end == pixels.end;
      const int64_t next_panel = is_last ? panels.end % layout_.count() : panels.begin;
      product.next_b = packed + next_group * layout_.size() + layout_.offset_of(next_panel);
      gemm(product);
    }
  }
}

}  // namespace smalti::kernels
