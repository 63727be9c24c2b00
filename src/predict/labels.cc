#include <algorithm>
#include <string_view>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "dataset/json.h"
#include "dataset/text.h"
#include "smalti/predict.h"

namespace smalti {
namespace {

using dataset::Json;

std::vector<std::string> names_in_json(const Json& json) {
  if (json.contains("id2label")) return names_in_json(json["id2label"]);
  std::vector<std::string> names;
  names.reserve(json.size());
  for (size_t index = 0; index < json.size(); ++index) {
    names.push_back(json.is_array() ? json[index] : json.at(std::to_string(index)));
  }
  return names;
}

/// As in "7: 'name',", "7,name" and "name;7". A name may have commas of its own.
bool has_number_or_quotes(std::string_view line) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::string_view kSeparators = ":,;=";
  if (line.empty()) return false;
  const size_t first = line.find_first_not_of(kDigits);
  const size_t last = line.find_last_not_of(kDigits);
  if (first == line.npos) return false;
  const std::string_view rest = trimmed(line.substr(first));
  const std::string_view lead = trimmed(line.substr(0, last + 1));
  const auto is_separator = [&](char letter) {
    return kSeparators.find(letter) != kSeparators.npos;
  };
  return (first > 0 && (is_separator(rest.front()) || rest.starts_with(". "))) ||
         is_separator(lead.back()) || (line.starts_with('\'') && line.ends_with('\'')) ||
         line.starts_with("- ") || line.find_first_of("\t\";") != line.npos;
}

std::vector<std::string> names_on_lines(std::string_view text) {
  std::vector<std::string> names;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    require(dataset::is_utf8(line) && line.find('\0') == std::string_view::npos,
            "line {}: expected UTF-8 text; save the file in that encoding", names.size() + 1);
    names.emplace_back(trimmed(line));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  }
  // A blank line among the labels is a class with no name, but those at the end are nothing.
  while (!names.empty() && names.back().empty()) names.pop_back();

  const auto is_quoted = [](std::string_view name) {
    return name.starts_with('"') && name.ends_with('"');
  };
  auto odd = std::ranges::find_if(names, is_quoted);
  if (2 * std::ranges::count_if(names, has_number_or_quotes) >= std::ssize(names)) {
    odd = std::ranges::find_if(names, has_number_or_quotes);
  }
  if (odd != names.end()) {
    fail(
        "line {}: expected a bare name on each line, with no number, quotes or other columns, but "
        "got: {}. A JSON list can hold any names",
        odd - names.begin() + 1, odd->substr(0, 60));
  }
  return names;
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view text = trimmed(file.bytes());
  // Unlike JSON, a name such as [PAD] has no quotes.
  const bool is_json = text.starts_with('{') ||
                       (text.starts_with('[') && text.find_first_of("\"'") < text.find(']'));
  try {
    std::vector<std::string> labels =
        is_json ? names_in_json(dataset::parse_json(text)) : names_on_lines(file.bytes());
    require(!labels.empty(), "expected a label on each line, but it is empty");
    return labels;
  } catch (const Json::exception& error) {
    fail(
        R"({}: expected a name on each line, or JSON such as ["cat", "dog"] or {{"0": "cat"}}: {})",
        path.native(), error.what());
  } catch (const Error&) {
    rethrow_at(path.native());
  }
}

}  // namespace smalti
