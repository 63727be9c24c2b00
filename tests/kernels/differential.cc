#include "kernels/differential.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "base/os/pages.h"

namespace smalti::kernels {

Guarded::Guarded(int64_t count) : size_(count) {
  constexpr int64_t kPage = 64 << 10;  // the largest that any system has
  const int64_t usable = round_up(count * 4, kPage);
  auto* start = static_cast<char*>(map_pages(usable + kPage));
  mapping_.reset(start, [=](void* mapping) { unmap_pages(mapping, usable + kPage); });
  forbid_access(start + usable, kPage);
  data_ = reinterpret_cast<float*>(start + usable) - count;
  std::fill_n(data_, count, NAN);
}

double reference(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  switch (activation.function) {
    case Function::kIdentity: return x;
    case Function::kClip: return std::clamp(x, alpha, beta);
    case Function::kLeakyRelu: return x < 0 ? alpha * x : x;
    case Function::kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case Function::kSigmoid: return 1 / (1 + std::exp(-x));
    case Function::kTanh: return std::tanh(x);
    case Function::kSoftplus: return softplus;
    case Function::kHardSigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Function::kHardSwish: return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case Function::kSilu: return x / (1 + std::exp(-x));
    case Function::kMish: return x * std::tanh(softplus);
    case Function::kGelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Function::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Function::kErf: return std::erf(x);
    case Function::kExp: return std::exp(x);
    case Function::kSqrt: return std::sqrt(x);
  }
  return NAN;
}

Expected EpilogueCase::finish(Expected sum, int64_t row, int64_t column) const {
  if (epilogue.bias != nullptr) sum.add(bias(0, column));
  if (epilogue.residual.data != nullptr) sum.add(residual(row, column));
  Activation activation = epilogue.activation;
  double factor = activation.factors != nullptr ? factors(0, column) : 1;
  if (activation.is_prelu()) activation.alpha = static_cast<float>(std::exchange(factor, 1));
  return {factor * reference(activation, sum.value), sum.magnitude};
}

void Differential::for_seeds(int count, FunctionRef<void()> check) {
  for (int seed = 0; seed < count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    random_.seed(seed);
    check();
  }
}

int64_t Differential::pick(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(random_);
}

std::vector<Range> Differential::cut(int64_t count) {
  const int64_t middle = pick(1, count);
  if (middle == count) return {{0, count}};
  return {{middle, count}, {0, middle}};
}

Matrix Differential::blank(int64_t rows, int64_t columns, bool may_have_gaps) {
  return {rows, columns, columns + (may_have_gaps && coin() ? pick(1, 9) : 0)};
}

Matrix Differential::random(int64_t rows, int64_t columns, bool may_have_gaps) {
  Matrix matrix = blank(rows, columns, may_have_gaps);
  std::uniform_real_distribution<float> values(-2, 2);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) matrix(row, column) = values(random_);
  }
  return matrix;
}

Activation Differential::random_activation() {
  const Activation choices[] = {{}, {Function::kClip, -0.5F, 6}, {Function::kSilu}};
  return choices[pick(0, 2)];
}

Activation Differential::with_random_grids(Activation activation) {
  for (Grid* grid : {&activation.before, &activation.after}) {
    if (coin()) *grid = {static_cast<float>(pick(5, 50)) / 1000, static_cast<float>(pick(0, 255))};
  }
  return activation;
}

EpilogueCase Differential::random_epilogue(int64_t rows, int64_t columns) {
  EpilogueCase result = {random(1, columns), random(rows, columns), random(1, columns)};
  if (coin()) result.epilogue.bias = result.bias.floats.data();
  if (coin()) result.epilogue.residual = result.residual.view();
  Activation& activation = result.epilogue.activation = random_activation();
  if (pick(0, 2) == 0) {
    // Larger ones would magnify errors.
    for (int64_t column = 0; column < columns; ++column) result.factors(0, column) /= 2;
    activation = {.function = coin() ? Function::kLeakyRelu : Function::kSilu,
                  .factors = result.factors.floats.data()};
  }
  return result;
}

WindowAxis Differential::random_axis(int64_t kernel, int64_t stride, int64_t dilation,
                                     int64_t max_input) {
  const int64_t reach = (kernel - 1) * dilation + 1;
  const bool centred = coin();
  const int64_t before = centred ? reach / 2 : pick(0, reach);
  const int64_t after = centred ? reach / 2 : pick(0, reach);
  const int64_t input = std::max(pick(1, max_input), reach - before - after);
  return {input, (input + before + after - reach) / stride + 1, kernel, stride, dilation, before,
          after};
}

void Differential::expect_close(const Matrix& actual, double roundings,
                                FunctionRef<Expected(int64_t, int64_t)> expected) {
  for (int64_t index = 0; index < actual.floats.size(); ++index) {
    const int64_t row = index / actual.stride;
    const int64_t column = index % actual.stride;
    const float value = actual.floats[index];
    const Expected want = column < actual.columns ? expected(row, column) : Expected{NAN};
    const bool matches = std::isnan(want.value) ? std::isnan(value)
                                                : value == static_cast<float>(want.value) ||
                                                      std::abs(value - want.value) <=
                                                          roundings * 0x1p-24 * want.magnitude;
    if (!matches) FAIL() << value << " instead of " << want.value << " at " << row << "," << column;
  }
}

void Differential::expect_same_bits(const Matrix& a, const Matrix& b) {
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t column = 0; column < a.columns; ++column) {
      if (std::bit_cast<uint32_t>(a(row, column)) == std::bit_cast<uint32_t>(b(row, column)))
        continue;
      FAIL() << a(row, column) << " and " << b(row, column) << " differ at " << row << ","
             << column;
    }
  }
}

}  // namespace smalti::kernels
