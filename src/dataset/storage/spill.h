#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/arithmetic.h"
#include "base/os/file.h"

namespace smalti::dataset {

/// Holds what is too large for memory in one temporary file, which is made on first use. Any thread
/// may use it.
class Spill {
 public:
  /// Returns where the bytes lie, or nothing if there is no room for them.
  std::optional<Range> add(std::string_view bytes);
  std::string read(Range bytes) const;

 private:
  std::mutex mutex_;
  std::unique_ptr<File> file_;
};

}  // namespace smalti::dataset
