#include "kernels/conv/convolution.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace smalti::kernels {

namespace {

int64_t groups_in_a_vector(int64_t groups, int64_t out_channels) {
  int64_t count = std::max<int64_t>(lanes() / std::max<int64_t>(out_channels, 1), 1);
  while (groups % count != 0) --count;
  return count;
}

LowPrecisionGemm product_for(const Window& window, const Panels& layout,
                             const Quantization& quantization, bool reads_a_ring) {
  LowPrecisionGemm product(layout, quantization);
  if (!reads_a_ring) product.try_shifts(window);
  return product;
}

/// AMX wastes so much on a narrow product that it pays to merge more.
int64_t groups_to_merge(const Window& window, int64_t groups, int64_t in_channels,
                        int64_t out_channels, const std::optional<Quantization>& quantization) {
  int64_t best = groups_in_a_vector(groups, out_channels);
  const auto cost = [&](int64_t count) {
    const Panels layout(window.taps() * in_channels * count, out_channels * count);
    return product_for(window, layout, *quantization, false)
               .cost(window.output_pixels(), window.taps()) /
           count;
  };
  for (int64_t count = best + 1; quantization && count <= groups && count * out_channels <= 128;
       ++count) {
    if (groups % count == 0 && cost(count) < cost(best)) best = count;
  }
  return best;
}

/// The numbers of each filter, if there are any, for each pixel abreast.
const float* repeated(const float* numbers, int64_t total, int64_t abreast, float* room) {
  if (numbers == nullptr || abreast == 1) return numbers;
  for (int64_t pixel = 0, count = total / abreast; pixel < abreast; ++pixel)
    std::copy_n(numbers, count, room + pixel * count);
  return room;
}

Window spanning(Window window, int64_t abreast) {
  window.x.kernel += (abreast - 1) * window.x.stride;
  window.x.stride *= abreast;
  window.x.output /= abreast;
  return window;
}

}  // namespace

Convolution::Convolution(const Window& window, int64_t groups, int64_t in_channels,
                         int64_t out_channels, int64_t ring_rows,
                         const std::optional<Quantization>& quantization, bool may_pair,
                         int64_t abreast)
    : window_(spanning(window, abreast)),
      abreast_(abreast),
      ring_rows_(ring_rows),
      is_plain_(window.is_pointwise() && ring_rows == 0),
      merged_(groups_to_merge(window, groups, in_channels, out_channels, quantization)),
      groups_(groups / merged_),
      in_channels_(in_channels * merged_),
      layout_(window_.taps() * in_channels_, out_channels * merged_ * abreast),
      joins_taps_(groups_ == 1 && window_.x.kernel > 1 && window.x.dilation == 1 &&
                  in_channels_ < 32),
      // With few pixels, it is the weights' traffic that sets the pace.
      is_paired_(may_pair && !quantization && window.output_pixels() >= 24 &&
                 pairing_pays(layout_)),
      block_(is_paired_ ? kPairedRows : row_block(layout_)) {
  if (!quantization) return;
  low_ = product_for(window_, layout_, *quantization, ring_rows > 0);
  block_ = low_->shifts() ? low_->block() : round_up(160, low_->block());
}

double Convolution::cost() const {
  if (!low_) return static_cast<double>(groups_ * layout_.size()) * window_.output_pixels();
  return groups_ * low_->cost(window_.output_pixels(), runs());
}

std::vector<float> Convolution::merged_filters(const void* filters) const {
  const int64_t count = groups_ * layout_.columns();
  const int64_t size = layout_.depth() / merged_;
  std::vector<float> block_diagonal(count * layout_.depth());
  for (int64_t filter = 0; filter < count; ++filter) {
    const int64_t block = filter / (layout_.columns() / merged_) % merged_;
    copy_matrix(4, static_cast<const std::byte*>(filters) + filter * size * 4, {0, 1},
                block_diagonal.data() + filter * layout_.depth() + block * size, {0, 1}, 1, size);
  }
  return block_diagonal;
}

std::vector<float> Convolution::filters_abreast(const void* filters) const {
  const int64_t wide = window_.x.kernel, stride = window_.x.stride / abreast_;
  const int64_t width = wide - (abreast_ - 1) * stride;
  std::vector<float> banded(layout_.columns() * layout_.depth());
  const int64_t lines = std::ssize(banded) / abreast_ / wide;
  for (int64_t pixel = 0; pixel < abreast_; ++pixel)
    copy_matrix(4, filters, {width, 1}, &banded[pixel * (lines * wide + stride)], {wide, 1}, lines,
                width);
  return banded;
}

void Convolution::pack(const void* filters, const float* scale, Range panels, float* packed) const {
  const std::vector<float> sparse = merged_ > 1    ? merged_filters(filters)
                                    : abreast_ > 1 ? filters_abreast(filters)
                                                   : std::vector<float>();
  if (!sparse.empty()) filters = sparse.data();
  float scales[kMostFiltersAbreast];
  scale = repeated(scale, layout_.columns(), abreast_, scales);
  for (int64_t group = 0; group < groups_; ++group) {
    const int64_t first = group * layout_.columns();
    const float* factors = scale == nullptr ? nullptr : scale + first;
    const auto fill = [&](int64_t panel, float* floats) {
      layout_.pack_filters(static_cast<const std::byte*>(filters) + first * layout_.depth() * 4,
                           window_.taps(), low_ ? nullptr : factors, panel, floats);
    };
    float* to = packed + group * group_size();
    if (low_ || is_paired_) {
      low_ ? low_->pack(fill, factors, panels, to, window_.taps())
           : pack_paired(layout_, fill, panels, to);
      continue;
    }
    for (int64_t panel = panels.begin; panel < panels.end; ++panel)
      fill(panel, to + layout_.offset_of(panel));
  }
}

int64_t Convolution::table_size() const {
  return low_ && low_->shifts() ? low_->staged_rows() : block_ * window_.taps();
}

// Scratch holds the table, a run of zeros for the padding, and the joined runs that had to be
// assembled because they cross the image's edge.
size_t Convolution::gathering_bytes() const {
  const int64_t zeros = (joins_taps_ ? window_.x.kernel : groups_) * in_channels_;
  const int64_t assembled = joins_taps_ ? block_ * layout_.depth() : 0;
  return table_size() * sizeof(void*) + (zeros + assembled) * sizeof(float);
}

size_t Convolution::scratch_bytes() const {
  return gathering_bytes() + (low_         ? low_->scratch_bytes()
                              : is_paired_ ? paired_scratch_bytes()
                                           : 0);
}

LeftMatrix Convolution::gather(StoredRows<const float> input, Grid grid, Range pixels,
                               void* scratch) const {
  const WindowAxis y = window_.y;
  const WindowAxis x = window_.x;
  const int64_t count = pixels.size();
  const int64_t runs_in_row = joins_taps_ ? 1 : x.kernel;
  const int64_t zero_count = (joins_taps_ ? x.kernel : groups_) * in_channels_;
  auto* table = static_cast<const void**>(scratch);
  auto* zeros = reinterpret_cast<std::byte*>(table + table_size());
  const auto zero = static_cast<uint8_t>(input.size == 1 ? grid.zero : 0);
  std::byte* assembled = std::fill_n(zeros, zero_count * input.size, std::byte{zero});

  if (low_ && low_->shifts()) {
    const Shifts& shifts = *low_->shifts();
    const int64_t first_x = pixels.begin % x.output;
    const int64_t entries = shifts.span(first_x, count) + shifts.halo;
    const int64_t top = pixels.begin / window_.output_pixels() * y.input;
    int64_t in_y = y.position(pixels.begin / x.output % y.output, 0);
    std::fill_n(table, entries, zeros);
    for (int64_t start = x.pad_before - first_x; start < entries; start += shifts.pitch, ++in_y) {
      if (in_y < 0 || in_y >= y.input) continue;
      const int64_t line = (top + in_y) * x.input - start;
      for (int64_t i = std::max<int64_t>(start, 0); i < std::min(start + x.input, entries); ++i)
        table[i] = input.row(line + i);
    }
    return {input, table};
  }

  // Goes along one output row at a time, where a tap's pointers are evenly spaced.
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t row = pixel / x.output;
    const int64_t first_x = pixel % x.output;
    const int64_t length = std::min(x.output - first_x, pixels.end - pixel);
    for (int64_t tap_y = 0; tap_y < y.kernel; ++tap_y) {
      const int64_t in_y = y.position(row % y.output, tap_y);
      const int64_t in_row = row / y.output * y.input + in_y;
      for (int64_t tap_x = 0; tap_x < runs_in_row; ++tap_x) {
        const void** entry = table + (tap_y * runs_in_row + tap_x) * count + pixel - pixels.begin;
        if (in_y < 0 || in_y >= y.input) {
          std::fill_n(entry, length, zeros);
          continue;
        }
        const StoredRows<const float> line =
            input.from((ring_rows_ > 0 ? in_row % ring_rows_ : in_row) * x.input, 0);
        // A run is read in place if it starts before this position.
        const int64_t end = !joins_taps_                   ? x.input
                            : input.stride == in_channels_ ? x.input - x.kernel + 1
                                                           : 0;
        const int64_t start = x.position(first_x, tap_x);
        const auto at_edge = [&](int64_t i) {
          entry[i] = joins_taps_ ? assembled : zeros;
          if (!joins_taps_) return;
          const int64_t pixel_bytes = in_channels_ * input.size;
          const int64_t at = start + i * x.stride;
          std::memset(assembled, zero, x.kernel * pixel_bytes);
          const int64_t together = input.stride == in_channels_ ? x.kernel : 1;
          const int64_t stop = std::min(x.kernel, x.input - at);
          for (int64_t tap = std::max<int64_t>(-at, 0); tap < stop; tap += together)
            std::memcpy(assembled + tap * pixel_bytes, line.row(at + tap),
                        std::min(together, stop - tap) * pixel_bytes);
          assembled += x.kernel * pixel_bytes;
        };
        Range inside = {0, length};
        while (inside.size() > 0 && start + inside.begin * x.stride < 0) at_edge(inside.begin++);
        while (inside.size() > 0 && start + (inside.end - 1) * x.stride >= end)
          at_edge(--inside.end);
        if (inside.size() == 0) continue;
        const std::byte* next = line.row(start + inside.begin * x.stride);
        const int64_t apart = x.stride * input.stride * input.size;
#pragma GCC unroll 4
        for (int64_t i = inside.begin; i < inside.end; ++i, next += apart) entry[i] = next;
      }
    }
    pixel += length;
  }
  return {input, table, runs()};
}

void Convolution::run(StoredRows<const float> input, const float* packed, Epilogue epilogue,
                      StoredRows<float> output, Range pixels, Range groups, Range panels,
                      void* scratch, const Grid* grids) const {
  float biases[kMostFiltersAbreast], factors[kMostFiltersAbreast];
  epilogue.bias = repeated(epilogue.bias, layout_.columns(), abreast_, biases);
  epilogue.activation.factors =
      repeated(epilogue.activation.factors, layout_.columns(), abreast_, factors);
  epilogue.residual.stride *= abreast_;
  output.stride *= abreast_;
  if (is_plain_) input.stride *= abreast_;
  const int64_t tile_rows = low_ ? low_->tile().most_rows : is_paired_ ? 5 : 6;
  for (Range block = {pixels.begin, pixels.begin}; block.end < pixels.end;) {
    const int64_t first = block.end;
    // Shifted rows are those of one image.
    const int64_t end = grids != nullptr || (low_ && low_->shifts())
                            ? std::min(pixels.end, round_up(first + 1, window_.output_pixels()))
                            : pixels.end;
    const int64_t blocks = is_plain_ && groups_ == 1 ? 1 : ceil_div(end - first, block_);
    block = {first, blocks == 1 ? end
                                : first + std::min(block_, round_up(ceil_div(end - first, blocks),
                                                                    tile_rows))};
    const Grid grid = grids != nullptr ? grids[first / window_.output_pixels()]
                      : low_           ? low_->quantization().input
                                       : Grid();
    LeftMatrix a =
        is_plain_ ? LeftMatrix{input.from(first, 0)} : gather(input, grid, block, scratch);
    a.grid = grid;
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
      if (low_) {
        if (block.end < pixels.end && group + 1 == groups.end) product.next_b = packed;
        low_->run(product, static_cast<std::byte*>(scratch) + gathering_bytes(),
                  low_->shifts() ? first % window_.x.output : 0);
        continue;
      }
      // The next group, or these weights again for the next block, or else the panels beyond.
      const int64_t next_group = group + 1 < groups.end ? group + 1 : groups.begin;
      const bool is_last = group + 1 == groups.end && block.end == pixels.end;
      const int64_t next_panel = is_last ? panels.end % layout_.count() : panels.begin;
      product.next_b = packed + next_group * group_size() + layout_.offset_of(next_panel);
      is_paired_ ? paired_gemm(product, static_cast<std::byte*>(scratch) + gathering_bytes())
                 : gemm(product);
    }
  }
}

}  // namespace smalti::kernels
