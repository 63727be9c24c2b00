// The weights that resize one axis, computed with Pillow's arithmetic so that its bits come out.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/arithmetic.h"
#include "smalti/image.h"

namespace smalti::image {

/// One axis of a resize.
struct Axis {
  int64_t from = 0;
  int64_t to = 0;
  /// The part of [0, to) that is wanted.
  int64_t begin = 0;
  int64_t end = 0;
  Filter filter = Filter::kBilinear;
  /// Whether the source is stored in reverse.
  bool mirrored = false;

  bool operator==(const Axis&) const = default;
};

/// Weights are fixed-point numbers, with this many bits after the point.
constexpr int kWeightBits = 22;
constexpr int kLowWeightBits = 11;

/// Two neighbouring weights, each cut in two, as SIMD multiplies pairs of 16-bit numbers fastest.
struct WeightPair {
  int16_t high[2];
  int16_t low[2];

  int32_t weight(int which) const { return high[which] * (1 << kLowWeightBits) + low[which]; }
};

struct Taps {
  /// What one output is mixed from.
  struct Window {
    /// Counted from source.begin.
    int64_t first;
    int64_t count;
    int64_t first_pair;
  };

  explicit Taps(const Axis& axis);

  int64_t outputs() const { return static_cast<int64_t>(windows.size()); }
  /// The positions, counted from source.begin, that these outputs read.
  Range reach(Range some_outputs) const;

  /// The stored positions that are read at all.
  Range source;
  std::vector<Window> windows;
  std::vector<WeightPair> pairs;
  /// Whether the outputs are the source as it stands.
  bool is_identity;
};

/// From a small cache on each thread, since the images of a dataset often share their sizes.
std::shared_ptr<const Taps> taps_for(const Axis& axis);

}  // namespace smalti::image
