// The one harness that holds every kernel, on every target that the CPU has, to a plain reference
// over seeded random shapes.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "base/function_ref.h"
#include "kernels/activation.h"
#include "kernels/window.h"
#include "support/targets.h"

namespace smalti::kernels {

/// Floats that end at an unmapped page, so that any access past them is a crash. They start as NaN.
class Guarded {
 public:
  explicit Guarded(int64_t count);
  float* data() const { return data_; }
  float& operator[](int64_t index) const { return data_[index]; }
  int64_t size() const { return size_; }

 private:
  static void forbid_access(void* pages, size_t bytes);

  std::shared_ptr<void> mapping_;
  float* data_;
  int64_t size_;
};

/// Guarded rows with gaps between them.
struct Matrix {
  int64_t rows;
  int64_t columns;
  int64_t stride;
  Guarded floats{rows == 0 ? 0 : (rows - 1) * stride + columns};

  float& operator()(int64_t row, int64_t column) const { return floats[row * stride + column]; }
  Rows<float> view() const { return {floats.data(), stride}; }
};

/// What the reference says, and the sum of the magnitudes of its terms, which scales the error.
struct Expected {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

double reference(const Activation& activation, double x);

/// A random epilogue, with its reference.
struct EpilogueCase {
  Matrix bias;
  Matrix residual;
  Matrix factors;
  Epilogue epilogue;

  Expected finish(Expected sum, int64_t row, int64_t column) const;
};

class Differential : public OnEveryTarget {
 protected:
  /// Runs `check` once for each seed, which a failure names.
  void for_seeds(int count, FunctionRef<void()> check);

  int64_t pick(int64_t low, int64_t high);
  bool coin() { return pick(0, 1) == 1; }
  /// Two ranges that cover [0, count), of which one may be missing.
  std::vector<Range> cut(int64_t count);

  Matrix blank(int64_t rows, int64_t columns, bool may_have_gaps = true);
  Matrix random(int64_t rows, int64_t columns, bool may_have_gaps = true);
  Activation random_activation();
  Activation with_random_grids(Activation activation);
  EpilogueCase random_epilogue(int64_t rows, int64_t columns);
  WindowAxis random_axis(int64_t kernel, int64_t stride, int64_t dilation, int64_t max_input);

  /// Each element must be within `roundings` float roundings of its magnitude, and the gaps
  /// between rows untouched.
  static void expect_close(const Matrix& actual, double roundings,
                           FunctionRef<Expected(int64_t row, int64_t column)> expected);
  static void expect_same_bits(const Matrix& a, const Matrix& b);

 private:
  std::mt19937_64 random_{0};
};

}  // namespace smalti::kernels
