// Reading, writing and renaming files. Every failure is a FileError that names the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace smalti {

/// What tells one state of a file from another without reading it.
struct FileStamp {
  int64_t bytes = 0;
  int64_t modified_ns = 0;
  /// Of the inode and its time of change, which no program can set back. It is no part of equality,
  /// since a new link or mode changes it too.
  uint64_t version = 0;

  bool operator==(const FileStamp& other) const {
    return bytes == other.bytes && modified_ns == other.modified_ns;
  }
};

/// Follows links. Throws unless `path` is a regular file.
FileStamp stamp_of(const std::filesystem::path& path);

/// Whether this process lacks the permission to read a file that is there.
bool is_forbidden(const std::filesystem::path& path);

/// Whether renaming cannot replace what is at `path`, as something is mounted there or the folder
/// above it is read-only.
bool is_fixed_in_place(const std::filesystem::path& path);

/// Gives `path` the mode of `model` and, as far as is allowed, its owner and group.
void copy_access(const std::filesystem::path& model, const std::filesystem::path& path);

/// Attaches a short text to a file, as an extended attribute or else as a hidden file beside it.
void attach_note(const std::filesystem::path& path, std::string_view note);
/// Empty if there is none.
std::string note_of(const std::filesystem::path& path);

/// An open regular file.
class File {
 public:
  enum class Mode {
    kRead,
    /// Reads and appends. It creates a missing file, and refuses a link.
    kAppend,
  };

  explicit File(const std::filesystem::path& path, Mode mode = Mode::kRead);
  static File standard_output();
  /// One for appending that has no name, in the folder for temporary files.
  static File temporary();
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  FileStamp stamp() const;
  int64_t size() const { return stamp().bytes; }
  /// Whether `path` still names this very file.
  bool is_at(const std::filesystem::path& path) const;
  /// Fills `out`, or throws.
  void read_at(int64_t offset, std::span<std::byte> out) const;
  /// The first `bytes` of the file, or all of a shorter one.
  std::string read_start(int64_t bytes) const;

  void append(std::string_view bytes);
  void truncate(int64_t size);
  /// Returns once the bytes are on the disk.
  void sync();

  /// Takes a lock that lasts until the file is closed or the process ends. Returns false if
  /// another holds it, or if the file has been deleted since it was opened.
  bool try_lock();

 private:
  File(int descriptor, std::string name);

  int descriptor_;
  std::string name_;
};

/// Renames atomically. Unless `replace` is set, it throws if `to` exists.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to, bool replace);

/// Swaps two files or folders, atomically where the file system can.
void exchange_files(const std::filesystem::path& one, const std::filesystem::path& other);

/// Whether a file name fits a shell pattern of *, ? and [...].
bool matches_pattern(const std::string& pattern, const std::string& name);

}  // namespace smalti
