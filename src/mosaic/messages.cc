#include "mosaic/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.h"
#include "mosaic/arrangement.h"

namespace smalti::mosaic {
namespace {

constexpr std::array<std::string_view, 3> kMetrics = {"rgb", "cie76", "ciede2000"};
constexpr std::array<std::string_view, 6> kSchemes = {"none",     "complementary", "triadic",
                                                      "compound", "tetradic",      "analogous"};
constexpr std::array<std::string_view, 2> kCrops = {"center", "entropy"};

template <class Choice>
Choice named(std::string_view option, std::span<const std::string_view> names,
             std::string_view name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "{}: expected one of {}, but got \"{}\"", option,
          fmt::join(names, ", "), name);
  return static_cast<Choice>(found - names.begin());
}

}  // namespace

Metric metric_named(std::string_view name) { return named<Metric>("metric", kMetrics, name); }
Scheme scheme_named(std::string_view name) { return named<Scheme>("scheme", kSchemes, name); }
Crop crop_named(std::string_view name) {
  return name == "centre" ? Crop::kCenter : named<Crop>("crop", kCrops, name);
}

std::string_view name_of(Metric metric) { return kMetrics.at(static_cast<size_t>(metric)); }

std::vector<std::string> describe_skipped(std::span<const Skipped> skipped, size_t most_names) {
  std::map<std::string_view, std::vector<std::string_view>> by_reason;
  for (const Skipped& one : skipped) by_reason[one.reason].push_back(one.name);
  std::vector<std::string> lines;
  for (const auto& [reason, names] : by_reason) {
    const size_t count = names.size();
    lines.push_back(
        fmt::format("skipped {} photo{} ({}{}): {}", count, count == 1 ? "" : "s",
                    fmt::join(std::span(names).first(std::min(count, most_names)), ", "),
                    count > most_names ? ", ..." : "", reason));
  }
  return lines;
}

std::string describe_enlarged(int64_t photos) {
  return fmt::format(
      "{} of the photos had to be enlarged from their stored tiles, as their originals are missing "
      "or have changed; a saved library finds them with the option originals",
      photos);
}

}  // namespace smalti::mosaic
