// What opening a dataset has made of the files that it found.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "smalti/dataset.h"

namespace smalti::dataset {

/// In lower case and with its dot, or empty.
std::string ending_of(std::string_view name);

/// Counts the files that are no part of a dataset.
class Omissions {
 public:
  /// A folder's name ends in a slash.
  void add(std::string_view name, std::string_view reason, int64_t count = 1);
  std::vector<LeftOut> list() const;

 private:
  std::map<std::pair<std::string, std::string>, int64_t> counts_;
};

/// Such as "3 .txt files (not images), 1 folder (hidden)".
std::string describe(const std::vector<LeftOut>& left_out);

/// Where files were looked for: below a folder, and perhaps by a pattern.
struct Scope {
  std::filesystem::path folder;
  /// A part for each level. With none, all files count.
  std::vector<std::string> pattern;

  enum class Fit { kNo, kOnlyBelow, kYes };
  /// For the parts of a path below the folder. If a folder fits, so does all that it holds.
  Fit fit(const std::vector<std::string>& parts) const;
};

struct Description {
  /// The number of files in each split, chosen or not.
  std::map<std::string, int64_t> splits;
  Omissions left_out;
  /// Of the local folders and patterns.
  std::vector<Scope> scopes;
};

}  // namespace smalti::dataset
