#include "import/mxnet/settings.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"

#include "base/text.h"

namespace smalti::import::mxnet {
namespace {

template <class T>
T parse(std::string_view name, std::string_view text) {
  std::string_view digits = text;
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (digits.ends_with('L')) digits.remove_suffix(1);  // Python 2's long integers
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  require(error == std::errc() && end == digits.end(),
          "the attribute \"{}\" must hold {}, but has \"{}\"", name,
          std::is_integral_v<T> ? "whole numbers" : "numbers", text);
  return value;
}

int64_t parse_integer(std::string_view name, std::string_view text) {
  // Above any size, and sums of a few cannot overflow. As a bound, it means "to the end".
  constexpr int64_t kMost = int64_t{1} << 60;
  return std::clamp(parse<int64_t>(name, text), -kMost, kMost);
}

}  // namespace

std::optional<std::string_view> Settings::find(std::string_view name) const {
  const auto found = entries.find(name);
  if (found == entries.end()) return std::nullopt;
  const std::string_view value = trimmed(found->second);
  if (value.empty() || value == "None" || value == "()" || value == "[]") return std::nullopt;
  return value;
}

std::vector<std::string_view> Settings::items(std::string_view name) const {
  std::string_view rest = find(name).value_or("");
  if ((rest.starts_with('(') && rest.ends_with(')')) ||
      (rest.starts_with('[') && rest.ends_with(']'))) {
    rest = rest.substr(1, rest.size() - 2);
  }
  std::vector<std::string_view> result;
  while (!trimmed(rest).empty()) {
    const size_t comma = std::min(rest.find(','), rest.size());
    result.push_back(trimmed(rest.substr(0, comma)));
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  return result;
}

std::string_view Settings::text(std::string_view name,
                                std::optional<std::string_view> otherwise) const {
  if (const auto value = find(name)) return *value;
  if (!otherwise) fail("the attribute \"{}\" is missing", name);
  return *otherwise;
}

std::string_view Settings::choice(std::string_view name,
                                  std::initializer_list<std::string_view> choices) const {
  const std::string_view value = text(name, *choices.begin());
  if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
    fail<UnsupportedError>("{}=\"{}\"", name, value);
  }
  return value;
}

bool Settings::flag(std::string_view name, bool otherwise) const {
  if (!has(name)) return otherwise;
  std::string value(text(name));
  for (char& letter : value) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  if (value == "true" || value == "1") return true;
  require(value == "false" || value == "0",
          "the attribute \"{}\" must be True or False, but is \"{}\"", name, text(name));
  return false;
}

int64_t Settings::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return otherwise && !has(name) ? *otherwise : parse_integer(name, text(name));
}

double Settings::real(std::string_view name, std::optional<double> otherwise) const {
  return otherwise && !has(name) ? *otherwise : parse<double>(name, text(name));
}

DType Settings::dtype(std::string_view name, DType otherwise) const {
  const std::optional<DType> named = dtype_named(text(name, name_of(otherwise)));
  if (!named) fail<UnsupportedError>("{}=\"{}\"", name, text(name));
  return *named;
}

std::vector<int64_t> Settings::ints(std::string_view name, std::vector<int64_t> otherwise) const {
  std::vector<int64_t> values;
  for (const std::string_view item : items(name)) values.push_back(parse_integer(name, item));
  return values.empty() ? std::move(otherwise) : std::move(values);
}

std::vector<float> Settings::floats(std::string_view name, std::vector<float> otherwise) const {
  std::vector<float> values;
  for (const std::string_view item : items(name)) values.push_back(parse<float>(name, item));
  return values.empty() ? std::move(otherwise) : std::move(values);
}

std::vector<std::optional<int64_t>> Settings::optional_ints(std::string_view name) const {
  std::vector<std::optional<int64_t>> values;
  for (const std::string_view item : items(name)) {
    values.push_back(item == "None" ? std::nullopt : std::optional(parse_integer(name, item)));
  }
  return values;
}

}  // namespace smalti::import::mxnet
