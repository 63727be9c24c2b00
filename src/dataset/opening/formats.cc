#include "dataset/opening/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "dataset/source.h"
#include "dataset/sources/mil_files.h"
#include "image/codecs/decoder.h"

namespace smalti::dataset {
namespace {

/// In the order of Format.
constexpr std::array<FileKind, kFormatCount> kKinds = {{
    {{"parquet"}, "Parquet", {".parquet", ".parq", ".pq"}, "PAR1", 0, open_parquet},
    {{"webdataset", "tar"}, "tar archives", {".tar", ".tgz"}, "ustar", 257, open_tars},
    {{"images"}, "images"},
    {{"zip"}, "zip files", {".zip", ".cbz"}, "PK\3\4"},
    {{"arrow"}, "Arrow files", {".arrow", ".arrows", ".feather"}, "ARROW1", 0, open_arrow_files},
    {{"mil"}, "MosaicMagnifique's libraries", {".mil"}, kMilMagic, 0, open_mil_files},
    {{"csv", "tsv", "jsonl"},
     "tables of paths",
     {".csv", ".tsv", ".jsonl", ".ndjson", ".txt"},
     "",
     0,
     open_text_tables},
}};

std::optional<Format> first_format(const auto& fits) {
  const auto found = std::ranges::find_if(kKinds, fits);
  return found == kKinds.end() ? std::nullopt
                               : std::optional(static_cast<Format>(found - kKinds.begin()));
}

/// Writers add the codec of a Parquet file's pages to its name.
constexpr auto kCodecEndings = std::to_array<std::string_view>(
    {".gzip", ".gz", ".snappy", ".zstd", ".zst", ".lz4", ".brotli"});

}  // namespace

const FileKind& kind_of(Format format) { return kKinds[static_cast<size_t>(format)]; }

std::string known_kinds() {
  return "images, Parquet, tar, zip or Arrow files, or paths in .csv, .tsv, .jsonl or .txt";
}

std::optional<Format> format_named(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (const auto found = first_format(
          [&](const FileKind& kind) { return std::ranges::count(kind.names, name) > 0; }))
    return found;
  std::array<std::string_view, kFormatCount> names;
  std::ranges::transform(kKinds, names.begin(), [](const FileKind& kind) { return kind.names[0]; });
  fail("expected one of the formats {}, but got \"{}\"", fmt::join(names, ", "), name);
}

std::optional<Format> format_by_ending(std::string_view name) {
  std::string ending = ending_of(name);
  if (image::is_image_ending(ending)) return Format::kImages;
  const bool is_gzipped = ending == ".gz";
  const bool has_codec = std::ranges::count(kCodecEndings, ending) > 0;
  if (has_codec) ending = ending_of(name.substr(0, name.size() - ending.size()));
  if (ending.empty()) return std::nullopt;
  const auto format = first_format(
      [&](const FileKind& kind) { return std::ranges::count(kind.endings, ending) > 0; });
  return !has_codec || format == Format::kParquet || (is_gzipped && ending == ".tar")
             ? format
             : std::nullopt;
}

std::optional<Format> format_by_content(const DataFile& file) {
  const std::string start = file.start(512);
  if (image::is_image(std::as_bytes(std::span(start)))) return Format::kImages;
  return first_format([&](const FileKind& kind) {
    return !kind.magic.empty() && start.size() > kind.magic_at &&
           std::string_view(start).substr(kind.magic_at).starts_with(kind.magic);
  });
}

bool could_be_dataset(const std::filesystem::path& location) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(location, ignored)) return location.extension() != ".onnx";
  // PyTorch's and Keras's models are zip files.
  return format_by_ending(location.native()) ||
         format_by_content({.path = location, .stamp = stamp_of(location)})
                 .value_or(Format::kZip) != Format::kZip;
}

}  // namespace smalti::dataset
