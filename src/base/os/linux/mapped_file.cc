#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <memory>

#include "base/fail.h"
#include "base/os/fork_safe.h"

namespace smalti {

/// An entry of a list that a signal handler walks, so it is reused and never freed.
struct MappedFile::Mapping {
  /// Null while the entry is spare.
  std::atomic<char*> begin{nullptr};
  std::atomic<size_t> size{0};
  std::atomic<bool> is_cut{false};
  struct stat status {};
  Mapping* next = nullptr;
};

namespace {

using Mapping = MappedFile::Mapping;

std::atomic<Mapping*> mappings{nullptr};
struct sigaction earlier_handler {};

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  for (Mapping* mapping = mappings; is_fault && mapping != nullptr; mapping = mapping->next) {
    char* begin = mapping->begin;
    if (begin == nullptr || info->si_addr < begin || info->si_addr >= begin + mapping->size)
      continue;
    mapping->is_cut = true;
    constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap(begin, mapping->size, PROT_READ, kZeros, -1, 0) != MAP_FAILED) return;
  }
  if ((earlier_handler.sa_flags & SA_SIGINFO) != 0) {
    return earlier_handler.sa_sigaction(signal, info, context);
  }
  sigaction(SIGBUS, &earlier_handler, nullptr);
  if (!is_fault) raise(SIGBUS);  // a fault comes again by itself
}

Mapping* watch(char* begin, const struct stat& status) {
  const BriefLock lock;
  if (mappings == nullptr) {
    struct sigaction handler {};
    handler.sa_sigaction = on_bus_error;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &handler, &earlier_handler);
  }
  Mapping* mapping = mappings;
  while (mapping != nullptr && mapping->begin != nullptr) mapping = mapping->next;
  if (mapping == nullptr) mappings = mapping = new Mapping{.next = mappings};
  mapping->status = status;
  mapping->is_cut = false;
  mapping->size = status.st_size;
  mapping->begin = begin;
  return mapping;
}

/// Whether the name still leads to the same file, with other contents.
bool is_rewritten(const std::filesystem::path& path, const struct stat& was) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_dev == was.st_dev &&
         status.st_ino == was.st_ino &&
         (status.st_size != was.st_size || status.st_mtim.tv_sec != was.st_mtim.tv_sec ||
          status.st_mtim.tv_nsec != was.st_mtim.tv_nsec);
}

}  // namespace

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) fail<FileError>("cannot open {}: {}", path.native(), error.message());
  return real;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_with_errno("open", path.native());
  const auto close_it = [](const int* open) { close(*open); };
  const std::unique_ptr<const int, decltype(close_it)> closing(&descriptor, close_it);
  path_ = std::filesystem::absolute(path);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", path.native());
  if (!S_ISREG(status.st_mode)) fail<FileError>("{} is not a regular file", path.native());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* begin = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (begin == MAP_FAILED) fail_with_errno("map", path.native());
  bytes_ = {static_cast<const char*>(begin), size};
  mapping_ = watch(static_cast<char*>(begin), status);
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) munmap(mapping_->begin.exchange(nullptr), bytes_.size());
}

void MappedFile::check_unchanged() const {
  if (mapping_ != nullptr && (mapping_->is_cut || is_rewritten(path_, mapping_->status))) {
    fail<FileError>("{} was rewritten after it was opened; load it again", path_.native());
  }
}

void MappedFile::release(std::string_view part) const {
  if (mapping_ == nullptr || part.empty()) return;
  // A fault maps its neighbours too, so release as widely.
  constexpr int64_t kFaultAround = 64 << 10;
  const int64_t offset = part.data() - bytes_.data();
  const int64_t begin = std::max<int64_t>(offset / kFaultAround - 1, 0) * kFaultAround;
  const int64_t end = std::min(offset + std::ssize(part) + kFaultAround, std::ssize(bytes_));
  madvise(const_cast<char*>(bytes_.data()) + begin, static_cast<size_t>(end - begin),
          MADV_DONTNEED);
}

}  // namespace smalti
