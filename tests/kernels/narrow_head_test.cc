#include "kernels/low_precision/narrow_head.h"

#include <cmath>

#include "kernels/narrow.h"

namespace smalti::kernels {
namespace {

class Head : public Differential {
 protected:
  void for_tiles(int seeds, FunctionRef<void(const Tile&)> check) {
    for (const Tile& tile : all_tiles()) {
      if (tile.bytes() == 2) for_seeds(seeds, [&] { check(tile); });
    }
  }

  static void attend(const Tile& tile, HeadShape shape, StoredRows<float> queries, int64_t rows,
                     StoredRows<float> keys, StoredRows<float> values, float scale,
                     StoredRows<float> result) {
    const Guarded scratch(ceil_div(NarrowHead::scratch_bytes(tile, shape), 4));
    NarrowHead head(tile, shape, keys, values, scratch.data());
    for (int64_t first = 0; first < rows; first += tile.most_rows) {
      const int64_t count = std::min(tile.most_rows, rows - first);
      head.score(queries.from(first, 0), count);
      head.mix(scale, false, result.from(first, 0), count);
    }
  }

  Matrix attend(const Tile& tile, const Matrix& q, const Matrix& k, const Matrix& v, float scale) {
    Matrix y = blank(q.rows, v.columns);
    attend(tile, {k.rows, k.columns, v.columns}, q.view(), q.rows, k.view(), v.view(), scale,
           y.view());
    return y;
  }

  static std::vector<double> weights_of(const Matrix& q, int64_t row, const Matrix& k,
                                        float scale) {
    std::vector<double> weights(k.rows);
    for (int64_t key = 0; key < k.rows; ++key) {
      for (int64_t i = 0; i < k.columns; ++i) weights[key] += double{q(row, i)} * k(key, i) * scale;
    }
    const double most = std::ranges::max(weights);
    double sum = 0;
    for (double& weight : weights) sum += weight = std::exp(weight - most);
    for (double& weight : weights) weight /= sum;
    return weights;
  }
};
SMALTI_ON_EVERY_TARGET(Head);

TEST_P(Head, IsAttentionWithinTheRoundingOfItsWeights) {
  for_tiles(60, [&](const Tile& tile) {
    const Matrix q = random(pick(1, 50), pick(1, 90));
    const Matrix k = random(pick(1, 150), q.columns), v = random(k.rows, pick(1, 140));
    const Narrow narrow[] = {{q, {}}, {k, {}}, {v, {}}};
    const float scale = static_cast<float>(pick(1, 16)) / 8 / std::sqrt(q.columns * 1.0F);
    const Matrix y = attend(tile, q, k, v, scale);
    std::vector<double> weights;
    const bool is_bfloat16 = tile.weights == WeightKind::kBfloat16;
    expect_close(y, is_bfloat16 ? 0x1p24 / 240 : 0x1p24 / 400, [&](int64_t row, int64_t column) {
      if (column == 0) weights = weights_of(q, row, k, scale);
      Expected sum;
      for (int64_t key = 0; key < k.rows; ++key) sum.add(weights[key] * v(key, column));
      if (!is_bfloat16) sum.magnitude = 1;
      return sum;
    });
    if (!is_bfloat16) return;
    const Matrix unused = blank(y.rows, y.columns);
    const Narrow got(unused, {}), wanted(y, {});
    attend(tile, {k.rows, k.columns, v.columns}, narrow[0].view(), q.rows, narrow[1].view(),
           narrow[2].view(), scale, got.view());
    expect_close(y, 0, [&](int64_t row, int64_t column) { return Expected{got(row, column)}; });
  });
}

TEST_P(Head, TheLargestSumsDoNotOverflow) {
  for_tiles(8, [&](const Tile& tile) {
    const Matrix q = blank(2, pick(1, 300));
    const Matrix k = blank(coin() ? kMostKeysInWords : 1 << pick(1, 10), q.columns);
    const Matrix v = blank(k.rows, 1);
    // Each query matches every other key, as closely as can be.
    for (int64_t key = 0; key < k.rows; ++key) {
      v(key, 0) = key % 2 == 0 ? 0x1p40F : -0x1p40F;
      std::fill_n(&k(key, 0), k.columns, v(key, 0));
      if (key < 2) std::fill_n(&q(key, 0), q.columns, v(key, 0));
    }
    expect_close(attend(tile, q, k, v, 1), 0x1p24 / 240, [&](int64_t row, int64_t) {
      return Expected{v(row, 0), 0x1p40};
    });
  });
}

TEST_P(Head, ManyEqualWeightsStillAddUpToOne) {
  for_tiles(12, [&](const Tile& tile) {
    const Matrix q = random(1, 1), k = blank(pick(1000, kMostKeysInWords), 1);
    for (int64_t key = 0; key < k.rows; ++key) k(key, 0) = 1;
    expect_close(attend(tile, q, k, k, 1), 0x1p24 / 125, [](int64_t, int64_t) {
      return Expected{1, 1};
    });
  });
}

TEST_P(Head, ANanReachesAllThatDependsOnItAndNoOtherQuery) {
  for_tiles(20, [&](const Tile& tile) {
    const Matrix all[] = {random(9, 40), random(9, 40), random(9, 1)};
    const Matrix clean = attend(tile, all[0], all[1], all[2], 1);
    const int64_t operand = pick(0, 2), spoiled = pick(0, 8);
    all[operand](spoiled, pick(0, all[operand].columns - 1)) = NAN;
    expect_close(attend(tile, all[0], all[1], all[2], 1), 0, [&](int64_t row, int64_t) {
      return Expected{operand > 0 || row == spoiled ? NAN : clean(row, 0)};
    });
  });
}

}  // namespace
}  // namespace smalti::kernels
