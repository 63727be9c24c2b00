#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "mosaic/search/tile_index.h"
#include "support/targets.h"

namespace smalti::mosaic {
namespace {

/// A ramp, with noise that is often none: bounds are then tight, and rounding would show.
std::vector<uint8_t> picture(Size size, int spread, std::mt19937& random) {
  const uint32_t noise = random() % 2 == 0 ? 1 : 1 + random() % spread;
  const int64_t slope = random() % 2 * (random() % 3);
  const std::array base = {random() % spread, random() % spread, random() % spread};
  std::vector<uint8_t> rgb(size.width * size.height * 3);
  for (int64_t i = 0; i < std::ssize(rgb); ++i) {
    rgb[i] = base[i % 3] + slope * (i / 3 % size.width) + random() % noise;
  }
  return rgb;
}

Range some_of(int64_t length, std::mt19937& random) {
  const int64_t begin = random() % 3 == 0 ? random() % length : 0;
  return {begin, random() % 3 == 0 ? begin + 1 + static_cast<int64_t>(random() % (length - begin))
                                   : length};
}

using Search = OnEveryTarget;
SMALTI_ON_EVERY_TARGET(Search);

TEST_P(Search, PruningFindsWhatComparingEverythingDoes) {
  const Control control = {.threads = 1};
  Ticker ticker(control);
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto between = [&](int64_t least, int64_t most) -> int64_t {
      return least + random() % (most - least + 1);
    };
    const Size size = {between(1, 48), between(1, 48)};
    const int spread = seed % 2 == 0 ? 4 : 256;
    std::vector<uint8_t> mask(size.width * size.height, 255);
    for (size_t i = 1; seed % 4 == 0 && i < mask.size(); ++i) mask[i] = random();
    Tiles tiles;
    for (int64_t left = between(1, seed % 5 == 0 ? 600 : 80); left > 0; --left) {
      const bool twin = !tiles.empty() && random() % 8 == 0;
      tiles.push_back(twin ? tiles[random() % tiles.size()]
                           : std::make_shared<Tile>(Tile{"", size, picture(size, spread, random)}));
    }
    const TileIndex index(
        tiles, Sampler(Outline({mask.data(), size, 1}), static_cast<Metric>(seed % 3)), ticker);

    for (int cell = 0; cell < 6; ++cell) {
      std::vector<Patch> patches(between(1, 2));
      for (Patch& patch : patches) {
        patch.pixels.resize(index.sampler().bundles());
        index.sampler().convert(picture(size, spread, random).data(), patch.pixels.data());
        index.sampler().summarise(patch.pixels.data(), patch.blocks.data(), patch.segments);
      }
      Query query = {patches};
      std::vector<LaneMask> masks;
      index.sampler().restrict({some_of(size.width, random), some_of(size.height, random)}, query,
                               masks);
      std::vector<int32_t> times(tiles.size());
      for (size_t tile = 1; tile < times.size(); ++tile) times[tile] = between(-1, 2);
      const Surcharge surcharge = {times.data(), cell == 0 ? int64_t{1} << 40 : between(0, 9999)};
      const int64_t allowed = std::ranges::count_if(times, [](int32_t n) { return n >= 0; });

      const auto best = [&, count = std::min(allowed, between(1, 4))](Searcher::Method method) {
        std::vector<Candidate> found(count);
        Searcher().find(method, index.arrays(), query, surcharge, found);
        std::ranges::sort(found);
        return found;
      };
      ASSERT_EQ(best(Searcher::Method::kPruned), best(Searcher::Method::kExhaustive))
          << "seed " << seed << ", cell " << cell;
    }
  }
}

}  // namespace
}  // namespace smalti::mosaic
