#include "mosaic/search/cell_matcher.h"

#include <algorithm>
#include <cmath>

#include "mosaic/grid/entropy.h"
#include "mosaic/search/hue.h"

namespace smalti::mosaic {
namespace {

/// Where a part of a cell's box falls, once the box has this length. It is at least a pixel.
Range part_within(Range part, Range box, int64_t length) {
  const auto scaled = [&](int64_t at) {
    return ((at - box.begin) * length + box.size() / 2) / box.size();
  };
  const int64_t begin = std::clamp<int64_t>(scaled(part.begin), 0, length - 1);
  return {begin, std::clamp(scaled(part.end), begin + 1, length)};
}

}  // namespace

CellMatcher::CellMatcher(const Pixels& target, const Grid& grid, const Options& options,
                         const Rules& rules, Size tile_size, std::span<MatchScratch> scratch)
    : target_(target), grid_(grid), options_(options), rules_(rules), scratch_(scratch) {
  // Full detail is all that both the target and the tiles have. Every step is sampled as densely,
  // so that costs can be weighed against each other.
  const double width = grid.width(0), height = grid.height(0);
  const double density = options.detail / 100 *
                         std::min({1.0, static_cast<double>(tile_size.width) / width,
                                   static_cast<double>(tile_size.height) / height,
                                   Sampler::kLongestSide / std::max(width, height)});
  const auto samples = [&](double length) { return std::max(std::round(length * density), 1.0); };
  for (int step = 0; step <= grid.steps(); ++step) {
    for (int flip = 0; flip < Grid::kFlips; ++flip) {
      forms_.push_back(
          {grid.outline(flip).scaled(samples(grid.width(step)), samples(grid.height(step)))});
    }
  }
}

void CellMatcher::prepare(std::span<const Site> sites, const Tiles& tiles, IndexCache& cache,
                          Ticker& ticker) {
  cache.start_mosaic();
  for (const Site site : sites) {
    Form& form = forms_[form_of(site)];
    if (form.index == nullptr)
      form.index = &cache.get(tiles, form.outline, options_.metric, ticker);
  }
}

std::span<const int> CellMatcher::turns() const {
  static const std::array<std::vector<int>, 6> kTurns = {
      {{}, {180}, {120, 240}, {150, 210}, {90, 180, 270}, {30, 60, 90}}};
  return kTurns.at(static_cast<size_t>(options_.scheme));
}

Region CellMatcher::part_of(Site site) const {
  const Outline& outline = forms_[form_of(site)].outline;
  const Size size = outline.size();
  const Region box = grid_.box(site);
  const Region shown = grid_.shown(site);
  const Region part = {part_within(shown.x, box.x, size.width),
                       part_within(shown.y, box.y, size.height)};
  // A sliver may miss every sample, and still needs a tile of its colour.
  return outline.meets(part) ? part : Region::all_of(size);
}

Region CellMatcher::cut(Site site, std::vector<uint8_t>& rgb) const {
  const Size size = forms_[form_of(site)].outline.size();
  const Region shown = grid_.shown(site);
  const Region part = part_of(site);
  rgb.resize(size.width * size.height * 3);
  resize_into(target_.crop(shown), part.size(), Region::all_of(part.size()), image::Filter::kBox,
              &rgb[(part.y.begin * size.width + part.x.begin) * 3], size.width * 3);
  return part;
}

double CellMatcher::entropy(int slot, Site site) const {
  std::vector<uint8_t>& rgb = scratch_[slot].rgb;
  const Region part = cut(site, rgb);
  const Outline& outline = forms_[form_of(site)].outline;
  const Pixels pixels = {rgb.data(), outline.size(), 3};
  GreyHistogram greys;
  for (int64_t y = part.y.begin; y < part.y.end; ++y) {
    for (const Range run : outline.row(y)) {
      const Range columns = overlap(run, part.x);
      for (int64_t x = columns.begin; x < columns.end; ++x) greys.add(pixels.at(x, y), true);
    }
  }
  return greys.bits();
}

int64_t CellMatcher::find(int slot, Site site, const int32_t* times, std::span<Candidate> best) {
  const double start = now();
  MatchScratch& scratch = scratch_[slot];
  const TileIndex& index = index_for(site);
  const Sampler& sampler = index.sampler();
  const std::span<const int> turns = this->turns();
  if (scratch.patches.size() <= turns.size()) scratch.patches.resize(turns.size() + 1);
  const std::span patches = std::span(scratch.patches).first(turns.size() + 1);

  Query query = {patches};
  sampler.restrict(cut(site, scratch.rgb), query, scratch.masks);
  for (Patch& patch : patches) patch.pixels.resize(sampler.bundles());
  sampler.convert(scratch.rgb.data(), patches.back().pixels.data());
  for (size_t turn = 0; turn < turns.size(); ++turn) {
    scratch.turned.resize(scratch.rgb.size());
    for (size_t at = 0; at < scratch.rgb.size(); at += 3) {
      turn_hue(&scratch.rgb[at], turns[turn], &scratch.turned[at]);
    }
    sampler.convert(scratch.turned.data(), patches[turn].pixels.data());
  }
  const double converted = now();

  // Bounds do not pay when most of the tiles are wanted.
  const bool prune = !options_.exhaustive && 2 * (std::ssize(best) - 1) < rules_.tiles;
  for (Patch& patch : patches) {
    if (prune) sampler.summarise(patch.pixels.data(), patch.blocks.data(), patch.segments);
  }
  scratch.searcher.find(prune ? Searcher::Method::kPruned : Searcher::Method::kExhaustive,
                        index.arrays(), query, {times, query.samples}, best);
  scratch.cut_seconds += converted - start;
  scratch.match_seconds += now() - converted;
  return query.samples;
}

}  // namespace smalti::mosaic
