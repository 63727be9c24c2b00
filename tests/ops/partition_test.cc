#include "ops/framework/partition.h"

#include <gtest/gtest.h>

#include <random>

namespace smalti::ops {
namespace {

TEST(Partition, CoversEveryOutputOnceAndFeedsMostThreads) {
  std::mt19937 random(0);
  const auto pick = [&](int high) { return std::uniform_int_distribution(1, high)(random); };
  for (int round = 0; round < 2000; ++round) {
    const int threads = pick(round % 2 == 0 ? 4 : 64);
    const int64_t batch = round % 3 == 0 ? pick(12) : 1;
    const int64_t rows = pick(400);
    const kernels::Panels layout(8, pick(600));
    SCOPED_TRACE(round);
    const Partition pieces(threads, batch, rows, layout);
    std::vector<int> visits(batch * rows * layout.count());
    for (int64_t index = 0; index < pieces.count(); ++index) {
      const auto [some, part, panels] = pieces[index];
      ASSERT_GT(some.size() * part.size() * panels.size(), 0);
      for (int64_t i = some.begin; i < some.end; ++i) {
        for (int64_t row = part.begin; row < part.end; ++row) {
          for (int64_t p = panels.begin; p < panels.end; ++p)
            ++visits[(i * rows + row) * layout.count() + p];
        }
      }
    }
    ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(visits));
    ASSERT_GE(2 * pieces.count(),
              std::min<int64_t>(threads, batch * ceil_div(rows, 6) * layout.count()));
  }
}

}  // namespace
}  // namespace smalti::ops
