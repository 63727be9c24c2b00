#include "dataset/opening/splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/fail.h"
#include "base/os/file.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

/// A bit for each kind of split.
enum SplitKind : unsigned { kTrain = 1, kValidation = 2, kTest = 4 };

constexpr auto kKeywords = std::to_array<std::pair<std::string_view, SplitKind>>({
    {"train", kTrain},
    {"training", kTrain},
    {"validation", kValidation},
    {"valid", kValidation},
    {"dev", kValidation},
    {"val", kValidation},
    {"test", kTest},
    {"testing", kTest},
    {"eval", kTest},
    {"evaluation", kTest},
});

constexpr std::string_view kWayOut =
    "choose one with the option split, or name the files with a pattern, such as "
    "'FOLDER/**' for all";

unsigned kind_of_word(const std::string& word) {
  for (const auto& [keyword, kind] : kKeywords) {
    if (keyword == word) return kind;
  }
  return 0;
}

/// The length of the keyword that begins a word such as "trainset", "trainval" or "TestA", or 0.
size_t glued_keyword(std::string_view word) {
  constexpr auto kTails = std::to_array<std::string_view>(
      {"set", "sets", "data", "dataset", "images", "imgs", "split", "val"});
  const std::string lower = lower_case(std::string(word));
  for (const auto& [keyword, kind] : kKeywords) {
    const size_t end = keyword.size();
    if (lower.size() <= end || !lower.starts_with(keyword)) continue;
    const bool is_camel_case = word[end - 1] == lower[end - 1] && word[end] != lower[end];
    if (is_camel_case || std::ranges::count(kTails, lower.substr(end)) > 0) return end;
  }
  return 0;
}

unsigned kinds_in(std::string_view name) {
  unsigned kinds = 0;
  for (const std::string& word : words_in(name)) kinds |= kind_of_word(word);
  return kinds;
}

/// What comes before "-00000-of-00004", unless that says nothing.
std::string shard_prefix(const std::string& name) {
  if (!matches_pattern("?*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", name)) return "";
  std::string prefix = name.substr(0, name.rfind("-of-") - std::size("00000"));
  return prefix == "data" || prefix == "part" || prefix == "shard" ? "" : prefix;
}

std::string own_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  constexpr std::string_view kBetween = "-._ /0123456789";
  std::vector<std::string> words;
  for (size_t at = 0, end = 0; (at = name.find_first_not_of(kBetween, end)) != name.npos;) {
    end = name.find_first_of(kBetween, at);
    if (const size_t glued = glued_keyword(name.substr(at, end - at))) end = at + glued;
    words.push_back(lower_case(std::string(name.substr(at, end - at))));
  }
  return words;
}

bool names_a_split(std::string_view name) {
  return kinds_in(name) != 0 || !shard_prefix(own_name(name)).empty();
}

struct Splits::Folder {
  std::string name;
  Files files;
  unsigned kinds;
  bool has_folders;
};

Splits::Splits(std::span<const std::string_view> names, bool are_images, std::string wanted)
    : names_(names), are_images_(are_images), wanted_(std::move(wanted)), of_files_(names.size()) {
  std::vector<size_t> files(names.size());
  std::iota(files.begin(), files.end(), 0);
  if (!std::ranges::is_sorted(names))
    std::ranges::sort(files, {}, [&](size_t file) { return names[file]; });
  assign(files, 0);
  if (are_images && sizes().empty()) assign_images_by_name();
}

unsigned Splits::assign(Files files, size_t offset) {
  std::vector<Folder> folders;
  for (size_t at = 0, end = 0; at < files.size(); at = end) {
    const std::string_view name = names_[files[at]];
    const size_t slash = name.find('/', offset);
    end = at + 1;
    if (slash == name.npos) {
      if (!are_images_) assign_by_name(files[at]);
      continue;
    }
    while (end < files.size() && names_[files[end]].starts_with(name.substr(0, slash + 1))) ++end;
    Folder folder = {std::string(name.substr(offset, slash - offset)), files.subspan(at, end - at)};
    const bool is_partition = folder.name.find('=') != std::string::npos;
    folder.kinds = is_partition ? 0 : kinds_in(folder.name);
    folder.has_folders = std::ranges::any_of(
        folder.files, [&](size_t file) { return names_[file].find('/', slash + 1) != name.npos; });
    folders.push_back(std::move(folder));
  }

  const bool has_splits = are_splits(folders);
  unsigned kinds = 0;
  for (const Folder& folder : folders) {
    const size_t below = offset + folder.name.size() + 1;
    const unsigned inner = assign(folder.files, below);
    // Such as my_test_data/train and my_test_data/test; but a split may have a class "train".
    const bool is_plain = folder.kinds == 0 && folder.name != wanted_ && !are_images_;
    if (!has_splits || std::popcount(inner) > (is_plain ? 0 : 1)) {
      kinds |= inner;
      continue;
    }
    kinds |= folder.kinds;
    for (const size_t file : folder.files) {
      // In data/test-0.parquet beside train/0.parquet, only the file's name says anything.
      if (!is_plain || !has_split(file)) of_files_[file] = {folder.name, below};
    }
  }
  return kinds;
}

/// Folders of images may be classes or albums instead, as "bus" and "train" are.
bool Splits::are_splits(const std::vector<Folder>& folders) const {
  unsigned kinds = 0;
  size_t named = 0;
  for (const Folder& folder : folders) {
    if (folder.name == wanted_) return true;
    kinds |= folder.kinds;
    named += folder.kinds != 0;
  }
  if (named == 0 || !are_images_) return named > 0;
  if (std::popcount(kinds) > 1 && 2 * named >= folders.size()) return true;
  return std::ranges::any_of(folders, [&](const Folder& folder) {
    if (kind_of_word(lower_case(folder.name)) == 0) {
      return folder.kinds != 0 && folder.has_folders && 2 * named >= folders.size();
    }
    return folders.size() == 1 || (folder.has_folders && 4 * named >= folders.size());
  });
}

void Splits::assign_by_name(size_t file) {
  const std::string name = own_name(names_[file]);
  Membership& split = of_files_[file] = {.name = shard_prefix(name), .is_shard = true};
  if (!split.name.empty()) return;
  split.is_shard = false;
  if (!wanted_.empty() && name.substr(0, name.find_first_of("-_.")) == wanted_) {
    split.name = wanted_;
    return;
  }
  for (const std::string& word : words_in(name)) {
    if (kind_of_word(word) != 0) split.name += (split.name.empty() ? "" : "_") + word;
  }
}

/// One test.jpg among photos makes no split, and nor does a class "train" that names its images.
void Splits::assign_images_by_name() {
  unsigned kinds = 0;
  size_t named = 0;
  for (size_t file = 0; file < names_.size(); ++file) {
    if (2 * (file - named) > names_.size()) break;
    assign_by_name(file);
    if (of_files_[file].is_shard) of_files_[file] = {};
    kinds |= kinds_in(of_files_[file].name);
    named += has_split(file);
  }
  const bool are_named =
      named == names_.size() || (std::popcount(kinds) > 1 && 2 * named > names_.size());
  if (!are_named) of_files_.assign(names_.size(), {});
}

std::map<std::string, int64_t> Splits::sizes() const {
  std::map<std::string, int64_t> sizes;
  for (const Membership& split : of_files_) {
    if (!split.name.empty()) ++sizes[split.name];
  }
  return sizes;
}

std::vector<std::string> Splits::wanted_names() const {
  const std::string word = lower_case(wanted_);
  const unsigned kind = kind_of_word(word);
  const bool is_standard = word == "train" || word == "validation" || word == "test";
  std::vector<std::string> all;
  std::vector<std::string> of_kind;
  std::vector<std::string> with_word;
  for (const auto& [name, size] : sizes()) {
    all.push_back(name);
    if ((kinds_in(name) & kind) != 0) of_kind.push_back(name);
    if (kind != 0 && std::ranges::count(words_in(name), word) > 0) with_word.push_back(name);
  }
  const auto exact = std::ranges::find(of_files_, wanted_, &Membership::name);
  const bool has_exact = exact != of_files_.end();
  if (has_exact && (exact->is_shard || !is_standard || of_kind.size() == 1)) return {wanted_};
  if (!is_standard) of_kind = with_word;
  require(!of_kind.empty(), "the dataset has no split \"{}\"; its splits are: {}", wanted_,
          all.empty() ? "none" : fmt::to_string(fmt::join(all, ", ")));
  const auto is_mixed = [](const std::string& name) { return std::popcount(kinds_in(name)) > 1; };
  require(!has_exact && std::ranges::none_of(of_kind, is_mixed),
          "it is unclear which of these the split \"{}\" means: {}; open their folders, or name "
          "the files with a pattern",
          wanted_, fmt::join(of_kind, ", "));
  return of_kind;
}

std::vector<bool> Splits::choose() const {
  std::vector<std::string> names;
  for (const auto& [name, size] : sizes()) names.push_back(name);
  require(!wanted_.empty() || names.size() < 2, "the dataset holds several splits ({}); {}",
          fmt::join(names, ", "), kWayOut);
  const bool has_splits = !names.empty();
  if (!wanted_.empty()) names = wanted_names();
  std::vector<bool> chosen(names_.size(), true);
  for (size_t file = 0; has_splits && file < chosen.size(); ++file) {
    if (!has_split(file) && (!are_images_ || wanted_.empty())) {
      fail("only some of the files belong to a split, such as \"{}\", and {} does not; {}",
           names[0], names_[file],
           are_images_ ? kWayOut : "move it, or name the files with a pattern");
    }
    chosen[file] = std::ranges::count(names, of_files_[file].name) > 0;
  }
  return chosen;
}

}  // namespace smalti::dataset
