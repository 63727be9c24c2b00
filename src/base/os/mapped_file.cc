#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace smalti {
namespace {

int64_t modified_ns(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_with_errno("open", path.native());
  try {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) fail_with_errno("read", path.native());
    if (!S_ISREG(status.st_mode)) fail<FileError>("{} is not a regular file", path.native());
    modified_ = modified_ns(status);
    const auto size = static_cast<size_t>(status.st_size);
    if (size == 0) return;
    void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (mapping == MAP_FAILED) fail_with_errno("map", path.native());
    bytes_ = {static_cast<const char*>(mapping), size};
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

MappedFile::MappedFile(std::span<const std::byte> bytes)
    : copy_(bytes.begin(), bytes.end()),
      bytes_(reinterpret_cast<const char*>(copy_.data()), copy_.size()) {}

MappedFile::~MappedFile() {
  if (descriptor_ < 0) return;
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

void MappedFile::check_unchanged() const {
  if (descriptor_ < 0) return;
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_with_errno("read", path_.native());
  if (static_cast<size_t>(status.st_size) != bytes_.size() || modified_ns(status) != modified_) {
    fail<FileError>("{} was rewritten after it was opened; load it again", path_.native());
  }
}

void MappedFile::release(std::string_view part) const {
  if (descriptor_ < 0 || part.empty()) return;
  // A fault maps its neighbours too, so release as widely.
  constexpr int64_t kFaultAround = 64 << 10;
  const int64_t offset = part.data() - bytes_.data();
  const int64_t begin = std::max<int64_t>(offset / kFaultAround - 1, 0) * kFaultAround;
  const int64_t end = std::min(offset + std::ssize(part) + kFaultAround, std::ssize(bytes_));
  madvise(const_cast<char*>(bytes_.data()) + begin, static_cast<size_t>(end - begin),
          MADV_DONTNEED);
}

}  // namespace smalti
