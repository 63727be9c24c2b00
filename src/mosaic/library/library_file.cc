#include "mosaic/library/library_file.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include <charconv>
#include <map>

#include "base/fail.h"
#include "base/os/staged_output.h"
#include "dataset/opening/survey.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"
#include "dataset/write/table_writer.h"
#include "image/codecs/encoder.h"

namespace smalti::mosaic {
namespace {

namespace fs = std::filesystem;
using dataset::check;

constexpr int64_t kVersion = 1;
constexpr const char* kVersionKey = dataset::kTilesKey;
constexpr const char* kWidthKey = "smalti.tiles.width";
constexpr const char* kHeightKey = "smalti.tiles.height";
constexpr int64_t kWrittenAtOnce = int64_t{8} << 20;

int64_t number_in(std::string_view text, std::string_view what) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end(),
          "damaged tile library: expected a whole number for {}, but got \"{}\"", what, text);
  return number;
}

fs::path folder_of(const fs::path& file) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(file, ignored).parent_path(), ignored);
}

/// The file's path below the folder, or nothing if it lies elsewhere.
std::string path_below(const fs::path& folder, const fs::path& file) {
  std::error_code ignored;
  const std::string whole = fs::canonical(file, ignored);
  const std::string start = folder / "";
  return folder.is_absolute() && whole.starts_with(start) ? whole.substr(start.size()) : "";
}

std::shared_ptr<arrow::RecordBatch> batch_of(const std::shared_ptr<arrow::Schema>& schema,
                                             std::span<const std::shared_ptr<const Tile>> tiles,
                                             const fs::path& folder, Ticker& ticker) {
  std::vector<std::string> files(tiles.size());
  ticker.for_each(std::ssize(tiles), [&](int64_t index, int /*slot*/) {
    files[index] = image::encode_png(tiles[index]->pixels(), /*sample_bytes=*/1);
  });
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  arrow::StringBuilder names(pool), paths(pool);
  arrow::BinaryBuilder images(pool);
  arrow::Int64Builder positions(pool), sizes(pool);
  for (size_t index = 0; index < tiles.size(); ++index) {
    const Tile& tile = *tiles[index];
    const Original& original = tile.original;
    const auto file = original.photos ? original.photos->file_of(original.row) : std::nullopt;
    const std::string path = file ? path_below(folder, *file) : "";
    check(names.Append(tile.name));
    check(images.Append(files[index]));
    check(positions.Append(tile.position));
    check(original.is_larger ? sizes.Append(original.bytes) : sizes.AppendNull());
    check(path.empty() || !dataset::is_utf8(path) ? paths.AppendNull() : paths.Append(path));
  }
  arrow::ArrayVector columns;
  for (arrow::ArrayBuilder* column :
       std::initializer_list<arrow::ArrayBuilder*>{&names, &images, &positions, &sizes, &paths}) {
    columns.push_back(dataset::value_of(column->Finish()));
  }
  return arrow::RecordBatch::Make(schema, std::ssize(tiles), std::move(columns));
}

void link_by_name(const Dataset& originals, std::span<Tile> tiles) {
  const auto photos = std::make_shared<const Photos>(originals, "");
  std::map<std::string, int64_t> rows;
  for (int64_t row = 0; std::string & name : photos->names()) rows.emplace(std::move(name), row++);
  for (Tile& tile : tiles) {
    const auto found = rows.find(tile.name);
    if (found == rows.end()) continue;
    tile.original.photos = photos;
    tile.original.row = found->second;
  }
}

void link_in_folder(const Photos& saved, std::span<Tile> tiles) {
  const fs::path folder = folder_of(saved.first_file());
  const std::vector<std::string> paths = saved.texts({"original_path"});
  std::vector<fs::path> files;
  std::vector<Original*> linked;
  for (size_t row = 0; row < tiles.size(); ++row) {
    std::error_code ignored;
    const fs::path file = folder / paths[row];
    if (!tiles[row].original.is_larger || path_below(folder, file).empty()) continue;
    if (static_cast<int64_t>(fs::file_size(file, ignored)) != tiles[row].original.bytes) continue;
    files.push_back(file);
    linked.push_back(&tiles[row].original);
  }
  if (files.empty()) return;
  const auto photos = std::make_shared<const Photos>(Dataset::open_all(files), "");
  if (photos->size() != std::ssize(linked)) return;
  for (int64_t row = 0; Original * original : linked) {
    original->photos = photos;
    original->row = row++;
  }
}

}  // namespace

void check_library_name(const fs::path& path) {
  require(lower_case(path.extension()) == ".parquet",
          "a library's name should end in .parquet, but is {}", path.native());
}

void check_apart(const Tiles& tiles, const fs::path& output) {
  const Photos* checked = nullptr;
  for (const auto& tile : tiles) {
    const Photos* photos = tile->original.photos.get();
    if (photos == nullptr || std::exchange(checked, photos) == photos) continue;
    if (!saved_tile_size(*photos)) photos->check_apart(output);
  }
}

void write_library(const fs::path& path, bool overwrite, const Tiles& tiles, Size size,
                   Ticker& ticker) {
  check_library_name(path);
  const auto schema = arrow::schema(
      {arrow::field("name", arrow::utf8()), arrow::field("image", arrow::binary()),
       arrow::field("crop_position", arrow::int64()),
       arrow::field("original_bytes", arrow::int64()),
       arrow::field("original_path", arrow::utf8())},
      arrow::key_value_metadata(
          {kVersionKey, kWidthKey, kHeightKey},
          {std::to_string(kVersion), std::to_string(size.width), std::to_string(size.height)}));
  check_apart(tiles, path);
  StagedOutput out(OutputPath(path, {overwrite}));
  const auto writer = dataset::parquet_writer(out.file(), *schema);
  const size_t batch = ceil_div(kWrittenAtOnce, size.width * size.height * 3);
  ticker.begin("tiles", std::ssize(tiles));
  for (size_t first = 0; first < tiles.size(); first += batch) {
    const std::span some = std::span(tiles).subspan(first, std::min(batch, tiles.size() - first));
    writer->write(*batch_of(schema, some, folder_of(path), ticker));
  }
  writer->finish();
  out.commit();
}

std::optional<Size> saved_tile_size(const Photos& photos) {
  const std::string version = photos.metadata(kVersionKey);
  if (version.empty()) return std::nullopt;
  if (version != std::to_string(kVersion)) {
    fail<UnsupportedError>("expected a tile library of version {}, but got version {}", kVersion,
                           version);
  }
  const Size size = {number_in(photos.metadata(kWidthKey), "the width"),
                     number_in(photos.metadata(kHeightKey), "the height")};
  check_tile_size(size);
  return size;
}

void link_originals(const Photos& saved, const std::optional<Dataset>& originals,
                    std::span<Tile> tiles) {
  const std::vector<std::string> positions = saved.texts({"crop_position"});
  const std::vector<std::string> sizes = saved.texts({"original_bytes"});
  for (size_t row = 0; row < tiles.size(); ++row) {
    const int64_t position = number_in(positions[row], "crop_position");
    require(position >= 0 && position <= Tile::kPositions,
            "damaged tile library: expected a crop_position from 0 to {}, but got {}",
            Tile::kPositions, position);
    tiles[row].position = static_cast<int>(position);
    tiles[row].original = {};
    if (sizes[row].empty()) continue;
    tiles[row].original = {.bytes = number_in(sizes[row], "original_bytes"), .is_larger = true};
  }
  originals ? link_by_name(*originals, tiles) : link_in_folder(saved, tiles);
}

}  // namespace smalti::mosaic
