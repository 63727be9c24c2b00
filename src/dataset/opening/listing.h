// Finding the files that a location stands for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

/// Each list is in name order.
struct Listing {
  std::vector<DataFile> parquet;
  std::vector<DataFile> tars;
  std::vector<DataFile> images;
  bool is_folder = false;
};

/// Takes a file, a folder or a pattern, as a path or a URI. Hidden files are left out unless they
/// are named.
Listing list_files(const std::filesystem::path& location);

/// Tells a dataset from a model, by its name or else its first bytes.
bool could_be_dataset(const std::filesystem::path& location);

/// Keeps the files of `split`. If that is empty, it throws if they belong to several splits.
void choose_split(std::vector<DataFile>& files, const std::string& split);

/// The split that all of the files belong to, if there is one.
std::string common_split(const std::vector<DataFile>& files);

/// The folder that stands for an image's class: the first below the root or, if a split is being
/// read, the first below that of its own split. It is empty if there is none.
std::string class_of(const DataFile& image, const std::string& split);

bool has_image_extension(const std::filesystem::path& name);

}  // namespace smalti::dataset
