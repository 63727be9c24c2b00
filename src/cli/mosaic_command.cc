#include "cli/mosaic_command.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/os/staged_output.h"
#include "cli/mosaic_arguments.h"
#include "cli/mosaic_progress.h"
#include "cli/report.h"
#include "dataset/identity.h"
#include "mosaic/messages.h"

namespace smalti::cli {
namespace {

namespace fs = std::filesystem;
using Stages = std::vector<std::pair<std::string, double>>;

mosaic::Options complete_options(const MosaicArguments& given) {
  mosaic::Options options = given.options;
  mosaic::CellShape shape = mosaic::CellShape::parse(given.shape);
  if (options.shape.spacing) {
    shape.spacing = options.shape.spacing;
    shape.alternate_spacing.reset();
  }
  if (options.shape.alternate_spacing) shape.alternate_spacing = options.shape.alternate_spacing;
  shape.offset = given.offset.value_or(shape.offset);
  shape.odd_columns = given.odd_columns.value_or(shape.odd_columns);
  shape.odd_rows = given.odd_rows.value_or(shape.odd_rows);
  options.shape = std::move(shape);
  if (!given.omit.empty()) options.omit = mosaic::read_mask(given.omit);
  return options;
}

void check_outputs(const MosaicArguments& given, const Dataset& source,
                   const std::optional<Dataset>& originals) {
  std::set<fs::path> taken;
  for (const fs::path& path : {given.output, given.placement, given.saved_library}) {
    if (path.empty()) continue;
    require(taken.insert(fs::weakly_canonical(fs::absolute(path))).second,
            "{} is given twice, but each output needs a file of its own", path.native());
    dataset::check_apart(source_of(source), path);
    if (originals) dataset::check_apart(source_of(*originals), path);
    const StagedOutput trial(
        OutputPath(path, {given.file.overwrite, {given.target, given.omit, given.shape}}));
  }
}

void warn(const std::string& text) {
  fmt::print(stderr, "smalti: {}\n", shown(in_command_terms(text)));
}

void print_profile(const Stages& stages, double seconds) {
  Table table("<>>");
  table.add({"stage", "time", "share"});
  for (const auto& [name, part] : stages) table.add({name, duration(part), percent(part, seconds)});
  table.add({"wall", duration(seconds), percent(seconds, seconds)});
  table.print();
}

void report(const Arguments& arguments, const Dataset& source, const mosaic::TileLibrary& library,
            const mosaic::Mosaic& made, const mosaic::SaveSummary& picture, const Stages& stages,
            double seconds) {
  const std::vector<mosaic::Cell> cells = made.cells();
  std::set<const char*> used;
  for (const mosaic::Cell& cell : cells) used.insert(cell.tile.data());
  if (arguments.json) {
    Json skipped = Json::array();
    for (const auto& [name, reason] : library.skipped()) {
      skipped.push_back({{"name", name}, {"reason", reason}});
    }
    Json by_stage;
    for (const auto& [name, part] : stages) by_stage[name] = part;
    return print_json({{"width", picture.size.width},
                       {"height", picture.size.height},
                       {"cells", cells.size()},
                       {"tiles", library.size()},
                       {"used", used.size()},
                       {"skipped", skipped},
                       {"left_out", to_json(source.left_out())},
                       {"error", made.error()},
                       {"approximate", made.approximate()},
                       {"seconds", seconds},
                       {"stages", by_stage}});
  }
  const std::string size = fmt::format("{}x{} pixels, ", picture.size.width, picture.size.height);
  fmt::print(stderr, "{}{} from {} of {}, mean distance {:.2f}, in {}\n",
             picture.size.width > 0 ? size : "", counted(std::ssize(cells), "cell"), used.size(),
             counted(library.size(), "photo"), made.error(), duration(seconds));
  fmt::print(stderr, "{}", left_out_line(source));
  if (made.approximate()) {
    fmt::print(stderr,
               "the assignment is approximate; it is optimal up to 10,000 cells with "
               "--repeat-range 0\n");
  }
  if (arguments.mosaic->profile) print_profile(stages, seconds);
}

}  // namespace

void make_mosaic(const Arguments& arguments) {
  const MosaicArguments& given = *arguments.mosaic;
  const double start = now();
  Stages stages;
  auto lap = [&, last = start](const char* name) mutable {
    const double end = now();
    stages.emplace_back(name, end - std::exchange(last, end));
  };

  const mosaic::Options options = complete_options(given);
  const Tensor target = mosaic::read_photo(given.target);
  lap("target");
  const Dataset source = arguments.open_dataset();
  const auto originals =
      given.originals.empty() ? std::nullopt : std::optional(Dataset::open(given.originals));
  const InterruptScope interrupts;
  check_outputs(given, source, originals);
  if (!given.output.empty()) check_ahead(target, options, given.output, given.picture, given.file);
  check_ahead(target, options, source.size());

  MosaicProgress bar;
  const mosaic::Control control = {given.threads, [&](const mosaic::Progress& progress) {
                                     if (interrupts.interrupted()) throw CancelledError("stopped");
                                     bar.update(progress);
                                   }};
  mosaic::LibraryOptions tiles = {.size = given.tile_size, .crop = given.crop};
  if (!given.has_both_sides) tiles.shape = options.shape;
  if (!given.detector.empty()) {
    const auto& locate = arguments.services.locate;
    tiles.detector = Model::load(locate ? locate(given.detector) : given.detector);
    tiles.detector_recipe = recipe_for(*tiles.detector, arguments.preprocess);
  }
  const mosaic::TileLibrary library(source, tiles, {given.image, originals}, control,
                                    arguments.device);
  if (!given.saved_library.empty())
    library.save(given.saved_library, given.file.overwrite, control);
  bar.erase();
  for (const std::string& line : mosaic::describe_skipped(library.skipped(), 10)) warn(line);
  lap("library");

  const mosaic::Mosaic made = library.generate(target, options, control);
  const mosaic::SaveSummary picture =
      given.output.empty() ? mosaic::SaveSummary()
                           : made.save(given.output, given.picture, given.file, control);
  if (!given.placement.empty()) {
    StagedOutput placement(OutputPath(given.placement, {given.file.overwrite}));
    placement.file().append(made.placement());
    placement.commit();
  }
  bar.erase();
  if (picture.enlarged > 0) warn(mosaic::describe_enlarged(picture.enlarged));

  const mosaic::GenerateTimes times = made.times();
  stages.insert(stages.end(), {{"index", times.index},
                               {"cut", times.cut},
                               {"match", times.match},
                               {"assign", times.assign},
                               {"render", picture.render},
                               {"encode", picture.encode}});
  report(arguments, source, library, made, picture, stages, now() - start);
}

}  // namespace smalti::cli
