#include "dataset/opening/formats.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "dataset/opening/description.h"
#include "image/codecs/decoder.h"

namespace smalti::dataset {
namespace {

constexpr auto kFormatNames = std::to_array<std::string_view>({"parquet", "webdataset", "images"});

constexpr auto kParquetEndings = std::to_array<std::string_view>({".parquet", ".parq", ".pq"});
/// Writers add the codec of a Parquet file's pages to its name.
constexpr auto kCodecEndings = std::to_array<std::string_view>(
    {".gzip", ".gz", ".snappy", ".zstd", ".zst", ".lz4", ".brotli"});

}  // namespace

std::string_view name_of(Format format) { return kFormatNames[static_cast<size_t>(format)]; }

std::optional<Format> format_named(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "tar") return Format::kTar;
  const auto found = std::ranges::find(kFormatNames, name);
  require(found != kFormatNames.end(),
          "expected the format parquet, webdataset or images, but got \"{}\"", name);
  return static_cast<Format>(found - kFormatNames.begin());
}

std::optional<Format> format_by_ending(std::string_view name) {
  const std::string last = ending_of(name);
  if (image::is_image_ending(last)) return Format::kImages;
  const std::string before = ending_of(name.substr(0, name.size() - last.size()));
  if (last == ".tar" || last == ".tgz" || (before == ".tar" && last == ".gz")) return Format::kTar;
  const bool has_codec = std::ranges::count(kCodecEndings, last) > 0;
  if (std::ranges::count(kParquetEndings, has_codec ? before : last) > 0) return Format::kParquet;
  return std::nullopt;
}

std::optional<Format> format_by_content(const DataFile& file) {
  const std::string start = file.start(12);
  if (start.starts_with("PAR1")) return Format::kParquet;
  if (image::is_image(std::as_bytes(std::span(start)))) return Format::kImages;
  return std::nullopt;
}

bool could_be_dataset(const std::filesystem::path& location) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(location, ignored)) return location.extension() != ".onnx";
  return format_by_ending(location.native()) ||
         format_by_content({.path = location, .stamp = stamp_of(location)});
}

}  // namespace smalti::dataset
