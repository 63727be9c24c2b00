#include "mosaic/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "mosaic/arrangement.h"

namespace smalti::mosaic {
namespace {

constexpr std::array<std::string_view, 3> kMetrics = {"rgb", "cie76", "ciede2000"};
constexpr std::array<std::string_view, 6> kSchemes = {"none",     "complementary", "triadic",
                                                      "compound", "tetradic",      "analogous"};
constexpr std::array<std::string_view, 3> kCrops = {"center", "entropy", "detect"};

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

void RenderOptions::set_background(std::string_view text) {
  const std::string name = lower_case(std::string(trimmed(text)));
  transparent = name == "transparent";
  if (name == "target") return background.reset();
  const std::string_view digits =
      name == "black" || transparent ? "000000"
      : name == "white"              ? "ffffff"
                                     : std::string_view(name).substr(name.starts_with('#') ? 1 : 0);
  uint32_t rgb = 0;
  require(digits.size() == 6 &&
              std::from_chars(digits.begin(), digits.end(), rgb, 16).ptr == digits.end(),
          "background: expected black, white, target, transparent or a colour such as ff8800, but "
          "got \"{}\"",
          text);
  background = {static_cast<uint8_t>(rgb >> 16), static_cast<uint8_t>(rgb >> 8),
                static_cast<uint8_t>(rgb)};
}

void RenderOptions::set_print_size(std::string_view text) {
  std::string packed = lower_case(std::string(text));
  std::erase(packed, ' ');
  std::string_view left = packed;
  const auto take = [&](std::string_view word) {
    const bool is_next = left.starts_with(word);
    left.remove_prefix(is_next ? word.size() : 0);
    return is_next;
  };
  const auto length = [&] {
    double value = 0;
    left.remove_prefix(
        std::from_chars(left.begin(), left.end(), value, std::chars_format::fixed).ptr -
        left.begin());
    return value;
  };
  const double across = length();
  const double down = take("x") || take("×") ? length() : HUGE_VAL;
  const double inch = left == "cm" ? 2.54 : left == "mm" ? 25.4 : left == "in" ? 1 : 0;
  require(across > 0 && down > 0 && inch > 0,
          "print size: expected such as 60x40cm, 600x400mm, 24x16in or 60cm, but got \"{}\"", text);
  print_size = {across / inch, down / inch};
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
