#include <cmath>
#include <numeric>

#include "kernels/differential.h"
#include "kernels/functions/loops.h"
#include "kernels/functions/plain_product.h"
#include "kernels/functions/ranking.h"
#include "ops/math/halves.h"

namespace smalti::kernels {
namespace {

class Functions : public Differential {
 protected:
  /// A row of every magnitude, with ties, edges and NaN.
  Matrix awkward(int64_t count) {
    constexpr float kEdges[] = {0, 0.5F, 1, 2.5F, 39000, 65520, 0x1p23F, 0x1p31F, kInfinity, NAN};
    Matrix x = random(1, count);
    for (int64_t i = 0; i < count; ++i) {
      x(0, i) = pick(0, 4) == 0 ? std::copysign(kEdges[pick(0, 9)], x(0, i))
                                : std::ldexp(x(0, i), coin() ? pick(-2, 4) : pick(-30, 70));
    }
    return x;
  }

  template <Scalar kFunction>
  void expect_within(double roundings) {
    SCOPED_TRACE(static_cast<int>(kFunction));
    for_seeds(200, [&] {
      const Matrix x = awkward(pick(1, 70)), y = blank(1, x.columns);
      vector_loop(kFunction)(y.floats.data(), {x.floats.data()}, x.columns);
      for (int64_t i = 0; i < x.columns; ++i) {
        const double exact = ScalarFunction<kFunction>()(double{x(0, i)});
        ASSERT_EQ(std::isnan(y(0, i)), std::isnan(exact)) << x(0, i);
        if (std::isnan(exact)) continue;
        ASSERT_EQ(std::signbit(y(0, i)), std::signbit(exact)) << x(0, i);
        if (y(0, i) == exact) continue;
        ASSERT_NEAR(y(0, i), exact, roundings * 0x1p-23 * std::abs(exact)) << x(0, i);
      }
    });
  }

  void expect_doubles_within(double roundings, Loop loop, double (*exact)(double)) {
    for_seeds(400, [&] {
      const Matrix some = awkward(pick(1, 70));
      const Guarded room(2 * some.columns);
      const double scale = coin() ? 1.0 / 3 : 731;
      std::vector<double> x(some.columns);
      for (int64_t i = 0; i < some.columns; ++i) x[i] = some(0, i) * scale;
      auto* y = reinterpret_cast<double*>(room.data());
      loop(y, {x.data()}, some.columns);
      for (int64_t i = 0; i < some.columns; ++i) {
        ASSERT_EQ(std::isnan(y[i]), std::isnan(x[i])) << x[i];
        if (std::isnan(x[i])) continue;
        ASSERT_EQ(std::signbit(y[i]), std::signbit(exact(x[i]))) << x[i];
        if (y[i] == exact(x[i])) continue;
        ASSERT_NEAR(y[i], exact(x[i]), roundings * 0x1p-52 * std::abs(exact(x[i]))) << x[i];
      }
    });
  }

  /// Whole numbers, whose sums are exact in any order, or wrap around.
  template <class T>
  void expect_exact_product(int64_t largest) {
    for_seeds(60, [&] {
      const int64_t rows = pick(1, 70), depth = pick(0, 140), columns = pick(1, 70);
      std::vector<T> a(rows * depth), b(depth * columns);
      for (std::vector<T>* matrix : {&a, &b})
        std::ranges::generate(*matrix, [&] { return static_cast<T>(pick(-largest, largest)); });
      const Guarded room(rows * columns * int64_t{sizeof(T)} / 4);
      T* c = reinterpret_cast<T*>(room.data());
      plain_product(a.data(), b.data(), c, rows, depth, columns);
      for (int64_t i = 0; i < rows * columns; ++i) {
        T sum = 0;
        for (int64_t k = 0; k < depth; ++k)
          sum += a[i / columns * depth + k] * b[k * columns + i % columns];
        ASSERT_EQ(c[i], sum);
      }
    });
  }
};
SMALTI_ON_EVERY_TARGET(Functions);

TEST_P(Functions, WholeNumbersAreExact) {
  expect_within<Scalar::kFloor>(0);
  expect_within<Scalar::kCeil>(0);
  expect_within<Scalar::kRound>(0);
}

TEST_P(Functions, LogarithmsAreWithinFourRoundings) { expect_within<Scalar::kLog>(4); }

TEST_P(Functions, AnglesAreWithinFourRoundings) {
  expect_within<Scalar::kSin>(4);
  expect_within<Scalar::kCos>(4);
  expect_within<Scalar::kAsin>(4);
  expect_within<Scalar::kAcos>(4);
  expect_within<Scalar::kAtan>(4);
}

TEST_P(Functions, DoublesAreWithinFourRoundings) {
  expect_doubles_within(4, exp_of_doubles, [](double x) { return std::exp(x); });
  expect_doubles_within(4, tanh_of_doubles, [](double x) { return std::tanh(x); });
}

TEST_P(Functions, PlainProductsOfWholeNumbersAreExact) {
  expect_exact_product<double>(1 << 22);
  expect_exact_product<uint32_t>(INT32_MAX);
  expect_exact_product<uint64_t>(INT64_MAX);
}

TEST_P(Functions, HalvesAreThePlainOnes) {
  if (vector_loop_to_halves() == nullptr) return;
  for_seeds(200, [&] {
    const Matrix x = awkward(pick(1, 70));
    const Guarded room(x.columns);
    uint16_t* y = reinterpret_cast<uint16_t*>(room.data() + x.columns) - x.columns;
    vector_loop_to_halves()(y, {x.floats.data()}, x.columns);
    for (int64_t i = 0; i < x.columns; ++i) ASSERT_EQ(y[i], ops::ToHalf()(x(0, i))) << x(0, i);
  });
}

TEST_P(Functions, EveryHalfWidensExactly) {
  if (vector_loop_from_halves() == nullptr) return;
  std::vector<uint16_t> halves(0xFFFF);
  std::iota(halves.begin(), halves.end(), 1);
  const Matrix y = blank(1, std::ssize(halves));
  vector_loop_from_halves()(y.floats.data(), {halves.data()}, y.columns);
  for (int64_t i = 0; i < y.columns; ++i) {
    const float exact = ops::FromHalf()(halves[i]);
    ASSERT_TRUE(std::isnan(exact) ? std::isnan(y(0, i)) : y(0, i) == exact) << halves[i];
  }
}

TEST_P(Functions, TheBestIsFoundAmongTiesAndNaN) {
  const auto test = [&]<class T>(const std::array<T, 8>& few) {
    const Ranking how = {coin(), coin()};
    const bool by_rows = coin();
    const int64_t rows = pick(1, 40), columns = pick(by_rows ? 16 : 1, 70);
    const int64_t least = pick(0, 7), most = pick(least, 7), share = pick(0, 10);
    std::vector<T> numbers((rows - 1) * (columns + 1) + columns);
    for (T& number : numbers)
      number = pick(1, 10) <= share ? few[pick(least, most)] : static_cast<T>(pick(-999, 999)) / 7;
    const Rows<const T> x = {numbers.data(), columns + 1};
    std::vector<int64_t> found(by_rows ? rows : columns);
    (by_rows ? best_of_rows<T> : best_of_columns<T>)(how, x, rows, columns, found.data());
    for (int64_t line = 0; line < std::ssize(found); ++line) {
      const auto key = [&](int64_t i) {
        const T value = by_rows ? x.row(line)[i] : x.row(i)[line];
        return std::pair(std::isnan(value), std::isnan(value) ? 0 : value);
      };
      int64_t best = 0;
      for (int64_t i = 1; i < (by_rows ? columns : rows); ++i) {
        if (key(i) == key(best) ? how.last : (key(i) > key(best)) == how.largest) best = i;
      }
      ASSERT_EQ(found[line], best);
    }
  };
  for_seeds(400, [&] {
    test(std::array<float, 8>{-kInfinity, -1, -0.0F, 0, 1, kInfinity, NAN, -NAN});
    test(std::array<double, 8>{-kInfinity, -1e300, -0.0, 0, 1e300, kInfinity, NAN, -NAN});
    test(std::array<int64_t, 8>{INT64_MIN, INT64_MIN + 1, INT32_MIN, -1, 0, UINT32_MAX,
                                INT64_MAX - 1, INT64_MAX});
  });
}

}  // namespace
}  // namespace smalti::kernels
