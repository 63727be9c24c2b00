#include "dataset/opening/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/os/file.h"
#include "dataset/text.h"

namespace smalti::dataset {

std::string ending_of(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  const size_t dot = name.rfind('.');
  return dot == name.npos || dot == 0 ? "" : lower_case(std::string(name.substr(dot)));
}

void Omissions::add(std::string_view name, std::string_view reason, int64_t count) {
  counts_[{name.ends_with('/') ? "/" : to_utf8(ending_of(name)), to_utf8(reason)}] += count;
}

std::vector<LeftOut> Omissions::list() const {
  std::vector<LeftOut> all;
  all.reserve(counts_.size());
  for (const auto& [kind, count] : counts_) all.push_back({kind.first, kind.second, count});
  std::ranges::stable_sort(all, std::greater(), &LeftOut::count);
  return all;
}

std::string describe(const std::vector<LeftOut>& left_out) {
  constexpr size_t kShown = 8;
  std::vector<std::string> texts;
  int64_t others = 0;
  for (const auto& [ending, reason, count] : left_out) {
    const std::string noun = ending == "/" ? "folder" : ending.empty() ? "file" : ending + " file";
    if (texts.size() == kShown) others += count;
    if (texts.size() < kShown)
      texts.push_back(fmt::format("{} ({})", counted(count, noun), reason));
  }
  if (others > 0) texts.push_back(fmt::format("and {} more", others));
  return fmt::to_string(fmt::join(texts, ", "));
}

Scope::Fit Scope::fit(const std::vector<std::string>& parts) const {
  // Whether the parts so far can have used up so much of the pattern.
  std::vector<bool> reached(pattern.size() + 1);
  reached[0] = true;
  for (size_t depth = 0;; ++depth) {
    for (size_t at = 0; at < pattern.size(); ++at) {
      if (reached[at] && pattern[at] == "**") reached[at + 1] = true;
    }
    if (reached.back()) return Fit::kYes;
    if (depth == parts.size())
      return std::ranges::count(reached, true) > 0 ? Fit::kOnlyBelow : Fit::kNo;
    std::vector<bool> next(reached.size());
    for (size_t at = 0; at < pattern.size(); ++at) {
      if (!reached[at] || !matches_pattern(pattern[at], parts[depth])) continue;
      next[pattern[at] == "**" ? at : at + 1] = true;
    }
    reached = std::move(next);
  }
}

}  // namespace smalti::dataset
