// The kinds of file that a dataset is made of, and how each is recognised.
#pragma once

#include <optional>
#include <string_view>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

enum class Format { kParquet, kTar, kImages };

/// As `inspect` prints it and DatasetOptions::format takes it.
std::string_view name_of(Format format);
/// Empty for no name. Throws for an unknown one.
std::optional<Format> format_named(const std::string& name);

std::optional<Format> format_by_ending(std::string_view name);
/// The file needs its stamp.
std::optional<Format> format_by_content(const DataFile& file);

inline bool has_image_extension(std::string_view name) {
  return format_by_ending(name) == Format::kImages;
}

/// Tells a dataset from a model, by its name or else its first bytes.
bool could_be_dataset(const std::filesystem::path& location);

}  // namespace smalti::dataset
