// A finished mosaic: its cells, and its picture in memory or in a file.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/os/mapped_file.h"
#include "base/os/staged_output.h"
#include "base/text.h"
#include "image/codecs/encoder.h"
#include "mosaic/grid/lay_grid.h"
#include "mosaic/library/library_file.h"
#include "mosaic/page.h"
#include "mosaic/renderer.h"
#include "mosaic/search/assignment.h"

namespace smalti::mosaic {
namespace {

constexpr int kPlacementVersion = 1;
constexpr int64_t kStripRows = image::StripEncoder::kRows;
/// Of the pixels that are drawn before any is written.
constexpr int64_t kBandBytes = int64_t{64} << 20;

/// Prepares each band in turn, calls draw(strip, rows, slot) on the pool for its strips, and then
/// finish(strips). Bands hold at most `most` strips.
void for_each_band(Renderer& renderer, Ticker& ticker, int64_t most,
                   FunctionRef<void(int64_t strip, Range rows, int slot)> draw,
                   FunctionRef<void(Range strips)> finish) {
  const int64_t height = renderer.size().height;
  const int64_t strips = ceil_div(height, kStripRows);
  const auto rows_of = [&](Range some) {
    return Range{some.begin * kStripRows, std::min(some.end * kStripRows, height)};
  };
  ticker.begin("rows", height);
  for (int64_t first = 0; first < strips; first += most) {
    const Range band = {first, std::min(first + most, strips)};
    renderer.prepare(rows_of(band));
    threads::parallel_for(band.size(), ticker.threads(), [&](int64_t index, int slot) {
      const Range rows = rows_of({first + index, first + index + 1});
      draw(first + index, rows, slot);
      ticker.count(rows.size());
      ticker.tick(slot);
    });
    finish(band);
  }
}

int64_t strips_in_band(Size size) { return ceil_div(kBandBytes, size.width * kStripRows * 3); }

Tensor render_whole(Renderer& renderer, Ticker& ticker) {
  const Size size = renderer.size();
  Tensor picture(DType::kUint8, {size.height, size.width, renderer.channels()});
  uint8_t* rgb = picture.values<uint8_t>().data();
  for_each_band(
      renderer, ticker, strips_in_band(size),
      [&](int64_t, Range rows, int) {
        renderer.draw(rows, rgb + rows.begin * size.width * renderer.channels());
      },
      [](Range) {});
  return picture;
}

/// Returns the wall time that went on encoding and writing.
double write_strips(Renderer& renderer, image::StripEncoder& encoder, File& file, Ticker& ticker) {
  const Size size = renderer.size();
  const int64_t band = std::min(strips_in_band(size), ceil_div(size.height, kStripRows));
  Studio& studio = renderer.studio();
  studio.strips.resize(std::max<size_t>(studio.strips.size(), ticker.threads()));
  studio.encoded.resize(std::max<size_t>(studio.encoded.size(), band));
  std::vector<double> encoding(ticker.threads());
  double writing = 0;

  file.append(encoder.head());
  for_each_band(
      renderer, ticker, band,
      [&](int64_t strip, Range rows, int slot) {
        std::vector<uint8_t>& rgb = studio.strips[slot];
        rgb.resize(size.width * kStripRows * renderer.channels());
        renderer.draw(rows, rgb.data());
        const double start = now();
        encoder.encode(strip, {rgb.data(), {size.width, rows.size()}, renderer.channels()},
                       studio.encoded[strip % band]);
        encoding[slot] += now() - start;
      },
      [&](Range strips) {
        const double start = now();
        for (int64_t index = 0; index < strips.size(); ++index) file.append(studio.encoded[index]);
        writing += now() - start;
      });
  file.append(encoder.tail());
  return std::ranges::max(encoding) + writing;
}

}  // namespace

Tensor read_photo(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    const std::unique_ptr<image::Decoder> decoder = image::open_image(file.bytes());
    const image::Orientation orientation = decoder->orientation();
    image::Workspace workspace;
    const Pixels upright =
        orientation.turn(decoder->decode(Region::all_of(decoder->size()), workspace));
    // Huge pages, as the photo is large and its cells are read down their columns.
    const auto rgb =
        std::make_shared<Memory>(Memory::resident(upright.size.width * upright.size.height * 3));
    image::copy_as_rgb(upright, rgb->data<uint8_t>());
    file.check_unchanged();
    return {DType::kUint8, {upright.size.height, upright.size.width, 3}, rgb->data(), rgb};
  } catch (const Error&) {
    rethrow_at(path.native());
  }
}

void check_ahead(const Tensor& target, const Options& options, int64_t photos) {
  const Grid grid = lay_grid(target, options);
  if (!options.max_uses || options.steps > 0 || options.omit.size() > 0 || photos == 0) return;
  std::vector<Site> sites;
  grid.add_first_sites(sites);
  Rules{.tiles = photos, .max_uses = options.max_uses}.check_feasible(std::ssize(sites));
}

void check_ahead(const Tensor& target, const Options& options, const std::filesystem::path& path,
                 const RenderOptions& picture, const SaveOptions& file) {
  check_output(path, Canvas(lay_grid(target, options), picture).size, picture, file);
}

const Arrangement& arrangement_of(const Mosaic& mosaic) { return *mosaic.arrangement_; }

std::vector<Cell> Mosaic::cells() const {
  const Arrangement& mosaic = *arrangement_;
  const Grid& grid = mosaic.grid;
  std::vector<Cell> cells;
  cells.reserve(mosaic.sites.size());
  for (const Site site : mosaic.sites) {
    const Choice choice = mosaic.choices[cells.size()];
    const Region box = grid.box(site);
    cells.push_back({box.x.begin, box.y.begin, whole_pixels(grid.width(site.step)),
                     whole_pixels(grid.height(site.step)), (*mosaic.tiles)[choice.tile]->name,
                     choice.cost, choice.samples});
  }
  return cells;
}

double Mosaic::error() const {
  int64_t cost = 0, samples = 0;
  for (const Choice choice : arrangement_->choices) cost += choice.cost, samples += choice.samples;
  return samples == 0 ? 0 : static_cast<double>(cost) / static_cast<double>(samples * kCostScale);
}

bool Mosaic::approximate() const { return arrangement_->approximate; }

GenerateTimes Mosaic::times() const { return arrangement_->times; }

std::string Mosaic::placement() const {
  const Size target = arrangement_->grid.target();
  std::string text = fmt::format(
      R"({{"version": {}, "width": {}, "height": {}, "metric": "{}", "cost_scale": {}, )"
      R"("approximate": {}, "cells": [)",
      kPlacementVersion, target.width, target.height, name_of(arrangement_->metric), kCostScale,
      approximate());
  const char* separator = "\n";
  for (const Cell& cell : cells()) {
    text += fmt::format(
        R"({}{{"x": {}, "y": {}, "size": {}, "height": {}, "tile": {}, "cost": {}, "samples": {}}})",
        std::exchange(separator, ",\n"), cell.x, cell.y, cell.width, cell.height,
        json_string(cell.tile), cell.cost, cell.samples);
  }
  return text + "\n]}\n";
}

Tensor Mosaic::render(const RenderOptions& options, const Control& control) const {
  Ticker ticker(control);
  Renderer renderer(*arrangement_, options, ticker);
  return render_whole(renderer, ticker);
}

SaveSummary Mosaic::save(const std::filesystem::path& path, const RenderOptions& options,
                         const SaveOptions& file, const Control& control) const {
  const double start = now();
  const Size size = Canvas(arrangement_->grid, options).size;
  check_output(path, size, options, file);
  check_apart(*arrangement_->tiles, path);
  StagedOutput out(OutputPath(path, {file.overwrite}));
  if (is_page(path)) {
    const SaveSummary summary = write_page(*this, options, file.quality, control, out.file());
    out.commit();
    return summary;
  }
  const image::EncodeOptions format = {image::encoding_of(path), file.quality};
  Ticker ticker(control);
  Renderer renderer(*arrangement_, options, ticker);

  double encoding = 0;
  Tensor whole;
  if (format.encoding == image::Encoding::kWebp) {
    whole = render_whole(renderer, ticker);
  } else {
    const auto encoder = format.encoding == image::Encoding::kPng
                             ? image::png_strips(size, options.dpi, renderer.channels())
                             : image::jpeg_strips(size, options.dpi, file.quality);
    encoding = write_strips(renderer, *encoder, out.file(), ticker);
  }
  const double drawn = now();
  if (whole.size() > 0) out.file().append(image::encode(whole, format));
  ticker.tick();
  out.commit();
  return {size, renderer.enlarged(), drawn - start - encoding, encoding + now() - drawn};
}

}  // namespace smalti::mosaic
