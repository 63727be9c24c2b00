// Photomosaics from a library of tiles that is prepared once and stays in memory.
//
//   const mosaic::TileLibrary library(Dataset::open("my-pictures/"));
//   library.generate(mosaic::read_photo("photo.jpg")).save("mosaic.jpg");
//
// The search is exact, and the result is the same on any threads, instruction set and device.
// docs/mosaic.md describes the options.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "smalti/dataset.h"
#include "smalti/image.h"
#include "smalti/model.h"
#include "smalti/preprocess.h"
#include "smalti/tensor.h"

namespace smalti::mosaic {

struct Arrangement;
struct Library;

/// The distance between two pixels. A tile's cost is the sum of these over a cell.
enum class Metric : uint8_t { kRgb, kCie76, kCiede2000 };

/// The turns of hue under which a tile may match the target, besides as it is.
enum class Scheme : uint8_t { kNone, kComplementary, kTriadic, kCompound, kTetradic, kAnalogous };

/// The part of a photo that becomes its tile.
enum class Crop : uint8_t { kCenter, kEntropy, kDetect };

/// Each takes a name such as "cie76", and throws if there is no such choice.
Metric metric_named(std::string_view name);
Scheme scheme_named(std::string_view name);
Crop crop_named(std::string_view name);

/// An image file, upright: uint8[height, width, 3].
Tensor read_photo(const std::filesystem::path& path);

/// An image file as uint8[height, width]: its opacity if that varies, and else its brightness.
Tensor read_mask(const std::filesystem::path& path);

/// A cell's outline, and how it repeats. Lengths are in the mask's pixels. The default is a square.
struct CellShape {
  struct Shift {
    int64_t x = 0;
    int64_t y = 0;
  };
  struct Flip {
    bool horizontal = false;
    bool vertical = false;
  };

  /// Takes "square", "hexagon", "circle", a rectangle such as "4:3", or the path of a mask image or
  /// .mcs file.
  static CellShape parse(const std::string& shape);

  /// Pixels that are above 127 inside the cell. If empty, a single such pixel.
  Tensor mask;
  /// From an odd column or row to the next. By default, the mask's size.
  std::optional<Shift> spacing;
  /// From an even column or row to the next. By default, `spacing`.
  std::optional<Shift> alternate_spacing;
  /// Moves odd rows by x, and odd columns by y.
  Shift offset;
  /// These mirror the mask, never the photo.
  Flip odd_columns;
  Flip odd_rows;
};

struct Progress {
  /// Such as "photos" or "cells": what is being counted.
  std::string_view unit;
  int64_t done = 0;
  int64_t total = 0;
};

struct Control {
  /// The most threads to use; 0 means all.
  int threads = 0;
  /// Called often, on the calling thread. Throwing from it stops the work, and leaves the library
  /// and any file as they were. It must not use the library.
  std::function<void(const Progress&)> on_progress;
};

struct LibraryOptions {
  /// Of the stored tiles. By default a saved library's own, or else 128 by 128.
  std::optional<image::Size> size;
  Crop crop = Crop::kCenter;
  /// Gives the tiles this shape's proportions, and the longer side of `size`. A saved library keeps
  /// its own unless `size` is given.
  std::optional<CellShape> shape;
  /// For Crop::kDetect: a model that finds boxes, and its recipe unless it has a card.
  std::optional<Model> detector;
  std::optional<Preprocess> detector_recipe;
};

struct SourceOptions {
  /// The column of images. It may be left empty if the dataset has only one.
  std::string image;
  /// For a saved library: the photos that it was made from, which are found by their names.
  std::optional<Dataset> originals;
};

struct Options {
  /// A cell's width in the target's pixels, or else the number of columns: by default 60.
  std::optional<int64_t> cell;
  std::optional<int64_t> across;
  CellShape shape;
  /// How many times a cell may be halved, where its grey levels have at least `entropy` bits.
  int steps = 0;
  double entropy = 5.6;
  /// A mask that is stretched over the target. Cells whose middle is above 127 are left out.
  Tensor omit;

  Metric metric = Metric::kCie76;
  /// The percentage of a cell's width and height at which it is compared.
  double detail = 100;
  Scheme scheme = Scheme::kNone;

  /// For each use within so many cells, a tile's mean distance counts as larger by the penalty,
  /// divided by how many cells away that use is.
  int repeat_range = 8;
  double repeat_penalty = 40;
  std::optional<int64_t> max_uses;
  bool use_all = false;

  /// Compares every tile with every cell in full. The result is the same, and far slower.
  bool exhaustive = false;

  /// Copies of a photo lie at least so many cells apart, where the library allows. By default it is
  /// 2, so that none touch, unless the range or the penalty is 0.
  std::optional<int> min_distance;
  /// The names of tiles to leave unused.
  std::vector<std::string> ban;
};

struct RenderOptions {
  /// In pixels, or else as a multiple of the target's. By default, a size that is fit to print.
  std::optional<int64_t> width;
  std::optional<double> scale;
  /// From 0 to 1: how far a tile's mean colour moves towards its cell's.
  double adjust = 0.5;
  /// From 0 to 1: the opacity of the target, laid over the mosaic.
  double blend = 0;
  /// The RGB that shows where no cell is. If empty, the target shows.
  std::optional<std::array<uint8_t, 3>> background = std::array<uint8_t, 3>{0, 0, 0};
  /// Leaves the background transparent, in a fourth channel.
  bool transparent = false;
  /// In place of `width`: the width and height in inches that the picture must fit within.
  std::optional<std::array<double, 2>> print_size;
  /// Pixels to an inch, which JPEG and PNG files record.
  int dpi = 300;

  /// Takes "black", "white", "target", "transparent" or a colour such as "ff8800".
  void set_background(std::string_view text);
  /// Takes such as "60x40cm", "600x400mm" or "24x16in", or a width alone, such as "60cm".
  void set_print_size(std::string_view text);
};

struct SaveOptions {
  /// From 1 to 100, for JPEG and WebP.
  int quality = 90;
  /// Allows an existing file to be replaced, once the new one is whole.
  bool overwrite = false;
};

/// A cost counts in parts of the metric's unit, so that it is a whole number.
constexpr int kCostScale = 64;

struct Cell {
  /// The box around the cell in the target's pixels, which may reach past its edges.
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
  /// The source's name. It lives as long as the mosaic.
  std::string_view tile;
  /// The sum of the distances of so many samples, with no penalty.
  int64_t cost = 0;
  int64_t samples = 0;
};

/// The wall time that `generate` spent on each stage, in seconds.
struct GenerateTimes {
  /// Converting the tiles for this size and metric, unless an earlier call did.
  double index = 0;
  /// Laying the grid, and cutting and converting the target.
  double cut = 0;
  double match = 0;
  double assign = 0;
};

struct SaveSummary {
  image::Size size;
  /// Photos that were drawn from their small stored tiles, as their originals could not be read.
  int64_t enlarged = 0;
  /// Seconds of wall time. Encoding includes writing.
  double render = 0;
  double encode = 0;
};

/// A tile for each cell. It is immutable, shares the target's pixels, and outlives changes to the
/// library.
class Mosaic {
 public:
  /// Larger cells first, and then row by row.
  std::vector<Cell> cells() const;
  /// The mean distance between the tiles' pixels and the target's, in the metric's unit.
  double error() const;
  /// Whether limits on uses were met by a method that may miss the least total cost.
  bool approximate() const;
  GenerateTimes times() const;
  /// The cells as JSON.
  std::string placement() const;

  /// uint8[height, width, 3], or 4 if it is transparent.
  Tensor render(const RenderOptions& options = {}, const Control& control = {}) const;
  /// Writes a .jpg, .png or .webp file, or an .html page that zooms in to each photo. It appears
  /// only once it is whole.
  SaveSummary save(const std::filesystem::path& path, const RenderOptions& options = {},
                   const SaveOptions& file = {}, const Control& control = {}) const;

 private:
  friend class TileLibrary;
  friend const Arrangement& arrangement_of(const Mosaic& mosaic);
  explicit Mosaic(std::shared_ptr<const Arrangement> arrangement)
      : arrangement_(std::move(arrangement)) {}

  std::shared_ptr<const Arrangement> arrangement_;
};

/// Reading a camera roll takes minutes. These throw what `generate` would with at most so many
/// photos, and what `save` would, as far as that is known without them.
void check_ahead(const Tensor& target, const Options& options, int64_t photos);
void check_ahead(const Tensor& target, const Options& options, const std::filesystem::path& path,
                 const RenderOptions& picture, const SaveOptions& file);

/// A photo that could not be made a tile.
struct Skipped {
  std::string name;
  std::string reason;
};

/// Copies share one library. It may be used from many threads, whose calls take turns.
class TileLibrary {
 public:
  /// Throws if the dataset has no image that can be read.
  explicit TileLibrary(const Dataset& source, const LibraryOptions& options = {},
                       const SourceOptions& reading = {}, const Control& control = {});
  /// The same on a device, which is named as for a model. The tiles stay in its memory.
  TileLibrary(const Dataset& source, const LibraryOptions& options, const SourceOptions& reading,
              const Control& control, std::string_view device);

  /// Returns how many tiles were added.
  int64_t add(const Dataset& source, const SourceOptions& reading = {},
              const Control& control = {});
  /// Removes every tile of these names. If one is unknown, it throws and removes none.
  void remove(const std::vector<std::string>& names);

  int64_t size() const;
  image::Size tile_size() const;
  /// In order. Of tiles that cost the same, the first is chosen.
  std::vector<std::string> names() const;
  std::vector<Skipped> skipped() const;

  /// Writes a Parquet dataset, which is a source that loads quickly.
  void save(const std::filesystem::path& path, bool overwrite = false,
            const Control& control = {}) const;

  /// The target is uint8[height, width] or uint8[height, width, 1 to 4].
  Mosaic generate(const Tensor& target, const Options& options = {},
                  const Control& control = {}) const;

 private:
  std::shared_ptr<Library> library_;
};

}  // namespace smalti::mosaic
