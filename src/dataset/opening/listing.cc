#include "dataset/opening/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fail.h"
#include "dataset/storage/input.h"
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

bool has_tar_extension(const fs::path& path) {
  const std::string name = lower_case(path.filename());
  return name.ends_with(".tar") || name.ends_with(".tar.gz") || name.ends_with(".tgz");
}

bool is_split(const std::string& name, const std::string& wanted) {
  return (!wanted.empty() && name == wanted) || is_among(name, kUsualSplits);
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

/// A remote file has its stamp already.
void add_by_extension(DataFile file, Listing& listing) {
  const bool is_table = is_among(file.path.extension(), kParquetExtensions);
  if (is_table || has_tar_extension(file.path)) {
    if (listing.is_folder && is_bookkeeping(file.name)) return;
    if (!file.remote) file.stamp = stamp_of(file.path);
    (is_table ? listing.parquet : listing.tars).push_back(std::move(file));
  } else if (has_image_extension(file.path)) {
    try {
      if (!file.remote) file.stamp = stamp_of(file.path);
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
std::string start_of(const DataFile& file) {
  std::string start(std::min<int64_t>(file.stamp.bytes, 12), '\0');
  Input(file.open(), 0).read(0, std::ssize(start), start.data());
  return start;
}

bool is_image_file(const DataFile& file) {
  if (has_image_extension(file.path)) return true;
  const std::string start = start_of(file);
  return image::is_image(std::as_bytes(std::span(start)));
}

/// A file that the user names is recognised by its content.
void add_file(const fs::path& path, FileStamp stamp, std::shared_ptr<const Remote> remote,
              Listing& listing) {
  DataFile file = by_itself(path);
  file.stamp = stamp;
  file.remote = std::move(remote);
  if (has_tar_extension(path)) return listing.tars.push_back(std::move(file));
  const bool is_table = is_among(path.extension(), kParquetExtensions) && file.remote;
  (!is_table && is_image_file(file) ? listing.images : listing.parquet).push_back(std::move(file));
}

/// Whether the pattern fits the path, or a folder above it.
bool fits(std::span<const std::string> pattern, std::span<const std::string> path) {
  if (pattern.empty() || path.empty()) return pattern.empty();
  if (pattern.front() == "**")
    return fits(pattern.subspan(1), path) || fits(pattern, path.subspan(1));
  return matches_pattern(pattern.front(), path.front()) &&
         fits(pattern.subspan(1), path.subspan(1));
}

std::vector<std::string> parts_of(const fs::path& path) { return {path.begin(), path.end()}; }

/// One listing of all that lies below a pattern's fixed start is quicker than a walk.
void add_remote(const std::shared_ptr<const Remote>& remote, Listing& listing) {
  const std::string& path = remote->path();
  listing.is_folder = !is_pattern(path);
  if (const auto stamp = listing.is_folder ? remote->stamp_of(path) : std::nullopt) {
    listing.is_folder = false;
    return add_file(path, *stamp, remote, listing);
  }
  const std::string folder =
      listing.is_folder ? path : path.substr(0, path.rfind('/', path.find_first_of("*?[")));
  const auto pattern = parts_of(listing.is_folder ? "" : path.substr(folder.size() + 1));
  for (const auto& [found, stamp] : remote->files_in(folder)) {
    const std::string name = found.substr(folder.size() + 1);
    if (name.starts_with('.') || name.find("/.") != std::string::npos) continue;
    if (!fits(pattern, parts_of(name))) continue;
    DataFile file = listing.is_folder ? DataFile{found, folder.size() + 1, name} : by_itself(found);
    file.stamp = stamp;
    file.remote = remote;
    add_by_extension(std::move(file), listing);
  }
}

/// The split that a file belongs to, or nothing. Names other than the usual ones count if they are
/// `wanted`, or if the file is named as Hugging Face names its shards.
std::string split_of(const DataFile& file, const std::string& wanted) {
  const fs::path name = file.name;
  if (!is_among(name.extension(), kImageExtensions)) {
    const std::string stem = name.stem();
    if (matches_pattern("?*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9]*", stem)) {
      std::string prefix = stem.substr(0, stem.rfind("-of-") - std::size("00000"));
      if (prefix != "data" && prefix != "part" && prefix != "shard") return prefix;
    }
    if (std::string word = stem.substr(0, stem.find_first_of("-_.")); is_split(word, wanted))
      return word;
  }
  std::string found;
  for (const fs::path& folder : name.parent_path()) {
    // In a whole path, the folders nearest the file are the dataset's; below a root, the first.
    if (is_split(folder, wanted) && (found.empty() || name == file.path)) found = folder;
  }
  return found;
}

}  // namespace

Listing list_files(const fs::path& location) {
  std::string text = without_file_scheme(location);
  require(!text.empty(), "expected the path of a dataset, but it is empty");
  std::error_code ignored;
  const bool exists = fs::exists(text, ignored);
  Listing listing{.is_folder = is_folder(text)};
  if (listing.is_folder) {
    add_folder(text, listing);
  } else if (!exists && is_uri(text)) {
    const auto remote = std::make_shared<Remote>(text);
    text = remote->path();
    add_remote(remote, listing);
  } else if (!exists && is_pattern(text)) {
    add_matches(text, listing);
  } else {
    add_file(text, stamp_of(text), nullptr, listing);
  }
  require(!listing.parquet.empty() || !listing.tars.empty() || !listing.images.empty(),
          "{}: expected .parquet files, .tar files or images (.jpg, .png, .webp), but found none",
          text);
  return listing;
}

bool could_be_dataset(const fs::path& location) {
  std::error_code ignored;
  if (!fs::is_regular_file(location, ignored)) return location.extension() != ".onnx";
  const DataFile file{.path = location, .stamp = stamp_of(location)};
  return is_among(location.extension(), kParquetExtensions) || has_tar_extension(location) ||
         is_image_file(file) || start_of(file).starts_with("PAR1");
}

bool has_image_extension(const fs::path& name) {
  return is_among(name.extension(), kImageExtensions);
}

std::string common_split(const std::vector<DataFile>& files) {
  const std::string first = split_of(files.front(), {});
  const auto shares_it = [&](const DataFile& file) { return split_of(file, {}) == first; };
  return std::ranges::all_of(files, shares_it) ? first : "";
}

std::string class_of(const DataFile& image, const std::string& split) {
  const std::vector<std::string> folders = parts_of(fs::path(image.name).parent_path());
  auto found = folders.begin();
  if (!split.empty()) {
    found = std::ranges::find_if(folders, [&](const auto& name) { return is_split(name, split); });
    if (found != folders.end()) ++found;
  }
  return found == folders.end() ? "" : *found;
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
