// The CPU's taps, in the form that kernels/resize.h reads.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "cuda/kernels/resize.h"
#include "image/resize/resampler.h"

namespace smalti::cuda {

class TapTable {
 public:
  /// `source` is on the GPU, and holds the resampler's source(). The resampler must live until the
  /// table is cleared.
  Resize add(const image::Resampler& resampler, const image::Pixels& source);

  std::span<const int32_t> words() const { return words_; }
  void clear();

 private:
  int32_t add(const image::Taps& taps);

  std::vector<int32_t> words_;
  /// The last few axes, as a mosaic's cells share theirs.
  std::vector<std::pair<const image::Taps*, int32_t>> latest_;
};

}  // namespace smalti::cuda
