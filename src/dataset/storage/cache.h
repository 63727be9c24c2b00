// What costs much to find out of a file, kept in the user's cache folder for other processes.
// Where that cannot be written, nothing is kept.
#pragma once

#include <optional>
#include <string>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

class CacheEntry {
 public:
  /// `kind` names a folder, and has the version of what lies in it. An entry goes for one state of
  /// one file.
  CacheEntry(std::string_view kind, const DataFile& about);

  /// Empty unless it is whole.
  std::optional<std::string> read() const;
  /// Returns false while another process is making it. The claim lasts as long as this does.
  bool try_claim();
  /// It also deletes the kind's entries that are a month old.
  void write(std::string_view bytes);

 private:
  std::optional<File> file_;
  std::filesystem::path folder_;
  uint64_t key_;
};

}  // namespace smalti::dataset
