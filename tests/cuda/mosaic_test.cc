#include <gtest/gtest.h>

#include <random>

#include "checkup/specimens.h"

namespace smalti::mosaic {
namespace {

struct Libraries {
  Libraries(int count, Size size) {
    for (Library* library : {&on_cpu, &on_gpu}) checkup::fill_with_pictures(*library, count, size);
  }

  void expect_alike(const Tensor& target, const Options& options) {
    EXPECT_NO_THROW(checkup::expect_same_mosaic(on_cpu.arrange(target, options, {}),
                                                on_gpu.arrange(target, options, {}), ""));
  }

  Library on_cpu{"cpu"};
  Library on_gpu{"cuda"};
};

TEST(MosaicOnGpu, SeededOptionsGiveTheSameTilesAndCosts) {
  Libraries libraries(40, {36, 27});
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    Options options = {.cell = 20 + below(30),
                       .shape = CellShape::parse(std::array{"square", "hexagon", "4:3"}[below(3)]),
                       .steps = below(4) == 0 ? 1 : 0,
                       .metric = static_cast<Metric>(below(3)),
                       .detail = below(2) == 0 ? 100.0 : 5 + below(90),
                       .scheme = static_cast<Scheme>(below(2) * below(6)),
                       .repeat_range = below(4),
                       .repeat_penalty = 1.0 + below(30),
                       .exhaustive = below(6) == 0};
    if (below(4) == 0) options.max_uses = 3;
    libraries.expect_alike(checkup::picture({60 + below(40), 50 + below(30)}, 1 + below(4), seed),
                           options);
  }
}

TEST(MosaicOnGpu, ManyTilesAndEveryTileUsed) {
  Libraries(1500, {8, 8}).expect_alike(checkup::picture({40, 24}, 3, 1), {.cell = 8});
  Libraries(12, {8, 8})
      .expect_alike(checkup::picture({40, 24}, 3, 1), {.cell = 8, .use_all = true});
  Libraries(1, {1, 1}).expect_alike(checkup::picture({3, 2}, 3, 1), {.cell = 1});
}

// opencv 22581. With one tile, a cell's cost is the sum of its colours' distances from that tile's.
TEST(MosaicOnGpu, EveryColourConvertsAlike) {
  Tensor target(DType::kUint8, {4096, 4096, 3});
  uint8_t* pixel = target.values<uint8_t>().data();
  for (uint32_t colour = 0; colour < 1 << 24; ++colour) {
    for (const int shift : {0, 8, 16}) *pixel++ = static_cast<uint8_t>(colour >> shift);
  }
  Libraries(1, {256, 256}).expect_alike(target, {.cell = 256});
}

}  // namespace
}  // namespace smalti::mosaic
