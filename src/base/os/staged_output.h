// Everything that Smalti writes is made under another name, and takes its own only once it is
// whole.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/os/file.h"

namespace smalti {

/// Begins the name of all that is staged.
constexpr std::string_view kStagedPrefix = ".smalti-partial-";

/// Throws if writing `output` would replace `input`, under any of its names, or a folder above it.
void check_not_input(const std::filesystem::path& output, const std::filesystem::path& input);

/// Where a file or folder is to appear. A link stands for its target.
class OutputPath {
 public:
  struct Rules {
    bool overwrite = false;
    /// These are never replaced. Empty paths are passed over.
    std::vector<std::filesystem::path> inputs;
    /// Set for a folder, which is replaced only if this says that Smalti wrote all that is in it.
    std::function<bool(const std::filesystem::path& entry)> wrote;
    /// Ends the refusal to replace it, where overwriting is not the only way on.
    const char* other_way = "";
  };

  /// Throws if the path cannot or may not be written.
  OutputPath(const std::filesystem::path& path, Rules rules);

  /// Absolute, and with no links.
  const std::filesystem::path& path() const { return path_; }
  bool is_folder() const { return rules_.wrote != nullptr; }
  /// Where renaming reaches it from: the folder above it, or itself if it has to stay in place.
  std::filesystem::path staging_folder() const;

  /// Puts `staged` in its place, with the mode of what was there.
  void publish(const std::filesystem::path& staged) const;

 private:
  /// Returns whether there is something to replace, and throws if that is not allowed.
  bool check() const;
  void move_entries_in(const std::filesystem::path& staged) const;

  std::string name_;
  std::filesystem::path path_;
  Rules rules_;
};

class StagedOutput {
 public:
  /// Makes an empty file or folder with a hidden name, by default in the output's staging folder.
  explicit StagedOutput(OutputPath output, const std::filesystem::path& folder = {});
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  /// Removes what was written, unless it was committed.
  ~StagedOutput();

  const std::filesystem::path& path() const { return path_; }
  /// Unless it is a folder.
  File& file() { return *file_; }
  void commit();

 private:
  OutputPath output_;
  std::filesystem::path path_;
  std::optional<File> file_;
};

}  // namespace smalti
