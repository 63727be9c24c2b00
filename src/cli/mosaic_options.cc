#include <charconv>

#include "base/fail.h"
#include "cli/mosaic_arguments.h"
#include "cli/mosaic_command.h"
#include "mosaic/grid/lay_grid.h"
#include "mosaic/library/detection.h"
#include "mosaic/library/library_file.h"
#include "mosaic/page.h"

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

Take tile_size(MosaicArguments& to) {
  return [&to](std::string_view text) {
    const size_t sign = text.find('x');
    to.has_both_sides = sign != text.npos;
    to.tile_size = {number<int64_t>(text.substr(0, sign)),
                    number<int64_t>(text.substr(to.has_both_sides ? sign + 1 : 0))};
  };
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
        {"-o,--output", "FILE", "The picture: .jpg, .png or .webp, or an .html page that zooms",
         text(to.output)},
        {"--placement", "FILE", "Write each cell's place, tile and cost as JSON",
         text(to.placement)},
        {"--overwrite", nullptr, "Replace existing outputs", flag(to.file.overwrite)},
        {"--threads", "N", "The most threads to use", set(to.threads, number<int>)},
        {"--profile", nullptr, "Show the time by stage", flag(to.profile)}}},
      {"Cells",
       {{"--across", "N", "The number of columns [60]", set(options.across, whole)},
        {"--cell", "PX", "Or a cell's width, in the target's pixels", set(options.cell, whole)},
        {"--shape", "SHAPE",
         "square, hexagon, circle, a ratio such as 4:3, a mask image or a .mcs file",
         text(to.shape)},
        {"--spacing", "X,Y", "Between columns and rows, in the mask's pixels",
         set(options.shape.spacing, shift)},
        {"--alternate-spacing", "X,Y", "The spacing after even columns and rows",
         set(options.shape.alternate_spacing, shift)},
        {"--offset", "X,Y", "Moves odd rows by X, and odd columns by Y", set(to.offset, shift)},
        {"--flip-columns", "h|v|hv", "Mirror the mask in odd columns", set(to.odd_columns, flip)},
        {"--flip-rows", "h|v|hv", "Mirror the mask in odd rows", set(to.odd_rows, flip)},
        {"--steps", "N", "Halve detailed cells up to N times [0]", set(options.steps, number<int>)},
        {"--entropy", "BITS", "The entropy above which a cell is halved [5.6]",
         set(options.entropy, real)},
        {"--omit", "MASK", "Leave out the cells where this image is white", text(to.omit)}}},
      {"Matching",
       {{"--metric", "NAME", "rgb, cie76 or ciede2000 [cie76]",
         set(options.metric, mosaic::metric_named)},
        {"--detail", "PERCENT", "Compare cells at this percentage of their size [100]",
         set(options.detail, real)},
        {"--scheme", "NAME",
         "Also match hues: complementary, triadic, compound, tetradic, analogous",
         set(options.scheme, mosaic::scheme_named)},
        {"--repeat-range", "CELLS",
         "Penalise a photo that repeats within this many cells; 0 is off [8]",
         set(options.repeat_range, number<int>)},
        {"--repeat-penalty", "DISTANCE", "The penalty for a repeat in the next cell [40]",
         set(options.repeat_penalty, real)},
        {"--min-distance", "CELLS", "Keep a photo's copies this far apart [2]",
         set(options.min_distance, number<int>)},
        {"--ban", "NAME", "Leave this photo unused; it may be repeated",
         [&](const std::string& name) { options.ban.push_back(name); }, true},
        {"--max-uses", "N", "Use each photo at most N times", set(options.max_uses, whole)},
        {"--use-all", nullptr, "Use every photo", flag(options.use_all)}}},
      {"Picture",
       {{"--width", "PX", "The picture's width; by default, large enough to print",
         set(to.picture.width, whole)},
        {"--scale", "FACTOR", "Or a multiple of the target's size", set(to.picture.scale, real)},
        {"--print-size", "WxH", "Or the paper to fit, such as 60x40cm or 24x16in",
         [&](const std::string& size) { to.picture.set_print_size(size); }},
        {"--dpi", "N", "Pixels to an inch in print [300]", set(to.picture.dpi, number<int>)},
        {"--adjust", "0..1", "Move each tile's colour towards its cell's [0.5]",
         set(to.picture.adjust, real)},
        {"--blend", "0..1", "Lay the target over the mosaic [0]", set(to.picture.blend, real)},
        {"--background", "COLOUR",
         "Where no cell is: black, white, ff8800, target or transparent [black]",
         [&](const std::string& colour) { to.picture.set_background(colour); }},
        {"--quality", "1..100", "Of JPEG and WebP [90]", set(to.file.quality, number<int>)}}},
      {"Tiles",
       {{"--tile-size", "PX", "The longer side of the stored tiles, or both as WxH [128]",
         tile_size(to)},
        {"--crop", "NAME", "The part of a photo that is kept: center, entropy or detect [center]",
         set(to.crop, mosaic::crop_named)},
        {"--detector", "MODEL", "For detect, such as facebook/detr-resnet-50", text(to.detector)},
        {"--preprocess", "RECIPE", "The detector's preprocessing, if it is a bare ONNX file",
         text(arguments.preprocess)},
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
  if (!given.output.empty()) mosaic::check_output(given.output, {1, 1}, given.picture, given.file);
  mosaic::check_detector(given.crop, !given.detector.empty());
  if (!given.saved_library.empty()) mosaic::check_library_name(given.saved_library);
  if (given.tile_size) mosaic::check_tile_size(*given.tile_size);
  mosaic::check_options(given.options);
  mosaic::check_options(given.picture);
}

}  // namespace smalti::cli
