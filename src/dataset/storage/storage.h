// Where a dataset's files lie: on this machine, or behind one of Arrow's file systems.
#pragma once

#include <arrow/io/type_fwd.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace arrow::fs {
class FileSystem;
}

namespace parquet {
class FileMetaData;
}

namespace smalti::dataset {

class ZipArchive;

/// How many requests are worth having under way at once.
constexpr int kRemoteRequests = 8;

/// S3, GCS, Azure or HDFS. Its paths are URIs without credentials or options, fit for messages.
class Remote {
 public:
  struct Entry {
    std::string path;
    FileStamp stamp;
  };

  explicit Remote(std::string uri);

  /// What the URI names.
  const std::string& path() const { return path_; }
  /// Empty unless `path` is a file.
  std::optional<FileStamp> stamp_of(const std::string& path) const;
  /// A hash of what the store says of a file's contents, whose times are only to the second.
  uint64_t tag_of(const std::string& path) const;
  /// At any depth, in name order.
  std::vector<Entry> files_in(const std::string& folder) const;
  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path, int64_t size) const;

 private:
  /// A child process makes its own, as connections cannot be shared.
  std::shared_ptr<arrow::fs::FileSystem> connection() const;

  std::string uri_;
  /// Such as "s3://".
  std::string scheme_;
  std::string path_;
  mutable std::vector<std::shared_ptr<arrow::fs::FileSystem>> connections_;
  mutable int process_;
};

bool is_uri(const std::string& location);
/// The local path of a file:// URI. Other locations come back as they are.
std::string without_file_scheme(const std::string& location);

struct DataFile {
  /// Absolute, or a URI.
  std::filesystem::path path;
  /// The length of the start of `path` that names the dataset's folder: the one that the user
  /// gave, or else the file's own.
  size_t root_length = 0;
  /// The path below the folder that the user gave; for other files, the path as it was given.
  std::string name;
  FileStamp stamp;
  /// Null for a local file.
  std::shared_ptr<const Remote> remote;
  bool is_in_folder = false;
  /// Such as a broken link. It fails its own row.
  bool is_missing = false;
  /// Kept for remote tables and archives, the second for tables alone.
  uint64_t tag = 0;
  std::shared_ptr<parquet::FileMetaData> footer;
  /// The length of the working folder that was put before a relative path.
  size_t base_length = 0;
  /// Set for a member of a zip file, whose path goes on below that file's as if it were a folder.
  std::shared_ptr<const ZipArchive> zip;

  /// Whether the system knows its path.
  bool is_local() const { return !remote && !zip; }
  /// Of its name and of all that its stamp and tag say.
  uint64_t fingerprint() const;
  std::string_view as_given() const { return std::string_view(path.native()).substr(base_length); }

  std::string_view below_root() const {
    return std::string_view(path.native()).substr(root_length);
  }
  std::filesystem::path root() const { return path.native().substr(0, root_length) + "."; }
  /// Another file in the same storage, if it exists.
  std::optional<DataFile> find(const std::filesystem::path& other) const;
  /// Each read of a local file fails unless the file is still as it was listed.
  std::shared_ptr<arrow::io::RandomAccessFile> open() const;
  /// Throws unless it is as it was listed. A remote file needs its tag.
  void check_unchanged() const;
  /// The first bytes, or all of a shorter file.
  std::string start(int64_t bytes) const;
};

}  // namespace smalti::dataset
