// A zip file, read in place. Its directory is read once, and then any thread can read any member.
#pragma once

#include <arrow/type_fwd.h>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

class ZipArchive {
 public:
  struct Member {
    /// With slashes, and with no "./" or slash before it. A folder's ends in one.
    std::string name;
    int64_t header;
    int64_t packed_bytes;
    int64_t bytes;
    uint32_t checksum;
    uint16_t method;
    bool is_encrypted;

    /// The checksum stands for the time, which a zip file has only roughly.
    FileStamp stamp() const { return {bytes, checksum}; }
    /// Throws if it cannot be unpacked.
    void check_readable() const;
  };

  /// Throws if the directory is damaged, or claims more than the file could hold.
  explicit ZipArchive(DataFile file);

  /// In name order.
  const std::vector<Member>& members() const { return members_; }

  // These take the archive's path, a slash and a member's name.
  std::optional<FileStamp> stamp_of(const std::string& path) const;
  /// Throws InvalidInputError if the member is damaged.
  std::shared_ptr<arrow::Buffer> read(const std::string& path, arrow::MemoryPool* pool) const;

 private:
  const Member* find(std::string_view path) const;

  DataFile file_;
  std::vector<Member> members_;
};

}  // namespace smalti::dataset
