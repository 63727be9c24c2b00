#include <cmath>
#include <numeric>

#include "kernels/differential.h"
#include "kernels/functions/loops.h"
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

  template <class To, class Reference>
  void expect_converted(Loop loop, const Reference& reference) {
    for_seeds(200, [&] {
      const Matrix x = awkward(pick(1, 70));
      const Guarded room(x.columns);
      To* y = reinterpret_cast<To*>(room.data() + x.columns) - x.columns;
      loop(y, {x.floats.data()}, x.columns);
      for (int64_t i = 0; i < x.columns; ++i) ASSERT_EQ(y[i], reference(x(0, i))) << x(0, i);
    });
  }
};
SMALTI_ON_EVERY_TARGET(Functions);

TEST_P(Functions, WholeNumbersAreExact) {
  expect_within<Scalar::kFloor>(0);
  expect_within<Scalar::kCeil>(0);
  expect_within<Scalar::kRound>(0);
}

TEST_P(Functions, AnglesAreWithinFourRoundings) {
  expect_within<Scalar::kSin>(4);
  expect_within<Scalar::kCos>(4);
  expect_within<Scalar::kAsin>(4);
  expect_within<Scalar::kAcos>(4);
  expect_within<Scalar::kAtan>(4);
}

TEST_P(Functions, ConversionsGiveThePlainOnesBits) {
  expect_converted<int32_t>(vector_loop_to_integers(4), convert<int32_t, float>);
  expect_converted<int8_t>(vector_loop_to_integers(1), convert<int8_t, float>);
  if (vector_loop_to_halves() != nullptr)
    expect_converted<uint16_t>(vector_loop_to_halves(), ops::ToHalf());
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
  for_seeds(400, [&] {
    constexpr float kFew[] = {-kInfinity, -1, -0.0F, 0, 1, kInfinity, NAN, -NAN};
    const Ranking how = {coin(), coin()};
    const bool by_rows = coin();
    const Matrix x = random(pick(1, 40), pick(by_rows ? 16 : 1, 70));
    const int64_t least = pick(0, 7), most = pick(least, 7), share = pick(0, 10);
    for (int64_t i = 0; i < x.floats.size(); ++i) {
      if (pick(1, 10) <= share) x.floats[i] = kFew[pick(least, most)];
    }
    std::vector<int64_t> found(by_rows ? x.rows : x.columns);
    (by_rows ? best_of_rows : best_of_columns)(how, x.view(), x.rows, x.columns, found.data());
    for (int64_t line = 0; line < std::ssize(found); ++line) {
      const auto key = [&](int64_t i) {
        const float value = by_rows ? x(line, i) : x(i, line);
        return std::pair(std::isnan(value), std::isnan(value) ? 0 : value);
      };
      int64_t best = 0;
      for (int64_t i = 1; i < (by_rows ? x.columns : x.rows); ++i) {
        if (key(i) == key(best) ? how.last : (key(i) > key(best)) == how.largest) best = i;
      }
      ASSERT_EQ(found[line], best);
    }
  });
}

}  // namespace
}  // namespace smalti::kernels
