#include "image/resize/taps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <numbers>
#include <numeric>

namespace smalti::image {
namespace {

// The order of every operation in this file decides the last bit of a weight.

double sinc(double x) {
  x *= std::numbers::pi;
  return x == 0 ? 1 : std::sin(x) / x;
}

double box(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }
double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }
double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

double hamming(double x) {
  x = std::abs(x);
  if (x == 0) return 1;
  return x < 1 ? sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)) : 0;
}

double catmull_rom(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

struct Curve {
  double radius;
  double (*at)(double x);
};

Curve curve_of(Filter filter) {
  switch (filter) {
    case Filter::kLanczos: return {3, lanczos};
    case Filter::kBilinear:
    case Filter::kOpenCvLinear: return {1, triangle};
    case Filter::kBicubic: return {2, catmull_rom};
    case Filter::kHamming: return {1, hamming};
    default: return {0.5, box};
  }
}

/// Pillow holds the source's size as a float.
double scale_of(const Axis& axis) {
  return static_cast<double>(static_cast<float>(axis.from)) / static_cast<double>(axis.to);
}

/// Adds an output that mixes the upright source from `first` on. The weights are normalised here.
void add_window(Taps& taps, const Axis& axis, int64_t first, std::span<const double> weights) {
  const int64_t count = std::ssize(weights);
  const int64_t first_pair = std::ssize(taps.pairs);
  taps.windows.push_back({axis.mirrored ? axis.from - first - count : first, count, first_pair});
  taps.pairs.resize(first_pair + ceil_div(count, 2));

  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (int64_t k = 0; k < count && total != 0; ++k) {
    const double part = weights[axis.mirrored ? count - 1 - k : k] / total;
    const auto fixed = static_cast<int32_t>(part * (1 << kWeightBits) + (part < 0 ? -0.5 : 0.5));
    WeightPair& pair = taps.pairs[first_pair + k / 2];
    pair.high[k % 2] = static_cast<int16_t>(fixed >> kLowWeightBits);
    pair.low[k % 2] = static_cast<int16_t>(fixed & ((1 << kLowWeightBits) - 1));
  }
}

void add_nearest(Taps& taps, const Axis& axis) {
  constexpr std::array kWhole = {1.0};
  const double scale = axis.from == axis.to ? 1 : scale_of(axis);
  // Summed from the very first output, since the rounding errors on the way settle the ties.
  double centre = scale / 2;
  for (int64_t i = 0; i < axis.end; ++i, centre += scale) {
    if (i < axis.begin) continue;
    add_window(taps, axis, std::min(static_cast<int64_t>(centre), axis.from - 1), kWhole);
  }
}

void add_filtered(Taps& taps, const Axis& axis) {
  const Curve curve = curve_of(axis.filter);
  const double scale = scale_of(axis);
  const double stretch = axis.filter == Filter::kOpenCvLinear ? 1 : std::max(scale, 1.0);
  const double reach = curve.radius * stretch;
  const auto edge_at = [&](double position) {
    return std::clamp<int64_t>(static_cast<int64_t>(std::trunc(position + 0.5)), 0, axis.from);
  };
  std::vector<double> weights;
  for (int64_t i = axis.begin; i < axis.end; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const int64_t first = std::min(edge_at(centre - reach), axis.from - 1);
    const int64_t end = std::max(edge_at(centre + reach), first + 1);
    weights.clear();
    for (int64_t x = first; x < end; ++x) {
      weights.push_back(curve.at((static_cast<double>(x) - centre + 0.5) * (1 / stretch)));
    }
    add_window(taps, axis, first, weights);
  }
}

}  // namespace

Taps::Taps(const Axis& axis) : is_identity(axis.from == axis.to && !axis.mirrored) {
  if (axis.filter == Filter::kNearest || axis.from == axis.to) {
    add_nearest(*this, axis);
  } else {
    add_filtered(*this, axis);
  }
  source = reach({0, outputs()});
  for (Window& window : windows) window.first -= source.begin;
}

Range Taps::reach(Range some_outputs) const {
  // Windows move steadily in one direction, so the outermost two decide.
  const Window& a = windows[some_outputs.begin];
  const Window& b = windows[some_outputs.end - 1];
  return {std::min(a.first, b.first), std::max(a.first + a.count, b.first + b.count)};
}

std::shared_ptr<const Taps> taps_for(const Axis& axis) {
  constexpr size_t kCached = 16;
  constexpr int64_t kLongestCached = 1 << 14;
  if (std::max(axis.from, axis.end - axis.begin) > kLongestCached) {
    return std::make_shared<Taps>(axis);
  }
  thread_local std::deque<std::pair<Axis, std::shared_ptr<const Taps>>> latest;
  for (const auto& [known, taps] : latest) {
    if (known == axis) return taps;
  }
  if (latest.size() == kCached) latest.pop_back();
  return latest.emplace_front(axis, std::make_shared<Taps>(axis)).second;
}

}  // namespace smalti::image
