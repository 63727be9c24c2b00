#include "mosaic/library/tile.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "mosaic/grid/entropy.h"

namespace smalti::mosaic {
namespace {

using image::Filter;
using image::Workspace;

int64_t nearest_quotient(int64_t a, int64_t b) { return (a + b / 2) / b; }

/// The smallest size with the proportions of `shape` that covers `box`.
Size cover(Size shape, Size box) {
  if (shape.width * box.height > box.width * shape.height) {
    return {nearest_quotient(shape.width * box.height, shape.height), box.height};
  }
  return {box.width, nearest_quotient(shape.height * box.width, shape.width)};
}

Region place(Size part, Size whole, int position) {
  const int64_t left = (whole.width - part.width) * position / Tile::kPositions;
  const int64_t top = (whole.height - part.height) * position / Tile::kPositions;
  return {{left, left + part.width}, {top, top + part.height}};
}

/// How to resize and crop a photo, to get the middle of its tile at some size.
struct Framing {
  Framing(Size upright, Size tile, int position, Size out) {
    const Size frame = cover(tile, out);
    resized = cover(upright, frame);
    const Region outer = place(frame, resized, position);
    const Region inner = place(out, frame, Tile::kPositions / 2);
    kept = {{outer.x.begin + inner.x.begin, outer.x.begin + inner.x.end},
            {outer.y.begin + inner.y.begin, outer.y.begin + inner.y.end}};
  }

  Size resized;
  Region kept;
};

/// Where the crop has the most varied greys. Of equals, the nearest to the middle.
int busiest_position(const Pixels& upright, Size tile) {
  constexpr int64_t kSamples = 64;
  constexpr int kMiddle = Tile::kPositions / 2;
  const Size resized = cover(upright.size, tile);
  std::pair<double, int> best = {-1, 0};
  int chosen = kMiddle;
  for (int position = 0; position <= Tile::kPositions; ++position) {
    const Region crop = place(tile, resized, position);
    const auto sample = [](Range range, int64_t index, int64_t from, int64_t to) {
      return (range.begin * kSamples + index * range.size()) * to / (from * kSamples);
    };
    GreyHistogram greys;
    for (int64_t row = 0; row < kSamples; ++row) {
      const int64_t y = sample(crop.y, row, resized.height, upright.size.height);
      for (int64_t column = 0; column < kSamples; ++column) {
        greys.add(upright.at(sample(crop.x, column, resized.width, upright.size.width), y),
                  upright.has_colour());
      }
    }
    const std::pair merit = {greys.bits(), -std::abs(position - kMiddle)};
    if (merit > best) best = merit, chosen = position;
  }
  return chosen;
}

/// Where the crop keeps most of each box. Of equals, the one that has them nearest its middle.
int position_for(std::span<const Found> found, Size upright, Size tile) {
  const Size resized = cover(upright, tile);
  const double scale = static_cast<double>(resized.width) / static_cast<double>(upright.width);
  const bool slides_across = resized.width > tile.width;
  std::pair<double, double> best = {0, 0};
  int chosen = Tile::kPositions / 2;
  for (int position = 0; position <= Tile::kPositions; ++position) {
    const Region crop = place(tile, resized, position);
    const Range kept = slides_across ? crop.x : crop.y;
    std::pair<double, double> merit = {0, 0};
    for (const Found& box : found) {
      const double begin = (slides_across ? box.left : box.top) * scale;
      const double end = (slides_across ? box.right : box.bottom) * scale;
      const double inside = std::min<double>(end, kept.end) - std::max<double>(begin, kept.begin);
      if (inside > 0) merit.first += box.score * std::round(256 * inside / (end - begin));
      merit.second -=
          box.score * std::abs(begin + end - static_cast<double>(kept.begin + kept.end));
    }
    if (merit > best) best = merit, chosen = position;
  }
  return chosen;
}

/// Decodes no more of the photo than the crop needs, unless the crop is still to be chosen. Returns
/// its position.
int cut_photo(image::Decoder& decoder, Size tile, std::optional<int> position, Size out,
              uint8_t* to) {
  const image::Orientation orientation = decoder.orientation();
  const Size upright = orientation.turn(decoder.size());
  decoder.reduce_towards(orientation.turn(Framing(upright, tile, 0, out).resized));
  Workspace workspace;
  std::optional<Pixels> whole;
  if (!position) {
    whole = decoder.decode(Region::all_of(decoder.size()), workspace);
    position = busiest_position(orientation.turn(*whole), tile);
  }
  const Framing framing(upright, tile, *position, out);
  const image::Resampler resampler(decoder.size(), orientation, framing.resized, framing.kept,
                                   Filter::kLanczos);
  const Pixels source =
      whole ? whole->crop(resampler.source()) : decoder.decode(resampler.source(), workspace);
  image::copy_as_rgb(resampler.run(source, workspace), to);
  return *position;
}

}  // namespace

void Tile::fill(const Photo& photo, Size tile_size, Crop crop, std::span<const Found> found) {
  const std::unique_ptr<image::Decoder> decoder = photo.open();
  const Size upright = decoder->orientation().turn(decoder->size());
  size = tile_size;
  rgb.resize(size.width * size.height * 3);
  position = cut_photo(
      *decoder, size,
      crop == Crop::kEntropy ? std::nullopt : std::optional(position_for(found, upright, size)),
      size, rgb.data());
  mean = mean_colour(pixels());
  original.bytes = photo.bytes();
  original.is_larger = upright.width > size.width && upright.height > size.height;
}

void Tile::draw(Size out, Filter filter, uint8_t* to) const {
  const Framing framing(size, size, 0, out);
  resize_into(pixels(), framing.resized, framing.kept, filter, to, out.width * 3);
}

image::Resampler Tile::resampler(Size out, Filter filter) const {
  const Framing framing(size, size, 0, out);
  return {size, {}, framing.resized, framing.kept, filter};
}

void Tile::draw_from_original(const Photo& photo, Size out, uint8_t* to) const {
  const std::unique_ptr<image::Decoder> decoder = photo.open();
  require(photo.bytes() == original.bytes, "{} has changed", name);
  cut_photo(*decoder, size, position, out, to);
}

void check_tile_size(Size size) {
  constexpr int64_t kLongestSide = 4096;
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  require(shorter >= 1 && longer <= kLongestSide,
          "the tiles' size: expected 1 to {} pixels a side, but got {}x{}", kLongestSide,
          size.width, size.height);
}

void resize_into(const Pixels& pixels, Size resized, const Region& kept, Filter filter, uint8_t* to,
                 int64_t step) {
  const auto write = [&](const Pixels& result) {
    if (step == result.size.width * 3) return image::copy_as_rgb(result, to);
    for (int64_t y = 0; y < result.size.height; ++y) {
      image::copy_as_rgb(result.crop({{0, result.size.width}, {y, y + 1}}), to + y * step);
    }
  };
  if (resized == pixels.size) return write(pixels.crop(kept));
  const image::Resampler resampler(pixels.size, {}, resized, kept, filter);
  Workspace workspace;
  write(resampler.run(pixels.crop(resampler.source()), workspace));
}

std::array<uint8_t, 3> mean_colour(const Pixels& pixels) {
  const int next = pixels.has_colour() ? 1 : 0;
  int64_t red = 0, green = 0, blue = 0;
  // Whole runs of packed pixels are summed byte by byte, which the compiler vectorises.
  constexpr int64_t kRun = 16;
  const int64_t packed = next == 1 && pixels.x_step == 3 ? pixels.size.width / kRun * kRun : 0;
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    const uint8_t* pixel = pixels.at(0, y);
    for (int64_t x = 0; x < packed;) {
      std::array<uint16_t, 3 * kRun> sums = {};
      for (const int64_t end = std::min(packed, x + 256 * kRun); x < end;
           x += kRun, pixel += sums.size()) {
        for (size_t at = 0; at < sums.size(); ++at) sums[at] += pixel[at];
      }
      for (size_t at = 0; at < sums.size(); at += 3)
        red += sums[at], green += sums[at + 1], blue += sums[at + 2];
    }
    for (int64_t x = packed; x < pixels.size.width; ++x, pixel += pixels.x_step) {
      red += pixel[0], green += pixel[next], blue += pixel[2 * next];
    }
  }
  const auto mean = [&](int64_t sum) {
    return static_cast<uint8_t>(nearest_quotient(sum, pixels.size.width * pixels.size.height));
  };
  return {mean(red), mean(green), mean(blue)};
}

}  // namespace smalti::mosaic
