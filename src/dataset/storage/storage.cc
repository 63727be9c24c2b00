#include "dataset/storage/storage.h"

#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/memory.h>
#include <arrow/util/config.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/os/fork_safe.h"
#include "base/os/process.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/checksum.h"
#include "dataset/storage/zip_archive.h"

namespace smalti::dataset {
namespace {

using arrow::fs::FileInfo;

constexpr std::string_view kSeparator = "://";

/// Arrow may keep each cloud's file system in a library of its own.
std::string_view library_for(std::string_view scheme) {
  if (scheme == "s3") return "s3";
  if (scheme == "gs" || scheme == "gcs") return "gcs";
  if (scheme == "abfs" || scheme == "abfss") return "azure";
  if (scheme == "hdfs" || scheme == "viewfs") return {};
  fail<UnsupportedError>("expected a path or a URI of file, s3, gs, abfs or hdfs, but got {}://",
                         scheme);
}

std::shared_ptr<arrow::fs::FileSystem> connect(const std::string& uri, std::string* path) {
  const std::string scheme = uri.substr(0, uri.find(kSeparator));
  if (const std::string_view library = library_for(scheme); !library.empty()) {
    // If there is no such library, it is built in, or else Arrow says below that it is missing.
    const std::string name = fmt::format(SMALTI_ARROW_NAME "_{}.so.{}", library, ARROW_SO_VERSION);
    std::ignore = arrow::fs::LoadFileSystemFactories(name.c_str());
  }
  auto connection = arrow::fs::FileSystemFromUri(uri, path);
  [[maybe_unused]] static const int finalizer = std::atexit(arrow::fs::EnsureFinalized);
  if (connection.ok()) return *std::move(connection);
  // Arrow quotes the URI, which may hold a secret.
  std::string reason = connection.status().message();
  if (const size_t quoted = reason.find(uri); quoted != std::string::npos) reason.resize(quoted);
  fail<FileError>("cannot open the {} URI: {}", scheme, reason);
}

template <class T>
T answer(arrow::Result<T> result, std::string_view path) {
  if (!result.ok()) fail<FileError>("cannot open {}: {}", path, result.status().message());
  return std::move(result).ValueUnsafe();
}

FileStamp stamp_from(const FileInfo& info) {
  return {info.size(), info.mtime().time_since_epoch().count()};
}

/// Looks at the file after each read, so that none can give bytes of a later version.
class PinnedFile final : public arrow::io::RandomAccessFile {
 public:
  explicit PinnedFile(const DataFile& listed) : file_(listed.path), stamp_(listed.stamp) {
    if (file_.stamp() != stamp_) fail<FileError>("it {}", kChanged);
  }

  arrow::Result<int64_t> ReadAt(int64_t at, int64_t count, void* out) override {
    return ReadAt(at, count, /*may_be_short=*/true, out);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t at, int64_t count) override {
    return ReadAt(at, count, /*may_be_short=*/true);
  }
  arrow::Result<int64_t> ReadAt(int64_t at, int64_t count, bool may_be_short, void* out) override {
    if (at < 0 || count < 0 || (!may_be_short && left(at, count) < count)) {
      return arrow::Status::Invalid("the file has no ", count, " bytes at ", at);
    }
    count = left(at, count);
    try {
      if (file_.stamp() == stamp_)
        file_.read_at(at, {static_cast<std::byte*>(out), static_cast<size_t>(count)});
      if (file_.stamp() == stamp_) return count;
    } catch (const FileError& error) {
      return arrow::Status::IOError(error.what());
    }
    return arrow::Status::IOError("it ", kChanged);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t at, int64_t count,
                                                       bool may_be_short) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr buffer,
                          arrow::AllocateBuffer(left(at, count), arrow::system_memory_pool()));
    ARROW_RETURN_NOT_OK(ReadAt(at, count, may_be_short, buffer->mutable_data()));
    return buffer;
  }

  arrow::Result<int64_t> GetSize() override { return stamp_.bytes; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  // Every reader says where it reads.
  arrow::Status Seek(int64_t /*at*/) override { return no_position(); }
  arrow::Result<int64_t> Tell() const override { return no_position(); }
  arrow::Result<int64_t> Read(int64_t /*count*/, void* /*out*/) override { return no_position(); }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t /*count*/) override {
    return no_position();
  }

 private:
  static arrow::Status no_position() {
    return arrow::Status::NotImplemented("a position in a file");
  }
  int64_t left(int64_t at, int64_t count) const {
    return std::max<int64_t>(std::min(count, stamp_.bytes - std::max<int64_t>(at, 0)), 0);
  }

  File file_;
  FileStamp stamp_;
};

/// Hadoop has its own names for S3.
std::string in_arrows_scheme(std::string uri) {
  if (uri.starts_with("s3a://") || uri.starts_with("s3n://")) uri.erase(2, 1);
  return uri;
}

}  // namespace

Remote::Remote(std::string uri)
    : uri_(in_arrows_scheme(std::move(uri))),
      scheme_(uri_.substr(0, uri_.find(kSeparator) + kSeparator.size())),
      process_(process_id()) {
  connections_.push_back(connect(uri_, &path_));
  while (path_.ends_with('/')) path_.pop_back();
  path_.insert(0, scheme_);
}

std::shared_ptr<arrow::fs::FileSystem> Remote::connection() const {
  if (const BriefLock lock; process_ == process_id()) return connections_.back();
  const auto fresh = connect(uri_, nullptr);
  const BriefLock lock;
  process_ = process_id();
  return connections_.emplace_back(fresh);  // closing the parent's would disturb the parent
}

std::optional<FileStamp> Remote::stamp_of(const std::string& path) const {
  const FileInfo info = answer(connection()->GetFileInfo(path.substr(scheme_.size())), path);
  return info.IsFile() ? std::optional(stamp_from(info)) : std::nullopt;
}

uint64_t Remote::tag_of(const std::string& path) const {
  const auto file = answer(connection()->OpenInputFile(path.substr(scheme_.size())), path);
  const auto facts = answer(file->ReadMetadata(), path);
  std::string tag = std::to_string(answer(file->GetSize(), path));
  for (const char* key : {"ETag", "etag", "Last-Modified"}) {
    if (facts) tag += facts->Get(key).ValueOr("");
  }
  return std::hash<std::string>()(tag) | 1;
}

std::vector<Remote::Entry> Remote::files_in(const std::string& folder) const {
  arrow::fs::FileSelector selector;
  selector.base_dir = folder.substr(std::min(scheme_.size(), folder.size()));
  selector.recursive = true;
  std::vector<Entry> entries;
  for (const FileInfo& info : answer(connection()->GetFileInfo(selector), folder)) {
    if (info.IsFile()) entries.push_back({scheme_ + info.path(), stamp_from(info)});
  }
  std::ranges::sort(entries, {}, &Entry::path);
  return entries;
}

std::shared_ptr<arrow::io::RandomAccessFile> Remote::open(const std::string& path,
                                                          int64_t size) const {
  // Knowing the size spares a request.
  FileInfo info(path.substr(scheme_.size()), arrow::fs::FileType::File);
  info.set_size(size);
  return answer(connection()->OpenInputFile(info), path);
}

bool is_uri(const std::string& location) {
  const size_t end = location.find(kSeparator);
  return end != std::string::npos && end > 0 && location.find('/') > end;
}

std::string without_file_scheme(const std::string& location) {
  for (const std::string_view scheme : {"file:///", "file://localhost/"}) {
    if (!location.starts_with(scheme)) continue;
    // People paste paths after the scheme without escaping them.
    const std::string path = location.substr(scheme.size() - 1);
    std::error_code ignored;
    return std::filesystem::exists(path, ignored) ? path : arrow::util::UriUnescape(path);
  }
  require(!location.starts_with("file://"), "expected file:// before an absolute path, but got {}",
          location);
  return location;
}

std::optional<DataFile> DataFile::find(const std::filesystem::path& other) const {
  std::optional<FileStamp> found;
  if (zip) {
    found = zip->stamp_of(other);
  } else if (remote) {
    found = remote->stamp_of(other);
  } else if (std::error_code ignored; std::filesystem::is_regular_file(other, ignored)) {
    found = stamp_of(other);
  }
  if (!found) return std::nullopt;
  return DataFile{.path = other, .name = other, .stamp = *found, .remote = remote, .zip = zip};
}

uint64_t DataFile::fingerprint() const {
  return key_of({checksum_of(remote ? path.native() : below_root()),
                 static_cast<uint64_t>(stamp.bytes), static_cast<uint64_t>(stamp.modified_ns),
                 stamp.version, tag});
}

std::shared_ptr<arrow::io::RandomAccessFile> DataFile::open() const {
  if (zip)
    return std::make_shared<arrow::io::BufferReader>(zip->read(path, arrow::system_memory_pool()));
  if (remote) return remote->open(path, stamp.bytes);
  return std::make_shared<PinnedFile>(*this);
}

void DataFile::check_unchanged() const {
  if (remote ? remote->tag_of(path) != tag : stamp_of(path) != stamp) {
    fail<FileError>("{} {}", path.native(), kChanged);
  }
}

std::string DataFile::start(int64_t bytes) const {
  std::string text(std::min(stamp.bytes, bytes), '\0');
  if (!text.empty()) text.resize(value_of(open()->ReadAt(0, std::ssize(text), text.data())));
  return text;
}

}  // namespace smalti::dataset
