// Which split each file belongs to, by the keywords that Hugging Face's `datasets` goes by.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace smalti::dataset {

/// In lower case. Digits, spaces, slashes and "-._" part them.
std::vector<std::string> words_in(std::string_view name);

/// Whether a table's path has a split's keyword, or is named as a split's shard is.
bool names_a_split(std::string_view name);

class Splits {
 public:
  /// `names` are relative to one folder. `wanted` may be any folder's name, or empty.
  Splits(std::span<const std::string_view> names, bool are_images, std::string wanted);

  /// For each file, whether it is wanted. Throws if that is ambiguous. Images that belong to no
  /// split are not wanted where one is.
  std::vector<bool> choose() const;

  bool has_split(size_t file) const { return !of_files_[file].name.empty(); }
  /// Where the part of its name begins that lies below its split's folder, or 0.
  size_t below_split(size_t file) const { return of_files_[file].below; }
  /// The number of files in each.
  std::map<std::string, int64_t> sizes() const;

 private:
  struct Membership {
    std::string name;
    size_t below = 0;
    bool is_shard = false;
  };
  using Files = std::span<const size_t>;
  struct Folder;

  /// The files' names agree up to `offset`. Returns the kinds of split that their folders name.
  unsigned assign(Files files, size_t offset);
  bool are_splits(const std::vector<Folder>& folders) const;
  void assign_by_name(size_t file);
  void assign_images_by_name();
  std::vector<std::string> wanted_names() const;

  std::span<const std::string_view> names_;
  bool are_images_;
  std::string wanted_;
  std::vector<Membership> of_files_;
};

}  // namespace smalti::dataset
