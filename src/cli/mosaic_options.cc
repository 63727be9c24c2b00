#include <charconv>

#include "base/fail.h"
#include "cli/mosaic_arguments.h"
#include "cli/mosaic_command.h"
#include "image/codecs/encoder.h"
#include "mosaic/grid/lay_grid.h"
#include "mosaic/library/library_file.h"

namespace smalti::cli {
namespace {

using Take = std::function<void(const std::string&)>;
using mosaic::CellShape;

template <class T>
T number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end(), "expected a {}number, but got \"{}\"",
          std::is_integral_v<T> ? "whole " : "", text);
  return value;
}

CellShape::Shift shift(std::string_view text) {
  const size_t comma = text.find(',');
  require(comma != text.npos, "expected X,Y, but got \"{}\"", text);
  return {number<int64_t>(text.substr(0, comma)), number<int64_t>(text.substr(comma + 1))};
}

CellShape::Flip flip(std::string_view text) {
  require(text == "h" || text == "v" || text == "hv" || text == "none",
          "expected h, v, hv or none, but got \"{}\"", text);
  return {text.starts_with('h'), text.ends_with('v')};
}

std::optional<std::array<uint8_t, 3>> background(std::string_view text) {
  if (text == "target") return std::nullopt;
  const std::string_view digits = text == "black"   ? "000000"
                                  : text == "white" ? "ffffff"
                                                    : text.substr(text.starts_with('#') ? 1 : 0);
  uint32_t rgb = 0;
  require(digits.size() == 6 &&
              std::from_chars(digits.begin(), digits.end(), rgb, 16).ptr == digits.end(),
          "expected black, white, target or a colour such as ff8800, but got \"{}\"", text);
  return {
      {static_cast<uint8_t>(rgb >> 16), static_cast<uint8_t>(rgb >> 8), static_cast<uint8_t>(rgb)}};
}

template <class Target, class Read>
Take set(Target& target, Read read) {
  return [&target, read](const std::string& given) { target = read(given); };
}

template <class Text>
Take text(Text& target) {
  return set(target, std::identity());
}

Take flag(bool& target) {
  return [&target](const std::string& /*given*/) { target = true; };
}

}  // namespace

std::vector<OptionGroup> mosaic_options(Arguments& arguments) {
  MosaicArguments& to = *(arguments.mosaic = std::make_shared<MosaicArguments>());
  mosaic::Options& options = to.options;
  const auto whole = number<int64_t>;
  const auto real = number<double>;
  return {
      {"Options",
       {{"TARGET", "", "The photo that the mosaic shows", text(to.target)},
        {"-o,--output", "FILE", "The picture: .jpg, .png or .webp", text(to.output)},
        {"--placement", "FILE", "Write each cell's place, tile and cost as JSON",
         text(to.placement)},
        {"--overwrite", nullptr, "Replace existing outputs", flag(to.file.overwrite)},
        {"--threads", "N", "The most threads to use", set(to.threads, number<int>)},
        {"--profile", nullptr, "Show the time by stage", flag(to.profile)}}},
      {"Cells",
       {{"--across", "N", "The number of columns [60]", set(options.across, whole)},
        {"--cell", "PX", "Or a cell's width, in the target's pixels", set(options.cell, whole)},
        {"--shape", "SHAPE", "square, hexagon, a ratio such as 4:3, a mask image or a .mcs file",
         text(to.shape)},
        {"--spacing", "X,Y", "Between columns and rows, in the mask's pixels",
         set(options.shape.spacing, shift)},
        {"--alternate-spacing", "X,Y", "The same, after even ones",
         set(options.shape.alternate_spacing, shift)},
        {"--offset", "X,Y", "Moves odd rows by X, and odd columns by Y", set(to.offset, shift)},
        {"--flip-columns", "h|v|hv", "Mirror the mask in odd columns", set(to.odd_columns, flip)},
        {"--flip-rows", "h|v|hv", "Mirror the mask in odd rows", set(to.odd_rows, flip)},
        {"--steps", "N", "Halve busy cells up to N times [0]", set(options.steps, number<int>)},
        {"--entropy", "BITS", "What counts as busy [5.6]", set(options.entropy, real)},
        {"--omit", "MASK", "Leave out the cells where this image is white", text(to.omit)}}},
      {"Matching",
       {{"--metric", "NAME", "rgb, cie76 or ciede2000 [cie76]",
         set(options.metric, mosaic::metric_named)},
        {"--detail", "PERCENT", "Compare at a part of the size [100]", set(options.detail, real)},
        {"--scheme", "NAME",
         "Also match hues: complementary, triadic, compound, tetradic, analogous",
         set(options.scheme, mosaic::scheme_named)},
        {"--repeat-range", "CELLS", "Penalise repeats this near; 0 turns that off [3]",
         set(options.repeat_range, number<int>)},
        {"--repeat-penalty", "DISTANCE", "What each adds to a tile's mean distance [4]",
         set(options.repeat_penalty, real)},
        {"--max-uses", "N", "Use no photo more often", set(options.max_uses, whole)},
        {"--use-all", nullptr, "Use every photo", flag(options.use_all)}}},
      {"Picture",
       {{"--width", "PX", "By default, a size fit to print", set(to.picture.width, whole)},
        {"--scale", "FACTOR", "Or a multiple of the target's size", set(to.picture.scale, real)},
        {"--adjust", "0..1", "Move each tile's colour towards its cell's [0]",
         set(to.picture.adjust, real)},
        {"--blend", "0..1", "Lay the target over the mosaic [0]", set(to.picture.blend, real)},
        {"--background", "COLOUR", "Where no cell is: black, white, ff8800 or target [black]",
         set(to.picture.background, background)},
        {"--quality", "1..100", "Of JPEG and WebP [90]", set(to.file.quality, number<int>)}}},
      {"Tiles",
       {{"--tile-size", "PX", "The longer side of the stored tiles [128]",
         set(to.tile_size, whole)},
        {"--crop", "center|entropy", "The part of a photo that is kept [center]",
         set(to.crop, mosaic::crop_named)},
        {"--save-library", "FILE", "Keep the tiles as a .parquet, to give as TILES next time",
         text(to.saved_library)},
        {"--originals", "DATASET", "The photos that a saved library was made from",
         text(to.originals)},
        {"--image", "COLUMN", "The column of images, if there are several", text(to.image)},
        {"--split", "NAME", "The split to read", text(arguments.dataset_options.split)}}}};
}

void check_mosaic_usage(const Arguments& arguments) {
  const MosaicArguments& given = *arguments.mosaic;
  require(!given.output.empty() || !given.placement.empty(),
          "expected -o with the picture to write, such as -o mosaic.jpg");
  require(given.threads >= 0, "--threads: expected 0 or more, but got {}", given.threads);
  if (!given.output.empty()) {
    image::check_encodable({1, 1}, {image::encoding_of(given.output), given.file.quality});
  }
  if (!given.saved_library.empty()) mosaic::check_library_name(given.saved_library);
  if (given.tile_size) mosaic::check_tile_size({*given.tile_size, *given.tile_size});
  mosaic::check_options(given.options);
  mosaic::check_options(given.picture);
}

}  // namespace smalti::cli
