#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace smalti {

/// For Windows, where a path's own constructor takes other bytes than ASCII for Latin-1.
inline std::filesystem::path utf8_path(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

/// Absolute, and with every link followed. Throws if there is no such file or folder.
std::filesystem::path real_path(const std::filesystem::path& path);

/// A file's bytes, read-only and paged in on use. On Linux it holds no descriptor, as a model may
/// have thousands of files, and what is cut from the file meanwhile reads as zeros, with no SIGBUS.
/// Windows keeps others from writing to the file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  /// Stands in for a file, with a copy of `bytes`.
  explicit MappedFile(std::span<const std::byte> bytes)
      : copy_(bytes.begin(), bytes.end()),
        bytes_(reinterpret_cast<const char*>(copy_.data()), copy_.size()) {}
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
