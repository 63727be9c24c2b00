#include "dataset/write/staged_folder.h"

#include <arrow/util/key_value_metadata.h>
#include <parquet/metadata.h>

#include <random>

#include "base/fail.h"
#include "dataset/json.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/petastorm/petastorm.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

/// By name, the files that Smalti says it wrote in the folder.
Json own_files(const fs::path& folder) {
  try {
    const auto found = DataFile{}.find(folder / kCommonMetadata);
    const auto pairs = found ? ParquetFile(*found).metadata()->key_value_metadata() : nullptr;
    if (!pairs || !pairs->Contains(kFieldsKey)) return {};
    Json files = parse_json(pairs->Get(kRowGroupsKey).ValueOr("{}"));
    files[kCommonMetadata] = 0;
    return files;
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

StagedFolder::StagedFolder(fs::path target, bool overwrite) : overwrite_(overwrite) {
  require(!target.empty(), "expected the path of a folder to write, but it is empty");
  target = without_file_scheme(target);
  if (is_uri(target)) {
    fail<UnsupportedError>(
        "a dataset is written to a local folder, where it can appear atomically; "
        "write it here and then copy it");
  }
  std::error_code error;
  target_ = (fs::weakly_canonical(fs::absolute(target), error) / "").parent_path();
  if (error) fail<FileError>("cannot create {}: {}", target.native(), error.message());
  check_target();
  const fs::path folder =
      target_.parent_path() / fmt::format(".smalti-partial-{:08x}", std::random_device()());
  if (!fs::create_directories(folder, error)) {
    fail<FileError>("cannot create {}: {}", target.native(), error.message());
  }
  path_ = folder;
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

bool StagedFolder::check_target() const {
  std::error_code error;
  if (!fs::exists(target_, error)) return false;
  if (!fs::is_directory(target_, error)) {
    fail<FileError>("{} exists and is not a folder", target_.native());
  }
  if (fs::is_empty(target_, error)) return false;
  if (!overwrite_) {
    fail<FileError>("{} exists; pass --overwrite (overwrite=True in Python) to replace it",
                    target_.native());
  }
  const Json own = own_files(target_);
  for (const fs::directory_entry& entry : fs::directory_iterator(target_, error)) {
    if (own.contains(entry.path().filename().native()) && entry.is_regular_file(error)) continue;
    fail<FileError>("{} will not be replaced, as Smalti did not write {}", target_.native(),
                    entry.path().native());
  }
  if (error) fail<FileError>("cannot list {}: {}", target_.native(), error.message());
  return true;
}

void StagedFolder::commit() {
  // Renaming replaces an empty folder, and no other.
  check_target() ? exchange_files(path_, target_) : rename_file(path_, target_, /*replace=*/true);
}

}  // namespace smalti::dataset
