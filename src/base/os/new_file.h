#pragma once

#include "base/os/file.h"

namespace smalti {

/// A file that is written under a hidden name, and appears under its own only once it is whole.
class NewFile {
 public:
  /// Throws if the path cannot be written, or exists and is not to be replaced.
  NewFile(std::filesystem::path path, bool replace);
  /// Removes what was written, unless it was committed.
  ~NewFile();

  File& file() { return file_; }
  void commit();

 private:
  std::filesystem::path path_;
  bool replace_;
  std::filesystem::path hidden_;
  File file_;
};

}  // namespace smalti
