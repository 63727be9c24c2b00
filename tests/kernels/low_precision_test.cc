#include "kernels/low_precision/product.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/os/processor.h"
#include "kernels/narrow.h"
#include "kernels/pooling.h"

namespace smalti::kernels {
namespace {

class LowPrecision : public Differential {
 protected:
  /// In pieces, each with scratch of its own.
  void multiply(const LowPrecisionGemm& gemm, StoredRows<float> a, int64_t all_rows,
                const Matrix& b, const float* scale, const Epilogue& epilogue,
                StoredRows<float> c) {
    const Panels layout(b.rows, b.columns);
    const Guarded packed(gemm.packed_size());
    gemm.pack(
        [&](int64_t panel, float* to) {
          layout.pack_panel(b.floats.data(), {b.stride, 1}, panel, to);
        },
        scale, layout.all(), packed.data());
    for (const Range rows : cut(all_rows)) {
      for (const Range panels : cut(layout.count())) {
        const Guarded scratch(ceil_div(static_cast<int64_t>(gemm.scratch_bytes()), 4));
        gemm.run({{a.from(rows.begin, 0)},
                  rows.size(),
                  layout,
                  packed.data(),
                  panels,
                  c.from(rows.begin, 0),
                  epilogue.from(rows.begin, 0)},
                 scratch.data());
      }
    }
  }

  Matrix multiply(const LowPrecisionGemm& gemm, const Matrix& a, const Matrix& b,
                  const float* scale, const Epilogue& epilogue) {
    Matrix c = blank(a.rows, b.columns);
    multiply(gemm, a.view(), a.rows, b, scale, epilogue, c.view());
    return c;
  }

  /// With a step that is a power of two, so that no rounding is left to chance.
  Grid random_grid() {
    return {1.0F / static_cast<float>(1 << pick(3, 6)), static_cast<float>(pick(0, 255))};
  }
};
SMALTI_ON_EVERY_TARGET(LowPrecision);

TEST_P(LowPrecision, EveryTileOfTheProcessorIsFound) {
  const bool is_arm = current_target() == Target::kNeon;
  const auto count = [](std::string_view name) {
    return std::ranges::count(all_tiles(), name, &Tile::name);
  };
  const bool has_vnni = current_target() == Target::kAvx512
                            ? has_feature(Feature::kAvx512Vnni)
                            : current_target() == Target::kAvx2 && has_feature(Feature::kAvxVnni);
  EXPECT_EQ(count("vnni") + count("vnni words"), has_vnni ? 2 : 0);
  const bool is_wide = current_target() == Target::kAvx512;
  EXPECT_EQ(count("amx"), is_wide && has_feature(Feature::kAmx));
  EXPECT_EQ(count("bfloat16"), is_wide && has_feature(Feature::kAvx512Bfloat16));
  EXPECT_EQ(count("dot"), has_feature(Feature::kNeonDot));
  for (const std::string_view name : {"quads", "pairs", "spilled", "centred", "words"})
    EXPECT_EQ(count(name), is_arm ? 0 : 1);
}

TEST_P(LowPrecision, SumsOfWholeWeightsNeverSaturate) {
  for (const Tile& tile : all_tiles()) {
    if (tile.weights == WeightKind::kQuads || tile.weights == WeightKind::kBfloat16) continue;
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
      const LowPrecisionGemm gemm({b.rows, b.columns}, {tile.weights, false, grid}, &tile);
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

// Few spill here, so both pairs and quads run, with sums on either side of what 16 bits hold.
TEST_P(LowPrecision, LevelsAtTheEdgeOfSpillingGiveExactSums) {
  for (const Tile& tile : all_tiles()) {
    if (!tile.spills()) continue;
    for_seeds(150, [&] {
      const Matrix a = blank(pick(1, 60), pick(1, 200));
      const Matrix b = blank(a.columns, pick(2, 70));
      const int64_t zero = tile.levels == Levels::kCentred ? pick(0, 255) : 0;
      const int64_t limit = tile.levels == Levels::kCentred ? 128 : 256;
      const int64_t apart = int64_t{1} << pick(0, 7);
      for (int64_t row = 0; row < a.rows; ++row) {
        for (int64_t first = 0; first < a.columns; first += 8) {
          const int64_t edge = pick(1, apart) > 1 ? 0 : (coin() ? limit : -limit) >> pick(0, 2);
          for (int64_t k = first; k < std::min(first + 8, a.columns); ++k)
            a(row, k) = std::clamp(edge + pick(-1, 1), -zero, 255 - zero);
        }
      }
      for (int64_t at = 0; at < b.rows * b.columns; ++at) {
        const int64_t j = at % b.columns;
        b(at / b.columns, j) = j == 0 ? -128 : j == 1 ? 127 : pick(-128, 127);
      }
      const Quantization quantization = {tile.weights, false, {1, static_cast<float>(zero)}};
      const Matrix c =
          multiply(LowPrecisionGemm({b.rows, b.columns}, quantization, &tile), a, b, nullptr, {});
      for (int64_t at = 0; at < a.rows * b.columns; ++at) {
        float sum = 0;  // It stays below 2^24.
        for (int64_t k = 0; k < a.columns; ++k) sum += a(at / b.columns, k) * b(k, at % b.columns);
        ASSERT_EQ(c(at / b.columns, at % b.columns), sum);
      }
    });
  }
}

TEST_P(LowPrecision, FloatWeightsAreNearAndTheSameOnEveryTile) {
  for_seeds(60, [&] {
    const Matrix a = random(pick(1, 70), pick(1, 300));
    const Matrix b = random(a.columns, pick(1, 100));
    // Equal weights and the highest levels give the largest sums that 16 bits must hold.
    for (int64_t k = 0; k < a.columns; ++k) a(0, k) = b(k, 0) = 3;
    const WeightKind weights = coin() ? WeightKind::kQuads : WeightKind::kBytes;
    std::optional<Matrix> first;
    for (const Tile& tile : all_tiles()) {
      if (tile.weights < weights || tile.weights == WeightKind::kBfloat16) continue;
      const Matrix c = multiply(LowPrecisionGemm({b.rows, b.columns}, {weights, true}, &tile), a, b,
                                nullptr, {});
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

TEST_P(LowPrecision, Bfloat16IsFloat32OnRoundedOperands) {
  for (const Tile& tile : all_tiles()) {
    if (tile.weights != WeightKind::kBfloat16) continue;
    for_seeds(24, [&] {
      const Matrix a = random(pick(1, 70), pick(1, coin() ? 70 : 1500));
      const Matrix b = random(a.columns, pick(1, 200));
      const EpilogueCase end = random_epilogue(a.rows, b.columns);
      const LowPrecisionGemm gemm({b.rows, b.columns}, {tile.weights}, &tile);
      const Matrix c = multiply(gemm, a, b, nullptr, end.epilogue);
      expect_same_bits(c, multiply(gemm, a, b, nullptr, end.epilogue));
      expect_close(c, 10, [&](int64_t row, int64_t j) {
        Expected sum;
        for (int64_t k = 0; k < a.columns; ++k)
          sum.add(double{to_bfloat16(a(row, k))} * to_bfloat16(b(k, j)));
        return end.finish(sum, row, j);
      });
    });
  }
}

TEST_P(LowPrecision, NarrowStorageGivesTheNumbersOfFloat32) {
  for (const Tile& tile : all_tiles()) {
    for_seeds(40, [&] {
      const bool has_bfloat16 = fastest_tile(WeightKind::kBfloat16) != nullptr;
      const bool in_levels =
          tile.weights != WeightKind::kBfloat16 && (!has_bfloat16 || tile.bytes() == 2 || coin());
      const auto grid = [&] { return in_levels ? random_grid() : Grid(); };
      const Matrix a = random(pick(1, 100), coin() ? 8 * pick(1, 25) : pick(1, 200));
      const Matrix b = random(a.columns, pick(1, 150));
      const Quantization quantization = {
          tile.weights == WeightKind::kBfloat16 ? tile.weights : WeightKind::kQuads, true, grid(),
          grid()};
      EpilogueCase end = random_epilogue(a.rows, b.columns);
      end.epilogue.sums = coin() ? grid() : Grid();
      end.epilogue.activation.before = coin() ? grid() : Grid();
      end.epilogue.activation.after = grid();
      const Narrow narrow_a(a, quantization.input), residual(end.residual, quantization.residual);
      const LowPrecisionGemm gemm({b.rows, b.columns}, quantization, &tile);
      const Matrix c = multiply(gemm, a, b, nullptr, end.epilogue);
      const Narrow actual(random(a.rows, b.columns), end.epilogue.activation.after);
      if (end.epilogue.residual.data != nullptr) end.epilogue.residual = residual.view();
      multiply(gemm, narrow_a.view(), a.rows, b, nullptr, end.epilogue, actual.view());
      for (int64_t at = 0; at < a.rows * b.columns; ++at) {
        const float expected = c(at / b.columns, at % b.columns);
        ASSERT_EQ(actual(at / b.columns, at % b.columns),
                  in_levels ? expected : to_bfloat16(expected));
      }
    });
  }
}

// Such layers are finished by a Weaver where there is one, and those that give floats never are.
TEST_P(LowPrecision, WideLayersBetweenLevelsGiveTheLevelsOfFloat32) {
  if (all_tiles().empty()) return;
  for_seeds(120, [&] {
    const bool after_relu = coin();
    const auto grid = [&](bool starts_at_zero) {
      const auto step = static_cast<float>(pick(5, 200)) / 1000;
      return Grid{step, starts_at_zero ? 0 : static_cast<float>(pick(0, 255))};
    };
    const int64_t rows = pick(1, 110);
    const Matrix a = random(rows, 8 * pick(1, 12));
    const Matrix b = random(a.columns, 64 * pick(1, 3));
    const Matrix bias = random(1, b.columns), addend = random(rows, b.columns);
    bias(0, 0) = 1e12F;  // Its levels are beyond int32.
    bias(0, 1) = -1e12F;
    const bool has_residual = coin();
    Quantization quantization = {WeightKind::kBytes, true, grid(after_relu)};
    if (has_residual) quantization.residual = grid(false);
    const Narrow levels(a, quantization.input), residual(addend, quantization.residual);
    Epilogue epilogue = {.bias = coin() ? bias.floats.data() : nullptr};
    if (has_residual) epilogue.residual = residual.view(), epilogue.sums = grid(false);
    if (coin()) epilogue.activation = {Function::kClip, coin() ? 0 : 0.3F, coin() ? kInfinity : 6};
    const Grid result = epilogue.activation.after = grid(after_relu);

    const LowPrecisionGemm gemm({b.rows, b.columns}, quantization);
    const Matrix expected = blank(rows, b.columns);
    const Narrow actual(random(rows, b.columns), result);
    multiply(gemm, levels.view(), rows, b, nullptr, epilogue, expected.view());
    multiply(gemm, levels.view(), rows, b, nullptr, epilogue, actual.view());
    for (int64_t at = 0; at < rows * b.columns; ++at)
      ASSERT_EQ(actual(at / b.columns, at % b.columns), expected(at / b.columns, at % b.columns));
  });
}

TEST_P(LowPrecision, MaximaOfNarrowStorageAreThoseOfFloat32) {
  for_seeds(200, [&] {
    const Window window = {random_axis(pick(1, 3), pick(1, 2), pick(1, 2), 9),
                           random_axis(pick(1, 4), pick(1, 3), pick(1, 2), 30)};
    const Grid grid = coin() ? random_grid() : Grid();
    const Matrix x = random(2 * window.input_pixels(), pick(1, 150));
    const Matrix y = blank(2 * window.output_pixels(), x.columns);
    const Narrow narrow_x(x, grid), actual(random(y.rows, y.columns), grid);
    pool(Pooling::kMax, window, x.columns, x.view(), y.view(), {0, 2 * window.y.output});
    for (const Range rows : cut(2 * window.y.output))
      pool(Pooling::kMax, window, x.columns, narrow_x.view(), actual.view(), rows);
    const Narrow expected(y, grid);
    for (int64_t at = 0; at < y.rows * y.columns; ++at)
      ASSERT_EQ(actual(at / y.columns, at % y.columns), expected(at / y.columns, at % y.columns));
  });
}

TEST_P(LowPrecision, WhatIsNotFiniteSpoilsOnlyItsOwnRowOrColumn) {
  if (all_tiles().empty()) return;
  for (const float bad : {NAN, -NAN, kInfinity, -kInfinity}) {
    const Matrix a = random(5, 37);
    const Matrix b = random(37, 20);
    a(1, pick(0, 36)) = b(pick(0, 36), 2) = bad;
    std::fill_n(&a(3, 0), 37, 0.0F);
    const Matrix c = multiply(
        LowPrecisionGemm({37, 20}, {coin() ? WeightKind::kQuads : WeightKind::kBytes, true}), a, b,
        nullptr, {});
    for (int64_t at = 0; at < 100; ++at)
      EXPECT_EQ(std::isnan(c(at / 20, at % 20)), at / 20 == 1 || at % 20 == 2);
    EXPECT_EQ(c(3, 0), 0);
  }
}

}  // namespace
}  // namespace smalti::kernels
