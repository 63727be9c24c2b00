#include "kernels/integer/integer_gemm.h"

#include <algorithm>
#include <cmath>

#include "base/os/processor.h"
#include "kernels/differential.h"

namespace smalti::kernels {
namespace {

class IntegerProduct : public Differential {
 protected:
  /// In pieces, each with scratch of its own.
  Matrix multiply(const IntegerGemm& gemm, const Matrix& a, const Matrix& b, const float* scale,
                  const Epilogue& epilogue) {
    const Panels layout(b.rows, b.columns);
    const Guarded packed(gemm.packed_size());
    gemm.pack(
        [&](int64_t panel, float* to) {
          layout.pack_panel(b.floats.data(), {b.stride, 1}, panel, to);
        },
        scale, layout.all(), packed.data());
    Matrix c = blank(a.rows, b.columns);
    for (const Range rows : cut(a.rows)) {
      for (const Range panels : cut(layout.count())) {
        const Guarded scratch(ceil_div(static_cast<int64_t>(gemm.scratch_bytes()), 4));
        gemm.run({{a.view().from(rows.begin, 0)},
                  rows.size(),
                  layout,
                  packed.data(),
                  panels,
                  c.view().from(rows.begin, 0),
                  epilogue.from(rows.begin, 0)},
                 scratch.data());
      }
    }
    return c;
  }
};
SMALTI_ON_EVERY_TARGET(IntegerProduct);

TEST_P(IntegerProduct, NoTileIsLostToItsOwnCheck) {
  const bool is_arm = current_target() == Target::kNeon;
  const auto count = [](std::string_view name) {
    return std::ranges::count(integer_tiles(), name, &IntegerTile::name);
  };
  const bool has_vnni = current_target() == Target::kAvx512
                            ? has_feature(Feature::kAvx512Vnni)
                            : current_target() == Target::kAvx2 && has_feature(Feature::kAvxVnni);
  EXPECT_EQ(count("vnni") + count("vnni words"), has_vnni ? 2 : 0);
  EXPECT_EQ(count("dot"), has_feature(Feature::kNeonDot));
  for (const std::string_view name : {"quads", "pairs", "words"})
    EXPECT_EQ(count(name), is_arm ? 0 : 1);
}

TEST_P(IntegerProduct, SumsOfWholeWeightsNeverSaturate) {
  for (const IntegerTile& tile : integer_tiles()) {
    if (tile.weights == WeightRange::kQuads) continue;
    const int64_t most = std::array{0, 64, 127, 255}[static_cast<size_t>(tile.weights)];
    for_seeds(40, [&] {
      const Matrix a = blank(pick(1, 70), pick(1, coin() ? 40 : 700));
      const Matrix b = blank(a.columns, pick(1, 100));
      const Grid grid = {0.25F, static_cast<float>(coin() ? 0 : pick(0, 255))};
      const bool is_extreme = coin();
      for (int64_t k = 0; k < a.columns; ++k) {
        for (int64_t row = 0; row < a.rows; ++row)
          a(row, k) = grid.step * (pick(is_extreme ? 250 : -20, 275) - grid.zero + 0.25F);
        for (int64_t j = 0; j < b.columns; ++j)
          b(k, j) = is_extreme ? (j % 2 == 0 ? most : -most) : pick(-most, most);
      }
      const std::vector<float> scale(b.columns, 1.0F / 4096);
      const EpilogueCase end = random_epilogue(a.rows, b.columns);
      const IntegerGemm gemm({b.rows, b.columns}, {tile.weights, grid}, &tile);
      expect_close(
          multiply(gemm, a, b, scale.data(), end.epilogue), 10, [&](int64_t row, int64_t j) {
            double sum = 0;
            for (int64_t k = 0; k < a.columns; ++k)
              sum +=
                  double{std::clamp(a(row, k) - grid.step / 4, grid.low(), grid.high())} * b(k, j);
            return end.finish({sum / 4096, std::abs(sum) / 4096}, row, j);
          });
    });
  }
}

TEST_P(IntegerProduct, FloatWeightsAreNearAndTheSameOnEveryTile) {
  for_seeds(60, [&] {
    const Matrix a = random(pick(1, 70), pick(1, 300));
    const Matrix b = random(a.columns, pick(1, 100));
    // Equal weights and the highest levels give the largest sums that 16 bits must hold.
    for (int64_t k = 0; k < a.columns; ++k) a(0, k) = b(k, 0) = 3;
    std::optional<Matrix> first;
    for (const IntegerTile& tile : integer_tiles()) {
      const Matrix c = multiply(IntegerGemm({b.rows, b.columns}, {}, &tile), a, b, nullptr, {});
      expect_same_bits(first.value_or(c), c);
      first = c;
    }
    for (int64_t at = 0; first && at < a.rows * b.columns; ++at) {
      double sum = 0;
      double squares[2] = {};
      for (int64_t k = 0; k < a.columns; ++k) {
        sum += a(at / b.columns, k) * b(k, at % b.columns);
        squares[0] += std::pow(a(at / b.columns, k), 2);
        squares[1] += std::pow(b(k, at % b.columns), 2);
      }
      ASSERT_NEAR((*first)(at / b.columns, at % b.columns), sum,
                  0.025 * std::sqrt(squares[0] * squares[1]));
    }
  });
}

TEST_P(IntegerProduct, WhatIsNotFiniteSpoilsOnlyItsOwnRowOrColumn) {
  if (integer_tiles().empty()) return;
  for (const float bad : {NAN, -NAN, kInfinity, -kInfinity}) {
    const Matrix a = random(5, 37);
    const Matrix b = random(37, 20);
    a(1, pick(0, 36)) = b(pick(0, 36), 2) = bad;
    std::fill_n(&a(3, 0), 37, 0.0F);
    const Matrix c = multiply(IntegerGemm({37, 20}, {}), a, b, nullptr, {});
    for (int64_t at = 0; at < 100; ++at)
      EXPECT_EQ(std::isnan(c(at / 20, at % 20)), at / 20 == 1 || at % 20 == 2);
    EXPECT_EQ(c(3, 0), 0);
  }
}

}  // namespace
}  // namespace smalti::kernels
