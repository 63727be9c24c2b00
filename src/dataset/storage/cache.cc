#include "dataset/storage/cache.h"

#include <atomic>
#include <chrono>
#include <cstdlib>

#include "base/fail.h"
#include "dataset/storage/checksum.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

fs::path cache_home() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && *chosen == '/') return chosen;
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache" : fs::path();
}

/// An entry's first line.
std::string seal_of(uint64_t key, std::string_view bytes) {
  return fmt::format("{:016x}\n", key_of({key, checksum_of(bytes)}));
}

/// The cache is only a help, so a failure of its disk is none of the job's.
void if_possible(FunctionRef<void()> work) {
  try {
    work();
  } catch (const FileError&) {
    return;
  } catch (const fs::filesystem_error&) {
    return;
  }
}

}  // namespace

CacheEntry::CacheEntry(std::string_view kind, const DataFile& about) : key_(about.fingerprint()) {
  if (cache_home().empty()) return;
  if_possible([&] {
    folder_ = cache_home() / "smalti" / kind;
    // Entries name what is in files that others may not read.
    if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
    file_.emplace(folder_ / fmt::format("{:016x}", key_), File::Mode::kAppend);
  });
}

std::optional<std::string> CacheEntry::read() const {
  std::string text;
  if (file_) if_possible([&] { text = file_->read_start(file_->size()); });
  const size_t start = text.find('\n') + 1;
  if (text.substr(0, start) != seal_of(key_, std::string_view(text).substr(start)))
    return std::nullopt;
  return std::move(text.erase(0, start));
}

bool CacheEntry::try_claim() { return !file_ || file_->try_lock(); }

void CacheEntry::write(std::string_view bytes) {
  static std::atomic_flag has_pruned;
  if (!file_) return;
  if_possible([&] {
    file_->truncate(0);
    file_->append(seal_of(key_, bytes));
    file_->append(bytes);
    if (has_pruned.test_and_set()) return;
    const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(30);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      if (entry.last_write_time() < oldest) fs::remove(entry);
    }
  });
}

}  // namespace smalti::dataset
