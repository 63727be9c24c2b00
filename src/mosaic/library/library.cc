// The public face of a library: filling, changing and using it.
#include "mosaic/library/library.h"

#include <fmt/format.h>

#include <numeric>

#include "base/fail.h"
#include "mosaic/grid/shape.h"
#include "mosaic/library/detection.h"
#include "mosaic/library/library_file.h"
#include "mosaic/messages.h"
#include "mosaic/renderer.h"

namespace smalti::mosaic {
namespace {

constexpr Size kDefaultTileSize = {kDefaultTileSide, kDefaultTileSide};

bool have_same_proportions(Size a, Size b) { return a.width * b.height == a.height * b.width; }

/// Returns how many tiles it added.
int64_t add_photos(Library& library, const std::shared_ptr<const Photos>& photos,
                   const SourceOptions& reading, const Control& control) {
  const std::optional<Size> saved = saved_tile_size(*photos);
  require(saved || !reading.originals, "originals apply only to a saved tile library");
  std::vector<std::string> names = photos->names();
  std::vector<int64_t> rows(photos->size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<Tile> made(rows.size());
  std::vector<std::string> errors(rows.size());

  Ticker ticker(control);
  const LibraryOptions& cropping = library.cropping;
  const std::vector<std::vector<Found>> found = cropping.detector
                                                    ? detect(*photos, cropping, ticker)
                                                    : std::vector<std::vector<Found>>(rows.size());
  ticker.begin("photos", photos->size());
  photos->for_each(rows, ticker, [&](int64_t row, const Photo& photo) {
    made[row] = {.name = std::move(names[row]), .original = {photos, row}};
    errors[row] =
        fault_in_data([&] { made[row].fill(photo, library.tile_size, cropping.crop, found[row]); });
    ticker.count(1);
  });
  // Once it is cropped again, a saved tile no longer says where it lies in its original.
  if (saved && have_same_proportions(*saved, library.tile_size)) {
    link_originals(*photos, reading.originals, made);
  }

  auto tiles = std::make_shared<Tiles>(*library.tiles);
  for (const int64_t row : rows) {
    if (errors[row].empty()) {
      tiles->push_back(std::make_shared<Tile>(std::move(made[row])));
    } else {
      library.skipped.push_back({std::move(made[row].name), std::move(errors[row])});
    }
  }
  const int64_t added = std::ssize(*tiles) - std::ssize(*library.tiles);
  if (added > 0) library.set_tiles(std::move(tiles));
  return added;
}

}  // namespace

TileLibrary::TileLibrary(const Dataset& source, const LibraryOptions& options,
                         const SourceOptions& reading, const Control& control)
    : TileLibrary(source, options, reading, control, "cpu") {}

TileLibrary::TileLibrary(const Dataset& source, const LibraryOptions& options,
                         const SourceOptions& reading, const Control& control,
                         std::string_view device)
    : library_(std::make_shared<Library>(device)) {
  const auto photos = std::make_shared<const Photos>(source, reading.image);
  const std::optional<Size> saved = saved_tile_size(*photos);
  Size& size = library_->tile_size = options.size.value_or(saved.value_or(kDefaultTileSize));
  check_tile_size(size);
  if (options.shape && (options.size || !saved)) {
    size = tile_size_for(*options.shape, std::max(size.width, size.height));
  }
  check_detector(options.crop, options.detector.has_value());
  library_->cropping = options;
  library_->studio = std::make_shared<Studio>();
  require(photos->size() > 0, "expected photos for the tiles, but the dataset has no rows");
  if (add_photos(*library_, photos, reading, control) == 0) {
    fail("none of the {} photos for the tiles can be read; {}", photos->size(),
         describe_skipped(library_->skipped, 3).front());
  }
}

int64_t TileLibrary::add(const Dataset& source, const SourceOptions& reading,
                         const Control& control) {
  const std::lock_guard lock(library_->mutex);
  return add_photos(*library_, std::make_shared<const Photos>(source, reading.image), reading,
                    control);
}

void TileLibrary::remove(const std::vector<std::string>& names) {
  const std::lock_guard lock(library_->mutex);
  if (!names.empty()) library_->set_tiles(without(*library_->tiles, names));
}

int64_t TileLibrary::size() const {
  const std::lock_guard lock(library_->mutex);
  return std::ssize(*library_->tiles);
}

Size TileLibrary::tile_size() const { return library_->tile_size; }

std::vector<std::string> TileLibrary::names() const {
  const std::lock_guard lock(library_->mutex);
  std::vector<std::string> names;
  names.reserve(library_->tiles->size());
  for (const auto& tile : *library_->tiles) names.push_back(tile->name);
  return names;
}

std::vector<Skipped> TileLibrary::skipped() const {
  const std::lock_guard lock(library_->mutex);
  return library_->skipped;
}

void TileLibrary::save(const std::filesystem::path& path, bool overwrite,
                       const Control& control) const {
  const std::lock_guard lock(library_->mutex);
  Ticker ticker(control);
  write_library(path, overwrite, *library_->tiles, library_->tile_size, ticker);
}

Mosaic TileLibrary::generate(const Tensor& target, const Options& options,
                             const Control& control) const {
  const std::lock_guard lock(library_->mutex);
  return Mosaic(std::make_shared<Arrangement>(library_->arrange(target, options, control)));
}

}  // namespace smalti::mosaic
