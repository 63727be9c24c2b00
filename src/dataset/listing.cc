#include "dataset/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fail.h"
#include "dataset/text.h"
#include "smalti/image.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

// Formats that cannot be decoded are listed too, so that they give failed rows and do not vanish.
constexpr std::array kImageExtensions = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png", ".webp",
                                         ".bmp",  ".gif",  ".tif",  ".tiff", ".ppm", ".pgm",
                                         ".avif", ".heic", ".heif", ".jxl"};
constexpr std::array kParquetExtensions = {".parquet", ".parq", ".pq"};
constexpr std::array kUsualSplits = {"train", "training",   "test", "testing", "val",
                                     "valid", "validation", "dev",  "eval"};

template <class List>
bool is_among(const std::string& text, const List& list) {
  return std::find(list.begin(), list.end(), lower_case(text)) != list.end();
}

bool is_pattern(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path.empty() ? "." : path, ignored);
}

/// The names in a folder that are not hidden.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end; entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) fail<FileError>("cannot list {}: {}", folder.native(), error.message());
  return names;
}

/// Whether `folder`, reached through a link, holds the link: following it would never end.
bool leads_back(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_symlink(folder, ignored)) return false;
  const fs::path target = fs::canonical(folder, ignored) / "";
  for (fs::path above = fs::absolute(folder).parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    if ((fs::canonical(above, ignored) / "").native().starts_with(target.native())) return true;
  }
  return false;
}

/// Adds the paths below `base` that fit the parts of a pattern.
void expand(const fs::path& base, std::span<const std::string> parts, std::set<std::string>& out) {
  if (parts.empty()) {
    out.insert(base);
    return;
  }
  const std::string& part = parts.front();
  if (!is_pattern(part)) {
    std::error_code ignored;
    if (fs::exists(base / part, ignored)) expand(base / part, parts.subspan(1), out);
    return;
  }
  if (!is_folder(base)) return;
  if (part == "**" && parts.size() > 1) expand(base, parts.subspan(1), out);
  for (const std::string& name : names_in(base)) {
    const fs::path path = base / name;
    if (part == "**" && is_folder(path)) {
      if (!leads_back(path)) expand(path, parts, out);
    } else if (part == "**" ? parts.size() == 1 : matches_pattern(part, name)) {
      expand(path, parts.subspan(1), out);
    }
  }
}

/// The files at any depth in `folder`.
std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> files;
  expand(folder, std::array<std::string, 1>{"**"}, files);
  return files;
}

/// Whether Spark and Arrow would take the file for bookkeeping, as they do _temporary/0.parquet.
bool is_bookkeeping(const std::string& name) {
  return name.starts_with('_') || name.find("/_") != std::string::npos;
}

DataFile by_itself(const fs::path& path) {
  return {path, path.native().size() - path.filename().native().size(), path};
}

void add_by_extension(DataFile file, Listing& listing) {
  const std::string extension = file.path.extension();
  if (is_among(extension, kParquetExtensions)) {
    if (listing.is_folder && is_bookkeeping(file.name)) return;
    file.stamp = stamp_of(file.path);
    listing.parquet.push_back(std::move(file));
  } else if (is_among(extension, kImageExtensions)) {
    try {
      file.stamp = stamp_of(file.path);
    } catch (const FileError&) {
      file.stamp = {};  // such as a broken link, which fails its own row when it is read
    }
    listing.images.push_back(std::move(file));
  }
}

void add_folder(const fs::path& folder, Listing& listing) {
  const size_t root_length = (folder / "").native().size();
  for (const std::string& path : files_in(folder)) {
    add_by_extension({path, root_length, path.substr(root_length)}, listing);
  }
}

void add_matches(const fs::path& pattern, Listing& listing) {
  std::set<std::string> matches;
  expand({}, std::vector<std::string>(pattern.begin(), pattern.end()), matches);
  std::set<std::string> files;
  for (const std::string& match : matches) {
    files.merge(is_folder(match) ? files_in(match) : std::set{match});
  }
  if (files.empty()) fail<FileError>("no file matches {}", pattern.native());
  for (const std::string& path : files) add_by_extension(by_itself(path), listing);
}

/// Enough of a file to recognise its format.
std::string start_of(const fs::path& path) { return File(path).read_start(12); }

bool is_image_file(const fs::path& path) {
  const std::string start = start_of(path);
  return image::is_image(std::as_bytes(std::span(start))) ||
         is_among(path.extension(), kImageExtensions);
}

/// A file that the user names is recognised by its content.
void add_file(const fs::path& path, Listing& listing) {
  DataFile file = by_itself(path);
  file.stamp = stamp_of(path);
  (is_image_file(path) ? listing.images : listing.parquet).push_back(std::move(file));
}

/// The split that a file belongs to, or nothing. Names other than the usual ones count if they are
/// `wanted`, or if the file is named as Hugging Face names its shards.
std::string split_of(const DataFile& file, const std::string& wanted) {
  const auto is_split = [&](const std::string& name) {
    return (!wanted.empty() && name == wanted) || is_among(name, kUsualSplits);
  };
  const fs::path name = file.name;
  if (!is_among(name.extension(), kImageExtensions)) {
    const std::string stem = name.stem();
    if (matches_pattern("?*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", stem)) {
      std::string prefix = stem.substr(0, stem.rfind("-of-") - std::size("00000"));
      if (prefix != "data" && prefix != "part" && prefix != "shard") return prefix;
    }
    if (std::string word = stem.substr(0, stem.find_first_of("-_.")); is_split(word)) return word;
  }
  std::string found;
  for (const fs::path& folder : name.parent_path()) {
    // In a whole path, the folders nearest the file are the dataset's; below a root, the first.
    if (is_split(folder) && (found.empty() || name == file.path)) found = folder;
  }
  return found;
}

}  // namespace

Listing list_files(const fs::path& location) {
  const std::string& text = location.native();
  require(!text.empty(), "expected the path of a dataset, but it is empty");
  std::error_code ignored;
  const bool exists = fs::exists(location, ignored);
  if (!exists && matches_pattern("[a-zA-Z]*://*", text)) {
    fail<UnsupportedError>("{} is a URI, but only local paths can be read; copy or mount the data",
                           text);
  }
  Listing listing{.is_folder = is_folder(location)};
  if (listing.is_folder) {
    add_folder(location, listing);
  } else if (!exists && is_pattern(text)) {
    add_matches(location, listing);
  } else {
    add_file(location, listing);
  }
  require(!listing.parquet.empty() || !listing.images.empty(),
          "{}: expected .parquet files or images (.jpg, .png, .webp), but found none", text);
  return listing;
}

bool could_be_dataset(const fs::path& location) {
  std::error_code ignored;
  if (!fs::is_regular_file(location, ignored)) return location.extension() != ".onnx";
  return is_among(location.extension(), kParquetExtensions) || is_image_file(location) ||
         start_of(location).starts_with("PAR1");
}

void choose_split(std::vector<DataFile>& files, const std::string& split) {
  std::set<std::string> splits;
  for (const DataFile& file : files) splits.insert(split_of(file, split));
  splits.erase("");
  const std::string found = splits.empty() ? "none" : fmt::to_string(fmt::join(splits, ", "));
  if (split.empty()) {
    require(splits.size() < 2,
            "the dataset holds several splits ({}); choose one with --split (split= in Python)",
            found);
    return;
  }
  require(splits.contains(split), "the dataset has no split \"{}\"; its splits are: {}", split,
          found);
  std::erase_if(files, [&](const DataFile& file) { return split_of(file, split) != split; });
}

}  // namespace smalti::dataset
