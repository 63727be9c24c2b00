#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace smalti {

/// A file's bytes, read-only and paged in on use.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  /// Stands in for a file, with a copy of `bytes`.
  explicit MappedFile(std::span<const std::byte> bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// Throws if the file was rewritten in place since it was opened, as reading would then give
  /// other bytes or a bus error.
  void check_unchanged() const;

  /// Takes the pages around `part` out of this process's memory. They can still be read.
  void release(std::string_view part) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  int64_t modified_ = 0;
  std::vector<std::byte> copy_;
  std::string_view bytes_;
};

}  // namespace smalti
