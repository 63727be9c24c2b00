// The two products that save multiplications: Winograd's inner product, and Strassen's algorithm.
#include <cmath>

#include "kernels/differential.h"
#include "kernels/fast_gemm/paired.h"
#include "kernels/fast_gemm/strassen.h"

namespace smalti::kernels {
namespace {

class FastProduct : public Differential {
 protected:
  explicit FastProduct(bool is_strassen) : is_strassen_(is_strassen) {}

  /// The next depth or number of columns that the product takes.
  int64_t fit(int64_t size) const { return round_up(size, is_strassen_ ? 4 * lanes() : 1); }

  /// As cut(), but between Strassen's pairs.
  std::vector<Range> cut_whole(int64_t count) {
    const int64_t unit = is_strassen_ ? 2 : 1;
    std::vector<Range> parts = cut(ceil_div(count, unit));
    for (Range& part : parts) part = {part.begin * unit, std::min(part.end * unit, count)};
    return parts;
  }

  /// A's rows are read as they lie, or else gathered from so many `runs`.
  void multiply(const Matrix& a, const Matrix& b, const Matrix& c, const Epilogue& epilogue = {},
                int64_t runs = 0) {
    Panels layout(b.rows, b.columns);
    if (is_strassen_) layout = layout.narrowed();
    const Guarded packed((is_strassen_ ? strassen_size : paired_size)(layout));
    const size_t bytes = is_strassen_ ? strassen_scratch_bytes() : paired_scratch_bytes();
    const Guarded scratch(static_cast<int64_t>(bytes / sizeof(float)));
    const auto fill = [&](int64_t panel, float* floats) {
      layout.pack_panel(b.floats.data(), {b.stride, 1}, panel, floats);
    };
    for (const Range panels : cut(layout.count()))
      (is_strassen_ ? pack_strassen : pack_paired)(layout, fill, panels, packed.data());
    for (const Range rows : cut_whole(a.rows)) {
      std::vector<const void*> table;
      for (int64_t run = 0; run < runs; ++run) {
        for (int64_t i = rows.begin; i < rows.end; ++i) table.push_back(&a(i, run * b.rows / runs));
      }
      const LeftMatrix left = runs == 0 ? LeftMatrix{a.view().from(rows.begin, 0)}
                                        : LeftMatrix{a.view(), table.data(), runs};
      for (const Range panels : cut_whole(layout.count())) {
        (is_strassen_ ? strassen_gemm : paired_gemm)(
            {left, rows.size(), layout, packed.data(), panels, c.view().from(rows.begin, 0),
             epilogue.from(rows.begin, 0)},
            scratch.data());
      }
    }
  }

  static Expected plain_sum(const Matrix& a, const Matrix& b, int64_t row, int64_t column) {
    Expected sum;
    for (int64_t k = 0; k < b.rows; ++k) sum.add(double{a(row, k)} * b(k, column));
    return sum;
  }

  /// Holds the product of what `change` makes of random matrices to the bound of a plain one.
  void check(FunctionRef<void(const Matrix& a, const Matrix& b)> change, double roundings = 10) {
    for_seeds(10, [&] {
      const Matrix a = random(pick(1, 12), fit(pick(128, 1200)));
      const Matrix b = random(a.columns, fit(coin() ? 129 : pick(128, 150)));
      change(a, b);
      const Matrix c = blank(a.rows, b.columns);
      multiply(a, b, c);
      expect_close(c, roundings, [&](int64_t i, int64_t j) { return plain_sum(a, b, i, j); });
    });
  }

  static void each(const Matrix& matrix, FunctionRef<void(int64_t, int64_t, float&)> visit) {
    for (int64_t i = 0; i < matrix.rows; ++i) {
      for (int64_t j = 0; j < matrix.columns; ++j) visit(i, j, matrix(i, j));
    }
  }

  std::vector<int> exponents(int64_t count, int most) {
    std::vector<int> all(count);
    for (int& exponent : all) exponent = static_cast<int>(pick(-most, most));
    return all;
  }

  void check_any_magnitude();
  void check_positive_inputs_and_zeros();
  void check_independent_outputs();

 private:
  bool is_strassen_;
};

struct PairedProduct : FastProduct {
  PairedProduct() : FastProduct(false) {}
};
struct StrassenProduct : FastProduct {
  StrassenProduct() : FastProduct(true) {}
};

auto available_of(std::vector<Target> targets) {
  std::erase_if(targets,
                [](Target one) { return std::ranges::count(available_targets(), one) == 0; });
  return testing::ValuesIn(targets);
}
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(PairedProduct);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(StrassenProduct);
INSTANTIATE_TEST_SUITE_P(Targets, PairedProduct, available_of({Target::kAvx512}));
INSTANTIATE_TEST_SUITE_P(Targets, StrassenProduct, available_of({Target::kAvx512, Target::kAvx2}));

TEST_P(PairedProduct, MatchesTheReferenceHoweverItIsCutOrGathered) {
  for_seeds(40, [&] {
    const bool is_deep = coin();
    const int64_t runs = pick(1, 9);
    const Matrix a =
        random(pick(1, is_deep ? 14 : 450), runs * pick(48 / runs + 1, is_deep ? 300 : 50));
    const Matrix b = random(a.columns, pick(16, 140));
    const EpilogueCase end = random_epilogue(a.rows, b.columns);
    const Matrix c = blank(a.rows, b.columns);
    multiply(a, b, c, end.epilogue);
    expect_close(c, 10,
                 [&](int64_t i, int64_t j) { return end.finish(plain_sum(a, b, i, j), i, j); });
    const Matrix gathered = blank(a.rows, b.columns);
    multiply(a, b, gathered, end.epilogue, runs);
    expect_same_bits(c, gathered);
  });
}

TEST_P(PairedProduct, TakesRowsFeaturesAndColumnsOfAnyMagnitude) { check_any_magnitude(); }
TEST_P(StrassenProduct, TakesRowsFeaturesAndColumnsOfAnyMagnitude) { check_any_magnitude(); }

void FastProduct::check_any_magnitude() {
  check([&](const Matrix& a, const Matrix& b) {
    const auto rows = exponents(a.rows, 70), features = exponents(b.rows, 20);
    const auto columns = exponents(b.columns, 20);
    each(a, [&](int64_t i, int64_t k, float& x) { x = std::ldexp(x, rows[i] - features[k]); });
    each(b, [&](int64_t k, int64_t j, float& x) { x = std::ldexp(x, features[k] + columns[j]); });
  });
}

TEST_P(PairedProduct, TakesPositiveInputsAndZeros) { check_positive_inputs_and_zeros(); }
TEST_P(StrassenProduct, TakesPositiveInputsAndZeros) { check_positive_inputs_and_zeros(); }

void FastProduct::check_positive_inputs_and_zeros() {
  check([&](const Matrix& a, const Matrix& b) {
    each(a, [&](int64_t i, int64_t /*k*/, float& x) { x = i % 3 == 1 ? 0 : 100 + x; });
    each(b, [&](int64_t /*k*/, int64_t j, float& x) {
      x = j % 5 == 1 && (!is_strassen_ || j <= 64) ? 0 : x;
    });
  });
}

TEST_P(PairedProduct, KeepsLargeInputsFromOutputsThatDoNotDependOnThem) {
  check_independent_outputs();
}
TEST_P(StrassenProduct, KeepsLargeInputsFromOutputsThatDoNotDependOnThem) {
  check_independent_outputs();
}

void FastProduct::check_independent_outputs() {
  // After one huge term, each of a thousand additions rounds at its magnitude.
  constexpr double kRoundings = 32;
  const auto with_huge_inputs = [&](auto is_huge, auto is_linked) {
    check(
        [&](const Matrix& a, const Matrix& b) {
          each(a, [&](int64_t /*i*/, int64_t k, float& x) { x *= is_huge(k) ? 1e9F : 1; });
          each(b, [&](int64_t k, int64_t j, float& x) { x = is_linked(k, j) ? x : 0; });
        },
        kRoundings);
  };
  const auto is_even = [](int64_t k) { return k % 2 == 0; };
  with_huge_inputs(is_even, [](int64_t k, int64_t j) { return k == j; });
  with_huge_inputs(is_even, [](int64_t k, int64_t j) { return k % 2 == j % 2; });
  with_huge_inputs(is_even, [](int64_t k, int64_t j) { return j != 70 || k == 1; });
  with_huge_inputs([](int64_t k) { return k == 3; },
                   [](int64_t k, int64_t j) { return k != 3 || j == 5; });
}

TEST_P(PairedProduct, GivesInfinitiesTheirSigns) {
  const Matrix a = random(7, 200);
  const Matrix b = random(200, 130);
  a(2, 9) = kInfinity;
  b(30, 100) = -kInfinity;
  const Matrix c = blank(a.rows, b.columns);
  multiply(a, b, c);
  each(c, [&](int64_t i, int64_t j, float& x) {
    const Expected sum = plain_sum(a, b, i, j);
    if (std::isfinite(sum.value)) return [&] { EXPECT_NEAR(x, sum.value, 1e-6 * sum.magnitude); }();
    EXPECT_TRUE(std::isnan(sum.value) ? std::isnan(x) : x == sum.value) << i << " " << j;
  });
}

TEST_P(StrassenProduct, MatchesTheReferenceHoweverItIsCut) {
  for_seeds(30, [&] {
    const bool is_deep = coin();
    const Matrix a =
        random(pick(1, is_deep ? 14 : 30 * lanes()), fit(pick(64, is_deep ? 1300 : 100)));
    const Matrix b = random(a.columns, fit(pick(1, 128)));
    // A column of zeros leaves its pair of panels to gemm().
    const int64_t empty = pick(0, 2 * b.columns);
    each(b, [&](int64_t /*k*/, int64_t j, float& x) { x = j == empty ? 0 : x; });
    const EpilogueCase end = random_epilogue(a.rows, b.columns);
    const Matrix c = blank(a.rows, b.columns);
    multiply(a, b, c, end.epilogue);
    expect_close(c, 10,
                 [&](int64_t i, int64_t j) { return end.finish(plain_sum(a, b, i, j), i, j); });
    const Matrix again = blank(a.rows, b.columns);
    multiply(a, b, again, end.epilogue);
    expect_same_bits(c, again);
  });
}

TEST_P(StrassenProduct, KeepsWhatIsNotFiniteToItsOwnRowOrColumn) {
  const Matrix a = random(7, 800);
  const Matrix b = random(800, 192);
  a(2, 9) = kInfinity;
  a(5, 700) = NAN;
  b(30, 20) = -kInfinity;
  b(500, 140) = NAN;
  const Matrix c = blank(a.rows, b.columns);
  multiply(a, b, c);
  each(c, [&](int64_t i, int64_t j, float& x) {
    const Expected sum = plain_sum(a, b, i, j);
    if (std::isfinite(sum.value)) return [&] { EXPECT_NEAR(x, sum.value, 1e-6 * sum.magnitude); }();
    EXPECT_FALSE(std::isfinite(x)) << i << " " << j;
  });
}

}  // namespace
}  // namespace smalti::kernels
