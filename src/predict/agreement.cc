#include "predict/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "predict/tasks/top_k.h"

namespace smalti::job {
namespace {

/// What all elements share, as logits do, would make any two vectors look alike.
double shared_part(const std::vector<double>& x) {
  if (std::ranges::adjacent_find(x, std::not_equal_to()) == x.end()) return 0;
  const double mean = std::reduce(x.begin(), x.end()) / static_cast<double>(x.size());
  return std::isfinite(mean) ? mean : 0;
}

/// |a - b|^2 / 2|a||b|, which is 1 less the cosine if both are equally long, and otherwise more.
double error_between(const std::vector<double>& a, const std::vector<double>& b, Reading reading) {
  const double centre_of_a = shared_part(a);
  const double centre_of_b = reading == Reading::kSoftmax ? shared_part(b) : centre_of_a;
  double aa = 0;
  double bb = 0;
  double apart = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] && std::isinf(a[i])) continue;
    const double x = a[i] - centre_of_a, y = b[i] - centre_of_b;
    aa += x * x;
    bb += y * y;
    apart += (x - y) * (x - y);
  }
  return apart == 0 ? 0 : std::fmin(apart / (2 * std::sqrt(aa * bb)), 2);
}

}  // namespace

Agreement compare(std::span<const Tensor> expected, std::span<const Tensor> found,
                  Reading reading) {
  Agreement result;
  for (size_t index = 0; index < found.size(); ++index) {
    if (found[index].shape() != expected[index].shape()) return {2, false};
    const std::vector<double> a = as_doubles(expected[index]), b = as_doubles(found[index]);
    result = {std::max(result.error, error_between(a, b, reading)),
              std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin()};
  }
  return result;
}

// A sample mostly misses the long tail of the errors, so its worst row needs a margin, and its
// spread counts too. Errors are sums of squares, whose cube roots are nearly normal (Wilson and
// Hilferty). The margins were set on the errors of eleven trained networks on a thousand photos.
double error_bound(std::span<const Agreement> sample) {
  const auto rows = static_cast<double>(sample.size());
  double mean = 0;
  double variance = 0;
  for (const Agreement& row : sample) mean += std::cbrt(row.error) / rows;
  for (const Agreement& row : sample)
    variance += std::pow(std::cbrt(row.error) - mean, 2) / std::max(rows - 1, 1.0);
  return std::max(std::ranges::max(sample, {}, &Agreement::error).error * (1 + 4 / rows),
                  std::pow(mean + (4.5 + 6 / rows) * std::sqrt(variance), 3));
}

}  // namespace smalti::job
