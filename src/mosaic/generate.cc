// From a target to a tile for each cell, on the CPU or a GPU. It needs no dataset.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "mosaic/grid/lay_grid.h"
#include "mosaic/grid/shape.h"
#include "mosaic/library/library.h"
#include "mosaic/search/device_matcher.h"

namespace smalti::mosaic {
namespace {

DeviceLibrary* library_on(std::string_view device) {
  const std::optional<Gpu> gpu = gpu_named(device);
  return gpu ? SMALTI_CUDA_FUNCTION(smalti_cuda_new_library)(*gpu, image::lab_tables()) : nullptr;
}

/// A cell with enough entropy gives way to the smaller ones that cover it.
void lay_sites(Library& library, const Grid& grid, const CellMatcher& matcher, double entropy,
               Ticker& ticker, std::vector<Site>& sites) {
  std::vector<Site>& pending = library.pending;
  std::vector<Site>& children = library.children;
  pending.clear();
  grid.add_first_sites(pending);
  for (int step = 0; step < grid.steps(); ++step) {
    library.splits.resize(pending.size());
    ticker.begin("cells", std::ssize(pending));
    ticker.for_each(std::ssize(pending), [&](int64_t index, int slot) {
      library.splits[index] = matcher.entropy(slot, pending[index]) >= entropy ? 1 : 0;
    });
    children.clear();
    for (size_t index = 0; index < pending.size(); ++index) {
      ticker.tick();
      library.splits[index] != 0 ? grid.add_children(pending[index], children)
                                 : sites.push_back(pending[index]);
    }
    std::ranges::sort(children);
    pending.assign(children.begin(), std::unique(children.begin(), children.end()));
  }
  sites.insert(sites.end(), pending.begin(), pending.end());
}

void omit_sites(const Grid& grid, const Pixels& mask, std::vector<Site>& sites) {
  const auto middle = [](Range range, int64_t from, int64_t to) {
    return (range.begin + range.end) * to / (2 * from);
  };
  std::erase_if(sites, [&](Site site) {
    const Region shown = grid.shown(site);
    return is_on(mask.at(middle(shown.x, grid.target().width, mask.size.width),
                         middle(shown.y, grid.target().height, mask.size.height)));
  });
}

/// Threads cut and search by turns, so the wall time is shared out as their own time was.
void share_out_time(std::span<const MatchScratch> scratch, double seconds, GenerateTimes& times) {
  double cut = 0, match = 0, longest = 0;
  for (const MatchScratch& one : scratch) {
    cut += one.cut_seconds;
    match += one.match_seconds;
    longest = std::max(longest, one.cut_seconds + one.match_seconds);
  }
  const double share = longest > 0 ? longest / (cut + match) : 0;
  times.cut += cut * share;
  times.match = match * share;
  times.assign = seconds - longest;
}

}  // namespace

Library::Library(std::string_view device_name) : device(library_on(device_name)) {}

void Library::set_tiles(std::shared_ptr<const Tiles> changed) {
  offer(changed);
  tiles = std::move(changed);
}

void Library::offer_all_but(const std::vector<std::string>& banned) {
  std::shared_ptr<const Tiles> wanted = banned.empty() ? tiles : without(*tiles, banned);
  if (wanted != offered && *wanted != *offered) offer(std::move(wanted));
}

std::shared_ptr<const Tiles> without(const Tiles& tiles, const std::vector<std::string>& names) {
  const std::set<std::string_view> unwanted(names.begin(), names.end());
  std::set<std::string_view> unseen = unwanted;
  auto others = std::make_shared<Tiles>();
  for (const auto& tile : tiles) {
    unseen.erase(tile->name);
    if (!unwanted.contains(tile->name)) others->push_back(tile);
  }
  if (!unseen.empty()) fail("the library has no tile named \"{}\"", *unseen.begin());
  return others;
}

void Library::offer(std::shared_ptr<const Tiles> changed) {
  if (device) {
    std::vector<const uint8_t*> pixels;
    pixels.reserve(changed->size());
    for (const auto& tile : *changed) pixels.push_back(tile->rgb.data());
    device->set_tiles(tile_size, pixels);
  }
  offered = std::move(changed);
  indexes.clear();
}

Arrangement Library::arrange(const Tensor& target, const Options& options, const Control& control) {
  const double start = now();
  offer_all_but(options.ban);
  require(!offered->empty(), "the library has no tiles left");
  Arrangement made = {target, lay_grid(target, options), options.metric, offered, studio};
  const int range = options.repeat_penalty > 0 ? options.repeat_range : 0;
  const Rules rules = {.tiles = std::ssize(*offered),
                       .repeat_range = range,
                       .repeat_penalty = options.repeat_penalty,
                       .max_uses = options.max_uses,
                       .use_all = options.use_all,
                       .min_distance = options.min_distance.value_or(range > 0 ? 2 : 0)};
  Ticker ticker(control);
  scratch.resize(std::max<size_t>(scratch.size(), ticker.threads()));
  for (MatchScratch& one : scratch) one.cut_seconds = one.match_seconds = 0;

  const Pixels pixels = image::pixels_of(target);
  CellMatcher matcher(pixels, made.grid, options, rules, tile_size, scratch);
  lay_sites(*this, made.grid, matcher, options.entropy, ticker, made.sites);
  if (options.omit.size() > 0) omit_sites(made.grid, as_mask(options.omit, "omit"), made.sites);
  rules.check_feasible(std::ssize(made.sites));
  const double laid = now();

  matcher.prepare(made.sites, *offered, indexes, ticker);
  const double indexed = now();

  made.choices.resize(made.sites.size());
  made.times = {.index = indexed - laid, .cut = laid - start};
  if (device) {
    DeviceMatcher on_device({*device, matcher, made.grid, made.sites, !options.exhaustive, ticker},
                            pixels);
    made.approximate = assigner.assign(made.sites, rules, on_device, ticker, made.choices);
    made.times.match = on_device.seconds();
    made.times.assign = now() - indexed - on_device.seconds();
  } else {
    made.approximate = assigner.assign(made.sites, rules, matcher, ticker, made.choices);
    share_out_time(scratch, now() - indexed, made.times);
  }
  return made;
}

}  // namespace smalti::mosaic
