#include "mosaic/page.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "image/codecs/encoder.h"
#include "mosaic/renderer.h"
#include "results/page.h"
#include "results/page_files.h"

namespace smalti::mosaic {
namespace {

constexpr double kLargestPhoto = 640;

/// In SVG's words, in the outline's own pixels. Equal rows are joined.
std::string path_of(const Outline& outline) {
  const auto is_same = [](Range a, Range b) { return a.begin == b.begin && a.end == b.end; };
  std::string path;
  for (int64_t top = 0, bottom = 0; top < outline.size().height; top = bottom) {
    while (bottom < outline.size().height &&
           std::ranges::equal(outline.row(bottom), outline.row(top), is_same))
      ++bottom;
    for (const Range run : outline.row(top))
      path += fmt::format("M{} {}H{}V{}H{}z", run.begin, top, run.end, bottom, run.begin);
  }
  return path;
}

/// With the cells' proportions.
Size photo_size(const Grid& grid, double longer) {
  const double scale = longer / std::max(grid.width(0), grid.height(0));
  return {whole_pixels(grid.width(0) * scale), whole_pixels(grid.height(0) * scale)};
}

}  // namespace

bool is_page(const std::filesystem::path& path) { return lower_case(path.extension()) == ".html"; }

void check_output(const std::filesystem::path& path, Size size, const RenderOptions& picture,
                  const SaveOptions& file) {
  if (is_page(path)) return image::check_encodable({1, 1}, {image::Encoding::kJpeg, file.quality});
  const image::Encoding encoding = image::encoding_of(path);
  require(!picture.transparent || encoding != image::Encoding::kJpeg,
          "JPEG has no transparency; save as .png or .webp");
  image::check_encodable(size, {encoding, file.quality});
}

std::string layout_of(const Mosaic& mosaic) {
  const Arrangement& made = arrangement_of(mosaic);
  const Grid& grid = made.grid;
  std::vector<std::string> outlines, cells, names;
  outlines.reserve(Grid::kFlips);
  for (int flip = 0; flip < Grid::kFlips; ++flip)
    outlines.push_back(json_string(path_of(grid.outline(flip))));
  std::set<int32_t> used;
  for (size_t cell = 0; cell < made.sites.size(); ++cell) {
    const Site site = made.sites[cell];
    const int32_t tile = made.choices[cell].tile;
    cells.push_back(fmt::format("[{:.7g},{:.7g},{},{},{}]", grid.left(site), grid.top(site),
                                site.step, grid.flip_of(site), tile));
    if (used.insert(tile).second)
      names.push_back(fmt::format(R"("{}":{})", tile, json_string((*made.tiles)[tile]->name)));
  }
  return fmt::format(
      R"({{"format_version":1,"size":[{},{}],"cell":[{},{}],"mask":[{},{}],"outlines":[{}],"cells":[{}],"names":{{{}}}}})",
      grid.target().width, grid.target().height, grid.width(0), grid.height(0),
      grid.outline(0).size().width, grid.outline(0).size().height, fmt::join(outlines, ","),
      fmt::join(cells, ","), fmt::join(names, ","));
}

std::string photo_of(const Mosaic& mosaic, int32_t tile, const Control& control) {
  const Arrangement& made = arrangement_of(mosaic);
  require(tile >= 0 && tile < std::ssize(*made.tiles), "the mosaic has no tile {}", tile);
  const RenderOptions plain = {.scale = 1, .adjust = 0};
  Ticker ticker(control);
  Renderer renderer(made, plain, ticker);
  return image::encode_jpeg(renderer.prints_of({&tile, 1}, photo_size(made.grid, kLargestPhoto))[0],
                            SaveOptions().quality);
}

SaveSummary write_page(const Mosaic& mosaic, const RenderOptions& options, int quality,
                       const Control& control, File& file) {
  // The photos take over from the whole picture long before it would need a print's pixels.
  constexpr double kLongestSide = 3200, kPixelsOfAllPhotos = 60e6;
  const double start = now();
  const Arrangement& made = arrangement_of(mosaic);
  const Canvas canvas(made.grid, options);
  RenderOptions reduced = options;
  reduced.width.reset();
  reduced.print_size.reset();
  reduced.scale =
      canvas.scale *
      std::min(kLongestSide / static_cast<double>(std::max(canvas.size.width, canvas.size.height)),
               1.0);
  const Tensor whole = mosaic.render(reduced, control);
  const std::string picture = results::data_url(
      options.transparent ? "webp" : "jpeg",
      image::encode(
          whole, {options.transparent ? image::Encoding::kWebp : image::Encoding::kJpeg, quality}));

  std::set<int32_t> distinct;
  for (const Choice choice : made.choices) distinct.insert(choice.tile);
  const std::vector<int32_t> used(distinct.begin(), distinct.end());
  const double side =
      std::clamp(std::floor(std::sqrt(kPixelsOfAllPhotos / std::max<double>(used.size(), 1))), 64.0,
                 kLargestPhoto);
  std::vector<std::string> photos(used.size());
  Ticker ticker(control);
  reduced.adjust = 0;
  Renderer renderer(made, reduced, ticker);
  ticker.begin("photos", std::ssize(used));
  constexpr size_t kAtOnce = 128;
  for (size_t first = 0; first < used.size(); first += kAtOnce) {
    const std::vector<Pixels> prints =
        renderer.prints_of(std::span(used).subspan(first, std::min(kAtOnce, used.size() - first)),
                           photo_size(made.grid, side));
    ticker.for_each(std::ssize(prints), [&](int64_t at, int /*slot*/) {
      photos[first + at] =
          fmt::format(R"("{}":"{}")", used[first + at],
                      results::data_url("jpeg", image::encode_jpeg(prints[at], quality)));
    });
  }
  results::fill_page(file, results::kMosaicHtml, results::kViewerScript,
                     fmt::format(R"({{"layout":{},"picture":"{}","photos":{{{}}}}})",
                                 layout_of(mosaic), picture, fmt::join(photos, ",")));
  return {{whole.shape()[1], whole.shape()[0]}, renderer.enlarged(), now() - start};
}

}  // namespace smalti::mosaic
