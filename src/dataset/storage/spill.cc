#include "dataset/storage/spill.h"

#include "smalti/error.h"

namespace smalti::dataset {

std::optional<Range> Spill::add(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  try {
    // NOLINTNEXTLINE(modernize-make-unique): a File cannot move.
    if (!file_) file_.reset(new File(File::temporary()));
    const int64_t start = file_->size();
    file_->append(bytes);
    return Range{start, start + std::ssize(bytes)};
  } catch (const FileError&) {
    return std::nullopt;
  } catch (const std::filesystem::filesystem_error&) {
    return std::nullopt;
  }
}

std::string Spill::read(Range bytes) const {
  std::string text(bytes.size(), '\0');
  file_->read_at(bytes.begin, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace smalti::dataset
