#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "dataset/opening/listing.h"

namespace smalti::dataset {
namespace {

constexpr size_t kMostNames = 1 << 20;

void check_count(size_t names) {
  if (names > kMostNames) fail<LimitError>("the braces stand for more than {} names", kMostNames);
}

/// Empty if the text is no range and no list.
std::vector<std::string> choices_in(std::string_view text) {
  std::vector<std::string> choices;
  const size_t dots = text.find("..");
  const auto number_in = [](std::string_view digits) {
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    check_count(error == std::errc::result_out_of_range ? SIZE_MAX : 0);
    return error == std::errc() && end == digits.end() ? int64_t{number} : -1;
  };
  if (const std::string_view first = text.substr(0, dots);
      dots != text.npos && number_in(first) >= 0) {
    const int64_t from = number_in(first), to = number_in(text.substr(dots + 2));
    if (to >= 0) check_count(std::abs(to - from));
    for (int64_t step = 0; to >= 0 && step <= std::abs(to - from); ++step)
      choices.push_back(fmt::format("{:0{}}", from + (to < from ? -step : step),
                                    first.starts_with('0') ? first.size() : 1));
    return choices;
  }
  for (size_t at = 0, end = 0; text.find(',') != text.npos && end != text.npos; at = end + 1) {
    end = text.find(',', at);
    choices.emplace_back(text.substr(at, end - at));
  }
  return choices;
}

}  // namespace

std::vector<std::filesystem::path> expand_braces(const std::filesystem::path& location,
                                                 const std::filesystem::path& base) {
  std::string_view left = location.native();
  if (std::error_code ignored; left.find('{') == left.npos || exists(base / location, ignored))
    return {location};
  std::vector<std::string> names = {""};
  while (!left.empty()) {
    const size_t close = left.find('}');
    const size_t open = left.substr(0, close).rfind('{');
    std::vector<std::string> choices;
    if (close != left.npos && open != left.npos)
      choices = choices_in(left.substr(open + 1, close - open - 1));
    const size_t end = std::min(close, left.size() - 1) + 1;
    const std::string lead(left.substr(0, choices.empty() ? end : open));
    if (choices.empty()) choices = {""};
    check_count(names.size() * choices.size());
    for (const std::string& start : std::exchange(names, {})) {
      for (const std::string& choice : choices)
        names.push_back(fmt::format("{}{}{}", start, lead, choice));
    }
    left.remove_prefix(end);
  }
  return {names.begin(), names.end()};
}

}  // namespace smalti::dataset
