#include "dataset/blobs/file_blobs.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include <algorithm>

#include "base/fail.h"
#include "base/keyed_random.h"
#include "base/limits.h"
#include "base/os/fork_safe.h"
#include "base/text.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/zip_archive.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

Blob refused(const std::string& name) {
  return {.error = fmt::format("the image has no bytes, and \"{}\" is not inside the dataset's "
                               "folder; the option image_root names another",
                               name)};
}

Blob read_member(const DataFile& file, arrow::MemoryPool* pool) {
  Blob blob = {.is_alone = true};
  try {
    blob.error = fault_in_data([&] {
      const auto buffer = file.zip->read(file.path, pool);
      blob.bytes = buffer->span_as<std::byte>();
      blob.owner = buffer;
    });
  } catch (...) {
    rethrow_as_error(file.path.native());
  }
  return blob;
}

Blob read_file(const DataFile& file, arrow::MemoryPool* pool) {
  if (file.is_missing) return {.error = fmt::format("{}\"{}\"", kNoSuchFile, file.name)};
  const std::string fault =
      fault_in_data([&] { check_limit(Limit::kTensorBytes, file.stamp.bytes, "the file"); });
  if (!fault.empty()) return {.error = fault};
  if (file.zip) return read_member(file, pool);
  const auto [blob, out] = new_blob(file.stamp.bytes, pool);
  if (file.remote) {
    const auto got = file.open()->ReadAt(0, file.stamp.bytes, out);
    if (got.ValueOr(-1) == file.stamp.bytes) return blob;
    fail<FileError>("cannot read {}: {}", file.path.native(),
                    got.ok() ? "it has become shorter" : got.status().message());
  }
  try {
    const File opened(file.path);
    if (opened.stamp() == file.stamp) opened.read_at(0, {out, blob.bytes.size()});
    if (opened.stamp() == file.stamp) return blob;
  } catch (const FileError& error) {
    if (!is_forbidden(file.path)) throw;
    return {.error = error.what()};
  }
  fail<FileError>("{} {}", file.path.native(), kChanged);
}

}  // namespace

Blob file_blob(const DataFile& file, arrow::MemoryPool* pool) {
  return {.stamp = file.fingerprint(),
          .load = [&file, pool] { return read_file(file, pool); },
          .deferred_bytes = file.stamp.bytes};
}

Blob part_blob(const DataFile& file, Range bytes, arrow::MemoryPool* pool) {
  const auto load = [&file, bytes, pool] {
    try {
      const auto [blob, out] = new_blob(bytes.size(), pool);
      require(value_of(file.open()->ReadAt(bytes.begin, bytes.size(), out)) == bytes.size(),
              "the file ends before byte {}", bytes.end);
      return blob;
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  };
  return {.stamp = key_of({file.fingerprint(), static_cast<uint64_t>(bytes.begin)}),
          .load = load,
          .deferred_bytes = bytes.size()};
}

Blob NamedFiles::blob(const DataFile& table, const std::string& name, arrow::MemoryPool* pool) {
  if (name.find('\0') != std::string::npos) return refused(name);
  return {.load = [this, &table, name, pool] {
    return !table.is_local() && image_root_.empty() ? find_in_store(table, name, pool)
                                                    : find_local(table, name, pool);
  }};
}

Blob NamedFiles::find_in_store(const DataFile& table, const std::string& name,
                               arrow::MemoryPool* pool) {
  const std::string root = table.path.native().substr(0, table.root_length);
  const size_t scheme = table.remote ? root.find("://") + 3 : 0;
  bool inside = false;
  for (const std::string& base : {table.path.parent_path().native() + '/', root}) {
    const std::string joined = is_uri(name) ? name : base + name;
    if (!joined.starts_with(root)) continue;
    const std::string path =
        root.substr(0, scheme) + fs::path(joined.substr(scheme)).lexically_normal().native();
    if (!path.starts_with(root)) continue;
    inside = true;
    if (const auto file = table.find(path)) return found(*file, pool);
  }
  return inside ? absent(name) : refused(name);
}

fs::path NamedFiles::locate(const DataFile& table, const std::string& name) const {
  const std::string local = name.starts_with("file:///") ? without_file_scheme(name) : name;
  std::vector<fs::path> folders;
  if (!image_root_.empty()) folders.push_back(image_root_);
  if (table.is_local() || folders.empty())
    folders.insert(folders.end(), {table.path.parent_path(), table.root()});
  std::error_code ignored;
  // As it may be typed, or written on Windows.
  std::string plain(trimmed(local));
  std::ranges::replace(plain, '\\', '/');
  for (const std::string& form : {local, plain}) {
    for (const fs::path& folder : folders) {
      if (fs::exists(folder / form, ignored)) return folder / form;
    }
  }
  return folders.back() / local;
}

Blob NamedFiles::find_local(const DataFile& table, const std::string& name,
                            arrow::MemoryPool* pool) {
  if (is_uri(name) && !name.starts_with("file:///")) {
    return {.error = fmt::format("the image has no bytes, and \"{}\" is no local path", name)};
  }
  std::error_code error;
  const fs::path path = fs::weakly_canonical(locate(table, name), error);
  if (error == std::errc::io_error) fail<FileError>("cannot open {}: {}", name, error.message());
  const bool is_resolved = !error;
  for (const fs::path& folder : {image_root_, table.is_local() ? table.root() : fs::path()}) {
    if (folder.empty()) continue;
    const fs::path root = fs::canonical(folder, error) / "";
    if (error) fail<FileError>("cannot open the folder {}: {}", folder.native(), error.message());
    if (!is_resolved || !path.native().starts_with(root.native())) continue;
    const std::optional<DataFile> file = DataFile().find(path);
    return file ? found(*file, pool) : absent(name);
  }
  return refused(name);
}

Blob NamedFiles::found(const DataFile& file, arrow::MemoryPool* pool) {
  Blob blob = file_blob(file, pool);
  blob.load = [file, pool] {
    return read_file(file, pool);
  };  // with a copy that outlives this call
  const BriefLock lock;
  witness_ = file;
  return blob;
}

Blob NamedFiles::absent(const std::string& name) const {
  check_present();
  return {.error = fmt::format("{}\"{}\"", kNoSuchFile, name)};
}

std::string NamedFiles::witness() const {
  const BriefLock lock;
  return witness_.path;
}

void NamedFiles::check_present() const {
  const DataFile last = [&] {
    const BriefLock lock;
    return witness_;
  }();
  if (!last.path.empty() && !last.find(last.path)) {
    fail<FileError>("{} has gone since it was read, and other images may have too",
                    last.path.native());
  }
}

}  // namespace smalti::dataset
