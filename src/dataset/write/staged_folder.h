#pragma once

#include <filesystem>

namespace smalti::dataset {

/// A hidden folder beside a dataset's place, which takes that place in one step or else vanishes.
class StagedFolder {
 public:
  /// Throws if something is at `target`, unless it is an empty folder or, with `overwrite`, a
  /// dataset that Smalti wrote and nothing besides.
  StagedFolder(std::filesystem::path target, bool overwrite);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  const std::filesystem::path& path() const { return path_; }
  void commit();

 private:
  /// Returns whether there is a dataset to replace.
  bool check_target() const;

  std::filesystem::path target_;
  bool overwrite_;
  std::filesystem::path path_;
};

}  // namespace smalti::dataset
