// A photo as the library keeps it, and cutting pictures of other sizes from either.
#pragma once

#include <array>

#include "image/resize/resampler.h"
#include "mosaic/grid/outline.h"
#include "mosaic/library/photos.h"

namespace smalti::mosaic {

constexpr int64_t kDefaultTileSide = 128;

/// The row that a tile was made from.
struct Original {
  /// Null if it is not to be had.
  std::shared_ptr<const Photos> photos;
  int64_t row = 0;
  /// Tells the photo from another that has since taken its name.
  int64_t bytes = 0;
  /// Whether it has more pixels in the crop than the tile has.
  bool is_larger = false;
};

/// A detector's box, in the upright photo's pixels.
struct Found {
  float left;
  float top;
  float right;
  float bottom;
  float score;
};

/// Immutable once it is in a library.
struct Tile {
  /// The crop slides along the photo's spare length in so many steps.
  static constexpr int kPositions = 16;

  /// Makes the pixels. Throws if the photo is damaged.
  void fill(const Photo& photo, Size tile_size, Crop crop, std::span<const Found> found = {});

  Pixels pixels() const { return {rgb.data(), size, 3}; }

  /// Each writes dense RGB: the largest part of that shape in the middle of the tile, resized.
  void draw(Size out, image::Filter filter, uint8_t* to) const;
  void draw_from_original(const Photo& photo, Size out, uint8_t* to) const;
  /// What `draw` applies to the pixels.
  image::Resampler resampler(Size out, image::Filter filter) const;

  std::string name;
  Size size;
  std::vector<uint8_t> rgb;
  std::array<uint8_t, 3> mean = {};
  int position = kPositions / 2;
  Original original;
};

using Tiles = std::vector<std::shared_ptr<const Tile>>;

/// Throws unless tiles can be stored at this size.
void check_tile_size(Size size);

/// Writes a part of the pixels, once resized, as RGB in rows that lie `step` bytes apart.
void resize_into(const Pixels& pixels, Size resized, const Region& kept, image::Filter filter,
                 uint8_t* to, int64_t step);

std::array<uint8_t, 3> mean_colour(const Pixels& pixels);

}  // namespace smalti::mosaic
