// Each SIMD kernel against its definition, on every target, over seeded random shapes.
#include <cstdlib>
#include <random>
#include <vector>

#include "image/codecs/png_filters.h"
#include "image/resize/convolve.h"
#include "support/targets.h"

namespace smalti::image {
namespace {

using Bytes = std::vector<uint8_t>;

class ImageKernels : public OnEveryTarget {
 protected:
  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  /// As often tiny as large.
  int64_t any_side() { return between(1, int64_t{1} << between(1, 8)); }

  /// Noise over the whole range, or over so few values that ties and extremes are common.
  Bytes noise(int64_t count) {
    const bool coarse = between(0, 1) == 1;
    Bytes bytes(count);
    for (uint8_t& byte : bytes) byte = coarse ? random_() % 5 - 2 : random_();
    return bytes;
  }

  Axis any_axis() {
    Axis axis{.from = any_side(), .to = any_side()};
    axis.begin = between(0, axis.to / 3);
    axis.end = between((axis.begin + axis.to) / 2 + 1, axis.to);
    axis.filter = static_cast<Filter>(between(0, 5));
    axis.mirrored = between(0, 1) == 1;
    return axis;
  }

 private:
  std::mt19937 random_{1};
};
SMALTI_ON_EVERY_TARGET(ImageKernels);

Bytes plain_convolve(const Pixels& source, const Taps& taps, bool along_x) {
  const int64_t width = along_x ? taps.outputs() : source.size.width;
  const int64_t height = along_x ? source.size.height : taps.outputs();
  Bytes out;
  for (int64_t pixel = 0; pixel < width * height; ++pixel) {
    const int64_t x = pixel % width;
    const int64_t y = pixel / width;
    const Taps::Window& window = taps.windows[along_x ? x : y];
    for (int c = 0; c < source.channels; ++c) {
      int64_t sum = 1 << (kWeightBits - 1);
      for (int64_t k = 0; k < window.count; ++k) {
        const int64_t at = window.first + k;
        sum += source.at(along_x ? at : x, along_x ? y : at)[c] *
               taps.pairs[window.first_pair + k / 2].weight(k % 2);
      }
      out.push_back(std::clamp<int64_t>(sum >> kWeightBits, 0, 255));
    }
  }
  return out;
}

TEST_P(ImageKernels, ConvolveIsAWeightedSum) {
  for (int trial = 0; trial < 1000; ++trial) {
    const bool along_x = trial % 2 == 0;
    const Taps taps(any_axis());
    const Size size =
        along_x ? Size{taps.source.size(), any_side()} : Size{any_side(), taps.source.size()};
    const int channels = static_cast<int>(between(1, 4));
    const int64_t step = size.width * channels + between(0, 3);
    const Bytes bytes = noise(step * (size.height - 1) + size.width * channels);
    const Pixels source{bytes.data(), size, channels, step};

    const Bytes expected = plain_convolve(source, taps, along_x);
    Bytes out(expected.size());
    Workspace workspace;
    if (along_x) {
      convolve_x(source, taps, out.data(), workspace);
    } else {
      convolve_y(source, taps, out.data());
    }
    ASSERT_EQ(out, expected) << "trial " << trial;
  }
}

/// As the PNG specification words it.
int plain_prediction(int filter, int left, int up, int corner) {
  const auto distance = [&](int value) { return std::abs(left + up - corner - value); };
  switch (filter) {
    case kPngSub: return left;
    case kPngUp: return up;
    case kPngAverage: return (left + up) / 2;
    case kPngPaeth:
      if (distance(left) <= distance(up) && distance(left) <= distance(corner)) return left;
      return distance(up) <= distance(corner) ? up : corner;
    default: return 0;
  }
}

TEST_P(ImageKernels, UnfilterUndoesThePngFilters) {
  for (int trial = 0; trial < 400; ++trial) {
    const Size size = {between(1, 120), between(1, 70)};
    const int pixel = static_cast<int>(between(1, 4));
    const int64_t step = 1 + (size.width + between(0, 2)) * pixel;
    Bytes expected = noise(step * (size.height + 1));
    std::fill_n(expected.begin(), step, 0);

    // Bytes beyond the width stay as they are.
    Bytes rows = expected;
    for (int64_t y = 1; y <= size.height; ++y) {
      const int64_t filter = trial % 2 == 0 ? between(0, 4) : trial % 5;
      rows[y * step] = expected[y * step] = filter;
      for (int64_t i = 0; i < size.width * pixel; ++i) {
        const uint8_t* at = &expected[y * step + 1 + i];
        const bool is_first = i < pixel;
        rows[y * step + 1 + i] -= plain_prediction(filter, is_first ? 0 : at[-pixel], at[-step],
                                                   is_first ? 0 : at[-step - pixel]);
      }
    }
    unfilter_png(&rows[step], step, size, pixel);
    ASSERT_EQ(rows, expected) << "trial " << trial;
  }
}

}  // namespace
}  // namespace smalti::image
