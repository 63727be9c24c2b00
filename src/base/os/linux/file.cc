#include "base/os/file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/fail.h"
#include "base/keyed_random.h"

namespace smalti {
namespace {

int flags_for(File::Mode mode) {
  // Without O_NONBLOCK, opening a named pipe would wait for its other end.
  return O_CLOEXEC | O_NONBLOCK |
         (mode == File::Mode::kRead ? O_RDONLY : O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW);
}

struct stat status_of(int descriptor, std::string_view name) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", name);
  return status;
}

void expect_regular(const struct stat& status, std::string_view name) {
  if (!S_ISREG(status.st_mode)) fail<FileError>("{} is not a regular file", name);
}

FileStamp stamp_in(const struct stat& status) {
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return {status.st_size, nanoseconds(status.st_mtim),
          key_of({status.st_ino, static_cast<uint64_t>(nanoseconds(status.st_ctim))})};
}

constexpr const char* kNoteAttribute = "user.smalti";
constexpr int64_t kLongestNote = 64 << 10;

std::filesystem::path note_beside(const std::filesystem::path& path) {
  return path.parent_path() / ('.' + path.filename().native() + ".smalti");
}

}  // namespace

FileStamp stamp_of(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_with_errno("open", path.native());
  expect_regular(status, path.native());
  return stamp_in(status);
}

bool is_forbidden(const std::filesystem::path& path) {
  return access(path.c_str(), F_OK) == 0 && access(path.c_str(), R_OK) != 0 && errno == EACCES;
}

bool is_fixed_in_place(const std::filesystem::path& path) {
  struct statx status {};
  struct statx above {};
  if (statx(AT_FDCWD, path.c_str(), 0, 0, &status) != 0 ||
      statx(AT_FDCWD, path.parent_path().c_str(), 0, 0, &above) != 0) {
    return false;
  }
  // On an overlay, a file may report another device than its folder does.
  const bool is_other_device =
      status.stx_dev_major != above.stx_dev_major || status.stx_dev_minor != above.stx_dev_minor;
  return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
         (S_ISDIR(status.stx_mode) && is_other_device) ||
         access(path.parent_path().c_str(), W_OK) != 0;
}

void copy_access(const std::filesystem::path& model, const std::filesystem::path& path) {
  struct stat status {};
  if (stat(model.c_str(), &status) != 0) return;
  if (chown(path.c_str(), status.st_uid, status.st_gid) != 0 &&
      chown(path.c_str(), -1, status.st_gid) != 0) {
    status.st_mode &= ~S_IRWXG;  // those rights were meant for another group
  }
  chmod(path.c_str(), status.st_mode & 07777);  // some file systems have no modes
}

void attach_note(const std::filesystem::path& path, std::string_view note) {
  if (setxattr(path.c_str(), kNoteAttribute, note.data(), note.size(), 0) == 0) return;
  File beside(note_beside(path), File::Mode::kAppend);
  beside.truncate(0);
  beside.append(note);
}

std::string note_of(const std::filesystem::path& path) {
  std::string note(kLongestNote, '\0');
  const ssize_t size = getxattr(path.c_str(), kNoteAttribute, note.data(), note.size());
  if (size >= 0) return note.substr(0, size);
  const std::filesystem::path beside = note_beside(path);
  return access(beside.c_str(), R_OK) == 0 ? File(beside).read_start(kLongestNote) : "";
}

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

File::File(const std::filesystem::path& path, Mode mode) : File(-1, path.native()) {
  descriptor_ = open(path.c_str(), flags_for(mode), 0666);
  if (descriptor_ < 0) fail_with_errno("open", name_);
  expect_regular(status_of(descriptor_, name_), name_);
}

File File::standard_output() {
  return {fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output"};
}

File File::temporary() {
  std::string name = std::filesystem::temp_directory_path() / "smalti-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_APPEND | O_CLOEXEC);
  if (descriptor < 0) fail_with_errno("create", name);
  unlink(name.c_str());
  return {descriptor, name};
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

FileStamp File::stamp() const { return stamp_in(status_of(descriptor_, name_)); }

bool File::is_at(const std::filesystem::path& path) const {
  const struct stat own = status_of(descriptor_, name_);
  struct stat named {};
  return stat(path.c_str(), &named) == 0 && named.st_dev == own.st_dev &&
         named.st_ino == own.st_ino;
}

void File::read_at(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read", name_);
    if (count == 0) fail<FileError>("{} ends early, at byte {}", name_, offset);
    offset += count;
    out = out.subspan(static_cast<size_t>(count));
  }
}

std::string File::read_start(int64_t bytes) const {
  std::string start(static_cast<size_t>(std::min(bytes, size())), '\0');
  read_at(0, std::as_writable_bytes(std::span(start)));
  return start;
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("write", name_);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void File::truncate(int64_t size) {
  if (ftruncate(descriptor_, size) != 0) fail_with_errno("write", name_);
}

void File::sync() {
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail_with_errno("write", name_);
}

bool File::try_lock() {
  // Some network file systems have no locks. Work goes ahead there, unguarded.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  return status_of(descriptor_, name_).st_nlink > 0;
}

void rename_file(const std::filesystem::path& from, const std::filesystem::path& to, bool replace) {
  if (!replace) {
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return;
    if (errno != EINVAL && errno != ENOSYS) fail_with_errno("create", to.native());
    // The file system lacks that flag, so look first.
    if (struct stat status{}; lstat(to.c_str(), &status) == 0) {
      fail<FileError>("cannot create {}: it exists", to.native());
    }
  }
  if (rename(from.c_str(), to.c_str()) != 0) fail_with_errno("create", to.native());
}

void exchange_files(const std::filesystem::path& one, const std::filesystem::path& other) {
  if (renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0) return;
  if (errno != EINVAL && errno != ENOSYS) fail_with_errno("replace", other.native());
  const std::filesystem::path aside = one.native() + ".old";
  rename_file(other, aside, /*replace=*/false);
  rename_file(one, other, /*replace=*/false);
  rename_file(aside, one, /*replace=*/false);
}

bool matches_pattern(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace smalti
