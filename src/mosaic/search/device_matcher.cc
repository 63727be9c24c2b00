#include "mosaic/search/device_matcher.h"

#include <algorithm>
#include <map>

namespace smalti::mosaic {

DeviceMatcher::DeviceMatcher(const Parts& parts, const Pixels& target)
    : parts_(parts), found_(parts.sites.size()) {
  const double start = now();
  parts_.device.set_target(target, parts_.ticker.threads());
  seconds_ = now() - start;
}

void DeviceMatcher::expect(std::span<const int32_t> cells, std::span<const int32_t> bars,
                           int64_t wanted) {
  const double start = now();
  wanted_ = wanted;
  candidates_.resize(cells.size() * wanted);
  const auto index_of = [&](int32_t cell) { return &parts_.cells.index_for(parts_.sites[cell]); };
  std::vector<int32_t> left(cells.begin(), cells.end());
  for (auto begin = left.begin(); begin != left.end();) {
    const TileIndex* index = index_of(*begin);
    const auto end = std::stable_partition(begin, left.end(),
                                           [&](int32_t cell) { return index_of(cell) == index; });
    search({begin, end}, bars, (begin - left.begin()) * wanted);
    begin = end;
  }
  seconds_ += now() - start;
}

void DeviceMatcher::search(std::span<const int32_t> cells, std::span<const int32_t> bars,
                           int64_t first) {
  const TileIndex& index = parts_.cells.index_for(parts_.sites[cells[0]]);
  std::vector<DeviceCell> cuts;
  cuts.reserve(cells.size());
  // Counting a cut cell's samples is slow, and the cells along an edge are cut alike.
  std::map<std::array<int64_t, 4>, int64_t> samples;
  Query query;
  std::vector<LaneMask> masks;
  for (const int32_t cell : cells) {
    const Region shown = parts_.grid.shown(parts_.sites[cell]);
    const Region part = parts_.cells.part_of(parts_.sites[cell]);
    const auto [known, is_new] =
        samples.try_emplace({part.x.begin, part.x.end, part.y.begin, part.y.end});
    if (is_new) {
      index.sampler().restrict(part, query, masks);
      known->second = query.samples;
    }
    found_[cell] = {first + std::ssize(cuts) * wanted_, known->second};
    cuts.push_back(
        {shown,
         {shown.size(), {}, part.size(), Region::all_of(part.size()), image::Filter::kBox},
         part});
  }
  const DeviceSearch job = {index.on_device(), parts_.cells.turns(), bars, parts_.prunes, wanted_};
  for (size_t done = 0; done < cuts.size(); parts_.ticker.tick()) {
    done += parts_.device.search(job, std::span(cuts).subspan(done),
                                 std::span(candidates_).subspan(first + done * wanted_));
  }
}

int64_t DeviceMatcher::find(int /*slot*/, Site site, const int32_t* times,
                            std::span<Candidate> best) {
  const Found found = found_[std::ranges::lower_bound(parts_.sites, site) - parts_.sites.begin()];
  const Surcharge surcharge = {times, found.samples};
  // A cell is asked for once, so its list may be used up.
  const std::span list = std::span(candidates_).subspan(found.first, wanted_);
  for (Candidate& one : list) one.cost += surcharge.on(one.tile);
  std::ranges::nth_element(list, list.begin() + std::ssize(best) - 1);
  std::ranges::copy(list.first(best.size()), best.begin());
  return found.samples;
}

}  // namespace smalti::mosaic
