#include <string_view>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "dataset/text.h"
#include "smalti/predict.h"

namespace smalti {
namespace {

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string_view text = file.bytes();
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<std::string> labels;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    require(dataset::is_utf8(line) && line.find('\0') == std::string_view::npos,
            "{}, line {}: expected UTF-8 text; save the file in that encoding", path.native(),
            labels.size() + 1);
    labels.emplace_back(trimmed(line));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  }
  // A blank line among the labels is a class with no name, but those at the end are nothing.
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  require(!labels.empty(), "{}: expected a label on each line, but it is empty", path.native());
  return labels;
}

}  // namespace smalti
