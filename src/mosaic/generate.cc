// From a target to a tile for each cell.
#include <algorithm>

#include "base/fail.h"
#include "mosaic/library.h"
#include "mosaic/plan.h"
#include "mosaic/shape.h"

namespace smalti::mosaic {
namespace {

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

Mosaic TileLibrary::generate(const Tensor& target, const Options& options,
                             const Control& control) const {
  Library& library = *library_;
  const std::lock_guard lock(library.mutex);
  const double start = now();
  require(!library.tiles->empty(), "the library has no tiles left");
  auto made = std::make_shared<Arrangement>(Arrangement{
      target, plan_grid(target, options), options.metric, library.tiles, library.studio});
  const Rules rules = {std::ssize(*library.tiles),
                       options.repeat_penalty > 0 ? options.repeat_range : 0,
                       options.repeat_penalty, options.max_uses, options.use_all};
  Ticker ticker(control);
  library.scratch.resize(std::max<size_t>(library.scratch.size(), ticker.threads()));
  for (MatchScratch& one : library.scratch) one.cut_seconds = one.match_seconds = 0;

  CellMatcher matcher(image::pixels_of(target), made->grid, options, rules, library.tile_size,
                      library.scratch);
  lay_sites(library, made->grid, matcher, options.entropy, ticker, made->sites);
  if (options.omit.size() > 0) omit_sites(made->grid, as_mask(options.omit, "omit"), made->sites);
  rules.check_feasible(std::ssize(made->sites));
  const double laid = now();

  matcher.prepare(made->sites, *library.tiles, library.indexes, ticker);
  const double indexed = now();

  made->choices.resize(made->sites.size());
  made->approximate = library.assigner.assign(made->sites, rules, matcher, ticker, made->choices);
  made->times = {.index = indexed - laid, .cut = laid - start};
  share_out_time(library.scratch, now() - indexed, made->times);
  return Mosaic(std::move(made));
}

}  // namespace smalti::mosaic
