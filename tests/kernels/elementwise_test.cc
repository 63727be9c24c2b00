#include <cmath>
#include <cstring>

#include "kernels/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/differential.h"
#include "kernels/low_precision/levels.h"
#include "kernels/narrow.h"

namespace smalti::kernels {
namespace {

using Elementwise = Differential;
SMALTI_ON_EVERY_TARGET(Elementwise);

constexpr int kLastFunction = static_cast<int>(Function::kSqrt);

TEST_P(Elementwise, Activations) {
  for_seeds(400, [&] {
    const Activation activation = {static_cast<Function>(pick(0, kLastFunction)), 0.2F, 0.5F};
    const Matrix x = coin() ? random(pick(1, 4), pick(1, 70)) : random(pick(1, 150), pick(1, 9));
    const float scale = std::pow(2.0F, static_cast<float>(pick(-8, 5)));
    for (int64_t i = 0; i < x.floats.size(); ++i) x.floats[i] *= scale;
    const Matrix y = blank(x.rows, x.columns);
    activate(activation, x.view(), y.view(), x.rows, x.columns);
    expect_close(y, 8, [&](int64_t row, int64_t column) {
      // A function that is x times a gate is as exact as x; the others, as their result.
      const double value = reference(activation, x(row, column));
      const bool gated = activation.function >= Function::kHardSigmoid &&
                         activation.function <= Function::kGeluTanh;
      return Expected{value,
                      std::max<double>(std::abs(value), gated ? std::abs(x(row, column)) : 0)};
    });
  });
}

TEST_P(Elementwise, ActivationsAtTheExtremes) {
  const float inputs[] = {NAN, kInfinity, 1e30F, 100, 0, -100, -1e30F};
  const Matrix y = blank(1, std::size(inputs));
  for (int function = 0; function <= kLastFunction; ++function) {
    SCOPED_TRACE(function);
    const Activation activation = {static_cast<Function>(function), 0.2F, 0.5F};
    activate(activation, {inputs, 0}, y.view(), 1, y.columns);
    expect_close(y, 8, [&](int64_t, int64_t column) {
      const double value = reference(activation, inputs[column]);
      return Expected{value, std::isfinite(value) ? std::abs(value) + 1e-20 : 0};
    });
  }
}

TEST_P(Elementwise, Arithmetic) {
  for_seeds(300, [&] {
    const auto op = static_cast<Arithmetic>(pick(0, static_cast<int>(Arithmetic::kMulAdd)));
    const Matrix y = blank(pick(1, 5), pick(1, 70));
    const Matrix a = random(y.rows, coin() ? y.columns : 1);
    const Matrix b = random(y.rows, coin() ? y.columns : 1, false);
    const Matrix c = random(y.rows, b.columns, false);
    const Activation activation = random_activation();
    combine(op, {a.view(), a.columns == 1}, {b.view(), b.columns == 1}, c.floats.data(), activation,
            y.view(), y.rows, y.columns);
    expect_close(y, 8, [&](int64_t row, int64_t column) {
      const double p = a(row, column % a.columns);
      const double q = b(row, column % b.columns);
      const double results[] = {
          p + q, p - q, p * q, p / q, p < 0 ? p * q : p, p * q + c(row, column % c.columns)};
      const double result = results[static_cast<int>(op)];
      return Expected{reference(activation, result), std::abs(result) + std::abs(p * q)};
    });
  });
}

TEST_P(Elementwise, ShortRowsMayAllMeetOne) {
  for_seeds(100, [&] {
    const Matrix a = random(pick(1, 200), pick(1, 40), false), b = random(2, a.columns);
    const Matrix y = random(a.rows, a.columns, false);
    combine(Arithmetic::kMulAdd, {a.view()}, {{b.view().row(0), 0}}, b.view().row(1), {}, y.view(),
            y.rows, y.columns);
    expect_close(y, 8, [&](int64_t row, int64_t column) {
      const double product = double{a(row, column)} * b(0, column);
      return Expected{product + b(1, column), std::abs(product) + std::abs(b(1, column))};
    });
  });
}

TEST_P(Elementwise, RoundingInRegistersChangesNoBit) {
  for_seeds(100, [&] {
    const Matrix a = random(pick(1, 5), pick(1, 70));
    const Matrix fused = blank(a.rows, a.columns), apart = blank(a.rows, a.columns);
    const Activation activation = with_random_grids(random_activation());
    const auto add = [&](const Activation& then, const Matrix& y) {
      combine(Arithmetic::kAdd, {a.view()}, {a.view()}, nullptr, then, y.view(), y.rows, y.columns);
    };
    add(activation, fused);
    add({}, apart);
    activate(activation, apart.view(), apart.view(), a.rows, a.columns);
    expect_same_bits(fused, apart);
  });
}

void expect_same_numbers(const Narrow& levels, const Matrix& floats) {
  for (int64_t i = 0; i < floats.rows; ++i) {
    for (int64_t j = 0; j < floats.columns; ++j) ASSERT_EQ(levels(i, j), floats(i, j));
  }
}

TEST_P(Elementwise, ArithmeticOnLevelsGivesWhatItDoesOnFloats) {
  for_seeds(300, [&] {
    const auto op = static_cast<Arithmetic>(pick(0, static_cast<int>(Arithmetic::kMul)));
    const Matrix a = random(pick(1, 90), pick(1, 70)), b = random(a.rows, a.columns);
    const Matrix expected = blank(a.rows, a.columns), y = random(a.rows, a.columns);
    const Grid of_a = {0.011F, 120}, of_b = {0.02F, 31}, of_y = {0.007F, 99};
    const Narrow left(a, of_a), right(b, of_b), result(y, of_y);
    const Operand one_row = {{b.floats.data(), 0}};
    const bool meets_one_row = coin();
    const Activation then = {coin() ? Function::kClip : Function::kIdentity, -0.3F, 0.9F, {}, of_y};
    combine(op, {a.view()}, meets_one_row ? one_row : Operand{b.view()}, nullptr, then,
            expected.view(), a.rows, a.columns);
    const bool gives_levels = coin();
    combine(op, coin() ? Operand{left.view(), false, of_a} : Operand{a.view()},
            meets_one_row ? one_row : Operand{right.view(), false, of_b}, nullptr, then,
            gives_levels ? result.view() : y.view(), a.rows, a.columns);
    gives_levels ? expect_same_numbers(result, expected) : expect_same_bits(y, expected);
  });
}

TEST_P(Elementwise, ATableGivesWhatItsActivationDoes) {
  for_seeds(200, [&] {
    const Matrix x = random(pick(1, 9), pick(1, 200)), y = random(x.rows, x.columns);
    const Grid of_x = {1.0F / 128, static_cast<float>(pick(0, 255))}, of_y = {1.0F / 128, 77};
    const Narrow from(x, of_x), to(y, of_y);
    const auto bytes = [](const Narrow& levels) {
      return Rows<std::byte>{levels.view().data, levels.view().stride};
    };
    Activation activation = random_activation();
    if (activation.function == Function::kSqrt) return;  // whose NaN has no level
    activation.after = of_y;
    LevelTable(of_x, activation, of_y).apply(bytes(from), bytes(to), x.rows, x.columns);
    widen(bytes(from), of_x, y.view(), x.rows, x.columns);
    expect_same_bits(y, x);
    activate(activation, x.view(), y.view(), x.rows, x.columns);
    expect_same_numbers(to, y);
    narrow(y.view(), of_y, bytes(from), x.rows, x.columns);
    widen(bytes(from), of_y, x.view(), x.rows, x.columns);
    expect_same_numbers(to, x);
  });
}

TEST_P(Elementwise, Copies) {
  for_seeds(1200, [&] {
    const int64_t size = int64_t{1} << pick(0, 3);
    const int64_t rows = pick(0, 3) == 0 ? 3 : pick(1, 80);
    const int64_t columns = coin() ? pick(2, 3) : pick(1, coin() ? 16 : 80);
    const Strides2d layouts[] = {
        {columns, 1}, {1, rows}, {columns + 2, 1}, {2 * columns, 2}, {1, 0}};
    const Strides2d from = layouts[pick(0, 4)];
    const Strides2d to = layouts[pick(0, 3)];
    const auto bytes_for = [&](Strides2d strides) {
      return ((rows - 1) * strides.row + (columns - 1) * strides.column + 1) * size;
    };
    // Exactly sized and at odd addresses, for the sanitizers.
    std::vector<uint8_t> source(bytes_for(from) + 1);
    for (uint8_t& byte : source) byte = static_cast<uint8_t>(pick(1, 255));
    std::vector<uint8_t> actual(bytes_for(to) + 1);
    std::vector<uint8_t> expected = actual;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        std::memcpy(&expected[1 + (i * to.row + j * to.column) * size],
                    &source[1 + (i * from.row + j * from.column) * size], size);
      }
    }
    copy_matrix(size, &source[1], from, &actual[1], to, rows, columns);
    EXPECT_TRUE(actual == expected);
  });
}

}  // namespace
}  // namespace smalti::kernels
