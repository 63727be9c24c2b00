// The kinds of file that a dataset is made of, and how each is recognised.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "dataset/storage/storage.h"

namespace smalti::dataset {

struct Contents;
class Source;

/// A folder's files of those after kImages count only if it has none of the others.
enum class Format { kParquet, kTar, kImages, kZip, kArrow, kMil, kText };

struct FileKind {
  /// As DatasetOptions::format takes it. The first is the usual one.
  std::array<std::string_view, 3> names;
  /// For its files, in a message.
  std::string_view plural;
  std::array<std::string_view, 5> endings;
  /// What such a file has, and where.
  std::string_view magic;
  size_t magic_at = 0;
  /// Null where the files are rows, or hold files that are.
  std::shared_ptr<Source> (*open)(const std::shared_ptr<Contents>&) = nullptr;
};

constexpr size_t kFormatCount = static_cast<size_t>(Format::kText) + 1;
const FileKind& kind_of(Format format);
/// All of them, for a message.
std::string known_kinds();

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
