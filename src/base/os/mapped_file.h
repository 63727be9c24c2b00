#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace smalti {

/// A file's bytes, read-only and paged in on use. It holds no descriptor, as a model may have
/// thousands of files. What is cut from the file meanwhile reads as zeros, and raises no SIGBUS.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  /// Stands in for a file, with a copy of `bytes`.
  explicit MappedFile(std::span<const std::byte> bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// Absolute, or empty for a copy.
  const std::filesystem::path& path() const { return path_; }

  /// Throws if the file was rewritten in place since it was opened. Only a call after the reading
  /// shows that the bytes were the right ones.
  void check_unchanged() const;

  /// Takes the pages around `part` out of this process's memory. They can still be read.
  void release(std::string_view part) const;

  struct Mapping;

 private:
  std::filesystem::path path_;
  /// Null for a copy, and for an empty file.
  Mapping* mapping_ = nullptr;
  std::vector<std::byte> copy_;
  std::string_view bytes_;
};

}  // namespace smalti
