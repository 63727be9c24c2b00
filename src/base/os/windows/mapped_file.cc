#include "base/os/mapped_file.h"

#include <windows.h>

#include <memory>
#include <system_error>

#include "base/fail.h"

namespace smalti {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

[[noreturn]] void fail_with_last_error(std::string_view action, const std::filesystem::path& path) {
  const std::string reason = std::system_category().message(static_cast<int>(GetLastError()));
  fail<FileError>("cannot {} {}: {}", action, path.string(), reason);
}

/// A file or a folder, which others may still read, rename or delete.
Handle open_path(const std::filesystem::path& path, DWORD access) {
  HANDLE file = CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) fail_with_last_error("open", path);
  return {file, CloseHandle};
}

}  // namespace

struct MappedFile::Mapping {
  /// While it is open, nothing can write to the file.
  Handle file;
};

// libstdc++ knows nothing of Windows's links and junctions.
std::filesystem::path real_path(const std::filesystem::path& path) {
  constexpr DWORD kLongestPath = 32'768;
  std::wstring real(kLongestPath, L'\0');
  real.resize(GetFinalPathNameByHandleW(open_path(path, 0).get(), real.data(), kLongestPath, 0));
  if (real.empty()) fail_with_last_error("open", path);
  // It begins with \\?\, and goes on with a drive or with UNC\.
  return real.starts_with(LR"(\\?\UNC\)") ? L'\\' + real.substr(7) : real.substr(4);
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  Handle file = open_path(path, GENERIC_READ);
  path_ = std::filesystem::absolute(path);
  FILE_STANDARD_INFO about{};
  if (GetFileType(file.get()) != FILE_TYPE_DISK ||
      GetFileInformationByHandleEx(file.get(), FileStandardInfo, &about, sizeof about) == 0 ||
      about.Directory != 0) {
    fail<FileError>("{} is not a regular file", path.string());
  }
  if (about.EndOfFile.QuadPart == 0) return;
  const Handle section(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr),
                       CloseHandle);
  const void* begin = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (begin == nullptr) fail_with_last_error("map", path);
  bytes_ = {static_cast<const char*>(begin), static_cast<size_t>(about.EndOfFile.QuadPart)};
  mapping_ = new Mapping{std::move(file)};
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) UnmapViewOfFile(bytes_.data());
  delete mapping_;
}

void MappedFile::check_unchanged() const {}

void MappedFile::release(std::string_view part) const {
  // Unlocking pages that are not locked takes them out of the working set.
  if (mapping_ != nullptr) VirtualUnlock(const_cast<char*>(part.data()), part.size());
}

}  // namespace smalti
