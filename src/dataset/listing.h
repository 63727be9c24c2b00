// Finding the files that a location stands for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/file.h"

namespace smalti::dataset {

struct DataFile {
  std::filesystem::path path;
  /// The length of the start of `path` that names the dataset's folder: the one that the user
  /// gave, or else the file's own.
  size_t root_length = 0;
  /// The path below the folder that the user gave; for other files, the whole path.
  std::string name;
  FileStamp stamp;

  std::filesystem::path root() const { return path.native().substr(0, root_length) + "."; }
};

/// Each list is in name order.
struct Listing {
  std::vector<DataFile> parquet;
  std::vector<DataFile> images;
  bool is_folder = false;
};

/// Takes a file, a folder or a pattern. Hidden files are left out unless they are named.
Listing list_files(const std::filesystem::path& location);

/// Tells a dataset from a model, by its name or else its first bytes.
bool could_be_dataset(const std::filesystem::path& location);

/// Keeps the files of `split`. If that is empty, it throws if they belong to several splits.
void choose_split(std::vector<DataFile>& files, const std::string& split);

}  // namespace smalti::dataset
