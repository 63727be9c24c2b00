#include "kernels/reduction.h"

#include <cmath>

#include "kernels/differential.h"
#include "kernels/narrow.h"

namespace smalti::kernels {
namespace {

using Reduction = Differential;
SMALTI_ON_EVERY_TARGET(Reduction);

TEST_P(Reduction, SumsHaveTheSameBitsInBothLayouts) {
  for_seeds(60, [&] {
    const Matrix x = random(pick(1, 300), pick(1, coin() ? 9 : 70));
    const Matrix transposed = blank(x.columns, x.rows);
    for (int64_t i = 0; i < x.rows; ++i) {
      for (int64_t j = 0; j < x.columns; ++j) transposed(j, i) = x(i, j);
    }
    const Matrix along = blank(1, x.rows);
    const Matrix across = blank(1, x.rows);
    sum_rows(x.view(), x.rows, x.columns, 3, along.floats.data());
    sum_columns(transposed.view(), x.columns, x.rows, 3, across.floats.data());
    expect_same_bits(along, across);
    expect_close(along, 8, [&](int64_t, int64_t row) {
      Expected sum;
      for (int64_t j = 0; j < x.columns; ++j) sum.add(x(row, j) / 3.0);
      return sum;
    });
  });
}

TEST_P(Reduction, DeviationsOfLevels) {
  for_seeds(100, [&] {
    const Matrix x = random(pick(1, 40), pick(1, 300)), means = random(1, x.columns);
    const Grid grid = {0.01F, 90};
    const Narrow levels(x, grid);
    const Matrix of_floats = blank(1, x.columns), of_levels = blank(1, x.columns);
    const float* centres = means.floats.data();
    sum_columns(x.view(), x.rows, x.columns, 1, of_floats.floats.data(), centres);
    sum_columns(levels.view(), x.rows, x.columns, 1, of_levels.floats.data(), centres, grid);
    expect_same_bits(of_floats, of_levels);
    expect_close(of_floats, 8, [&](int64_t, int64_t column) {
      Expected sum;
      for (int64_t i = 0; i < x.rows; ++i)
        sum.add(std::pow(double{x(i, column)} - centres[column], 2));
      return sum;
    });
  });
}

TEST_P(Reduction, Softmax) {
  for_seeds(100, [&] {
    const Matrix x = random(pick(1, 20), pick(2, 100));
    x(0, pick(0, x.columns - 1)) = -kInfinity;  // as under a mask

    const Matrix y = blank(x.rows, x.columns);
    const float scale = coin() ? 1 : 0.25F;
    softmax(x.view(), y.view(), x.rows, x.columns, scale);
    expect_close(y, 20, [&](int64_t row, int64_t column) {
      double total = 0;
      for (int64_t j = 0; j < x.columns; ++j) total += std::exp(double{x(row, j)} * scale);
      const double share = std::exp(double{x(row, column)} * scale) / total;
      return Expected{share, share};
    });
  });
}

TEST_P(Reduction, LayerNorm) {
  for_seeds(100, [&] {
    const Matrix x = random(pick(1, 10), pick(4, 100));
    const Matrix scale = random(1, x.columns);
    const Matrix bias = random(1, x.columns);
    const bool has_bias = coin();
    const Matrix y = blank(x.rows, x.columns);
    layer_norm(x.view(), scale.floats.data(), has_bias ? bias.floats.data() : nullptr, 1e-3F,
               y.view(), x.rows, x.columns);
    expect_close(y, 8, [&](int64_t row, int64_t column) {
      const auto size = static_cast<double>(x.columns);
      double mean = 0;
      double variance = 0;
      for (int64_t j = 0; j < x.columns; ++j) mean += x(row, j) / size;
      for (int64_t j = 0; j < x.columns; ++j) variance += std::pow(x(row, j) - mean, 2) / size;
      Expected result;
      result.add(x(row, column) * scale(0, column) / std::sqrt(variance + 1e-3));
      result.add(-mean * scale(0, column) / std::sqrt(variance + 1e-3));
      result.add(has_bias ? bias(0, column) : 0);
      result.magnitude += 1;  // the mean's own error
      return result;
    });
  });
}

TEST_P(Reduction, BlendRows) {
  for_seeds(50, [&] {
    const Matrix x = random(pick(1, 9), pick(1, 50));
    const Matrix weights = random(1, pick(1, 6));
    std::vector<int64_t> indices(weights.columns);
    for (int64_t& index : indices) index = pick(0, x.rows - 1);
    const Matrix y = blank(1, x.columns);
    blend_rows(x.view(), indices.data(), weights.floats.data(), weights.columns, y.floats.data(),
               x.columns);
    expect_close(y, 8, [&](int64_t, int64_t column) {
      Expected sum;
      for (int64_t tap = 0; tap < weights.columns; ++tap)
        sum.add(double{weights(0, tap)} * x(indices[tap], column));
      return sum;
    });
  });
}

}  // namespace
}  // namespace smalti::kernels
