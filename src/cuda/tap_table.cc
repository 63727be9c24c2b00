#include "cuda/tap_table.h"

#include "base/fail.h"

namespace smalti::cuda {

Resize TapTable::add(const image::Resampler& resampler, const image::Pixels& source) {
  return {.source = source.data,
          .row_bytes = source.y_step,
          .channels = source.channels,
          .x = add(resampler.x_taps()),
          .y = add(resampler.y_taps()),
          .y_first = resampler.y_goes_first(),
          .greys = false};
}

int32_t TapTable::add(const image::Taps& taps) {
  constexpr size_t kRemembered = 32;
  constexpr size_t kWindowWords = sizeof(TapWindow) / sizeof(int32_t);
  for (const auto& [known, place] : latest_) {
    if (known == &taps) return place;
  }
  const size_t start = words_.size();
  if (start + kWindowWords * taps.windows.size() + 2 * taps.pairs.size() > INT32_MAX) {
    fail<LimitError>("the image is too long to resize on a GPU");
  }
  words_.resize(start + kWindowWords * taps.windows.size());
  size_t at = start;
  for (const auto& [first, count, first_pair] : taps.windows) {
    words_[at++] = static_cast<int32_t>(first);
    words_[at++] = static_cast<int32_t>(count);
    words_[at++] = static_cast<int32_t>(words_.size());
    for (int64_t tap = 0; tap < count; ++tap) {
      words_.push_back(taps.pairs[first_pair + tap / 2].weight(static_cast<int>(tap % 2)));
    }
  }
  if (latest_.size() == kRemembered) latest_.clear();
  return latest_.emplace_back(&taps, static_cast<int32_t>(start)).second;
}

void TapTable::clear() {
  words_.clear();
  latest_.clear();
}

}  // namespace smalti::cuda
