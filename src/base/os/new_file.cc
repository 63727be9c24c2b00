#include "base/os/new_file.h"

#include <random>

#include "base/fail.h"

namespace smalti {
namespace {

namespace fs = std::filesystem;

fs::path hidden_beside(const fs::path& path, bool replace) {
  std::error_code ignored;
  const fs::path folder = path.parent_path();
  if (!folder.empty() && !fs::is_directory(folder, ignored)) {
    fail<FileError>("cannot create {}: there is no folder {}", path.native(), folder.native());
  }
  if (fs::exists(fs::symlink_status(path, ignored))) {
    if (!fs::is_regular_file(path, ignored)) {
      fail<FileError>("cannot replace {}: it is not a regular file", path.native());
    }
    if (!replace) {
      fail<FileError>("{} exists; pass --overwrite (overwrite=True) to replace it", path.native());
    }
  }
  std::random_device random;
  return folder / fmt::format(".smalti-{:08x}{:08x}", random(), random());
}

}  // namespace

NewFile::NewFile(fs::path path, bool replace)
    : path_(std::move(path)),
      replace_(replace),
      hidden_(hidden_beside(path_, replace)),
      file_(hidden_, File::Mode::kAppend) {}

NewFile::~NewFile() {
  std::error_code ignored;
  if (!hidden_.empty()) fs::remove(hidden_, ignored);
}

void NewFile::commit() {
  file_.sync();
  rename_file(hidden_, path_, replace_);
  hidden_.clear();
}

}  // namespace smalti
