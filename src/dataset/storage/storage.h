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

namespace smalti::dataset {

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
  std::filesystem::path path;
  /// The length of the start of `path` that names the dataset's folder: the one that the user
  /// gave, or else the file's own.
  size_t root_length = 0;
  /// The path below the folder that the user gave; for other files, the whole path.
  std::string name;
  FileStamp stamp;
  /// Null for a local file.
  std::shared_ptr<const Remote> remote;

  std::filesystem::path root() const { return path.native().substr(0, root_length) + "."; }
  /// Another file in the same storage, if it exists.
  std::optional<DataFile> find(const std::filesystem::path& other) const;
  /// Throws if a local file is no longer as it was when it was listed.
  std::shared_ptr<arrow::io::RandomAccessFile> open() const;
};

}  // namespace smalti::dataset
