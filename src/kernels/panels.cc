#include "kernels/panels.h"

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/target.h"

namespace smalti::kernels {

int64_t lanes() {
  const Target target = current_target();
  return target == Target::kAvx512 ? 16 : target == Target::kAvx2 ? 8 : 4;
}

Panels::Panels(int64_t depth, int64_t columns)
    : depth_(depth), columns_(columns), padded_columns_(round_up(columns, lanes())) {
  const bool has_32_registers =
      current_target() == Target::kAvx512 || current_target() == Target::kNeon;
  width_ = (has_32_registers ? 4 : 2) * lanes();
  // A tile one vector wide has too few sums to hide the FMA's latency, so where that is what
  // remains of two-vector panels, the last panel takes three.
  count_ = has_32_registers || padded_columns_ < width_ ? ceil_div(padded_columns_, width_)
                                                        : padded_columns_ / width_;
}

int64_t Panels::most_wide_shares() const {
  return count_ > 1 && columns_of(count_ - 1).size() < lanes() ? count_ - 1 : count_;
}

Range Panels::wide_share(int64_t parts, int64_t index) const {
  const Range part = share(most_wide_shares(), parts, index);
  return {part.begin, index + 1 == parts ? count_ : part.end};
}

void Panels::clear_padding(int64_t panel, float* packed_panel) const {
  if (columns_of(panel).size() < width_of(panel)) {
    std::fill_n(packed_panel, depth_ * width_of(panel), 0.0F);
  }
}

void Panels::scale_columns(const float* scale, int64_t panel, float* packed_panel) const {
  if (scale == nullptr) return;
  const Rows<float> rows = {packed_panel, width_of(panel)};
  combine(Arithmetic::kMul, {rows}, {{scale + columns_of(panel).begin, 0}}, nullptr, {}, rows,
          depth_, columns_of(panel).size());
}

void Panels::pack(const void* b, Strides2d strides, Range panels, float* packed,
                  const float* scale) const {
  for (int64_t panel = panels.begin; panel < panels.end; ++panel)
    pack_panel(b, strides, panel, packed + offset_of(panel), scale);
}

void Panels::pack_panel(const void* b, Strides2d strides, int64_t panel, float* packed_panel,
                        const float* scale) const {
  const Range columns = columns_of(panel);
  clear_padding(panel, packed_panel);
  copy_matrix(4, static_cast<const std::byte*>(b) + columns.begin * strides.column * 4, strides,
              packed_panel, {width_of(panel), 1}, depth_, columns.size());
  scale_columns(scale, panel, packed_panel);
}

void Panels::pack_filters(const void* filters, int64_t taps, const float* scale, int64_t panel,
                          float* packed_panel) const {
  const Range columns = columns_of(panel);
  const int64_t width = width_of(panel);
  const int64_t channels = depth_ / taps;
  const auto* first = static_cast<const std::byte*>(filters) + columns.begin * depth_ * 4;
  clear_padding(panel, packed_panel);
  if (taps == 1) {
    copy_matrix(4, first, {1, depth_}, packed_panel, {width, 1}, depth_, columns.size());
  } else {
    for (int64_t channel = 0; channel < channels; ++channel) {
      copy_matrix(4, first + channel * taps * 4, {1, depth_}, packed_panel + channel * width,
                  {channels * width, 1}, taps, columns.size());
    }
  }
  scale_columns(scale, panel, packed_panel);
}

}  // namespace smalti::kernels
