// Files and their parts as deferred blobs. A fault of a whole file is the blob's error. A failure
// of the storage, which says nothing of the row, is thrown.
#pragma once

#include "base/arithmetic.h"
#include "dataset/blobs/blob.h"
#include "dataset/storage/storage.h"

namespace smalti::dataset {

/// Begins the error of a row that names a file which is not there.
constexpr std::string_view kNoSuchFile = "there is no file ";

// For a file that was listed, and outlives the blob. Loading throws if it has changed or gone
// since.
Blob file_blob(const DataFile& file, arrow::MemoryPool* pool);
Blob part_blob(const DataFile& file, Range bytes, arrow::MemoryPool* pool);

/// The files that a table's rows name. They are relative to `image_root`, to their table or to the
/// dataset's folder, and must lie inside the first or the last of those.
class NamedFiles {
 public:
  explicit NamedFiles(std::filesystem::path image_root = {}) : image_root_(std::move(image_root)) {}

  const std::filesystem::path& image_root() const { return image_root_; }
  /// The table must outlive the blob.
  Blob blob(const DataFile& table, const std::string& name, arrow::MemoryPool* pool);
  /// Where a name leads, whether or not it may be read there.
  std::filesystem::path locate(const DataFile& table, const std::string& name) const;

  /// The file that was found last, if any was.
  std::string witness() const;
  /// Throws if that is gone, as then the missing files are no fault of their rows.
  void check_present() const;

 private:
  Blob find_in_store(const DataFile& table, const std::string& name, arrow::MemoryPool* pool);
  Blob find_local(const DataFile& table, const std::string& name, arrow::MemoryPool* pool);
  Blob found(const DataFile& file, arrow::MemoryPool* pool);
  Blob absent(const std::string& name) const;

  std::filesystem::path image_root_;
  /// Under BriefLock.
  DataFile witness_;
};

}  // namespace smalti::dataset
