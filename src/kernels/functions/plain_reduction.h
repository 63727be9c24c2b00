// Reductions of any type, in loops that the compiler turns into vectors.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "kernels/functions/scalar.h"
#include "kernels/functions/vectorized.h"
#include "kernels/reduction.h"

namespace smalti::kernels {

/// The order of its terms is the same for any stride.
template <Reduction kReduction, class T>
class PlainReduction {
  using enum Reduction;

 public:
  /// Some outputs of matrices that have `length` rows and `inner` columns.
  static void run(const void* input, int64_t length, int64_t inner, Range outputs, void* results) {
    vectorized(static_cast<T*>(results), [=, x = static_cast<const T*>(input)](T* y) {
      if (inner == 1) {
        for (int64_t at = outputs.begin; at < outputs.end; ++at)
          y[at] = one(x + at * length, length, 1);
        return;
      }
      for (int64_t matrix = outputs.begin / inner, at = outputs.begin; at < outputs.end; ++matrix) {
        const T* from = x + matrix * length * inner + (at - matrix * inner);
        const int64_t count = std::min((matrix + 1) * inner, outputs.end) - at;
        int64_t done = 0;
        for (std::array<T, 32> best; kSelects && done + 32 <= count; done += 32) {
          best.fill(kStart);
          for (int64_t row = 0; row < length; ++row) {
            const T* terms = from + row * inner + done;
            for (int i = 0; i < 32; ++i) best[i] = join(best[i], terms[i]);
          }
          std::ranges::copy(best, y + at + done);
        }
        for (; done < count; ++done) y[at + done] = one(from + done, length, inner);
        at += count;
      }
    });
  }

  static T one(const T* x, int64_t length, int64_t stride) {
    if constexpr (kReduction == kLogSumExp) return log_sum_exp(x, length, stride);
    Total total = kStart;
    int64_t i = 0;
    const auto join_blocks = [&](auto terms) {
      constexpr int kTerms = terms;
      for (; i + kTerms <= length; i += kTerms) {
        const Total part = of_block<kTerms / 4>(x + i * stride, stride);
        // Factors that overflow in this order might not in their own.
        if (kMayOverflow && !std::isnormal(part)) {
          for (int j = 0; j < kTerms; ++j) total = join(total, term(x[(i + j) * stride]));
        } else {
          total = join(total, part);
        }
      }
    };
    if constexpr (std::is_floating_point_v<T>) {
      join_blocks(std::integral_constant<int, 64>());
      join_blocks(std::integral_constant<int, 16>());
    } else if (kSelects && stride == 1) {
      for_each_index<32>(length, [&](int64_t at) { total = join(total, x[at]); });
      return total;
    }
    join_blocks(std::integral_constant<int, 4>());
    for (; i < length; ++i) total = join(total, term(x[i * stride]));
    if (kReduction != kMean) return static_cast<T>(total);
    using Widest =
        std::conditional_t<std::is_integral_v<T> && std::is_signed_v<T>, int64_t, Wrapping<T>>;
    if (length == 0) return convert<T>(std::numeric_limits<double>::quiet_NaN());
    using Divisor = std::conditional_t<std::is_unsigned_v<Widest>, uint64_t, int64_t>;
    return static_cast<T>(static_cast<Widest>(total) / static_cast<Divisor>(length));
  }

 private:
  static constexpr bool kSelects = kReduction == kMax || kReduction == kMin;
  static constexpr bool kMayOverflow = kReduction == kProduct && std::is_floating_point_v<T>;
  using Total = std::conditional_t<kSelects, T, Wrapping<T>>;
  static constexpr Total kStart = kReduction == kMax   ? lowest<T>()
                                  : kReduction == kMin ? highest<T>()
                                                       : T{kReduction == kProduct};

  static Total term(T x) {
    const auto total = convert<Total>(x);
    if constexpr (kReduction == kSumOfMagnitudes) return std::abs(total);
    return kReduction == kSumOfSquares ? total * total : total;
  }

  static Total join(Total a, Total b) {
    // Apart from the test for NaN, this needs no branch.
    const Total best = (kReduction == kMax ? b > a : b < a) ? b : a;
    if (kSelects) return is_nan(b) ? b : best;
    return kReduction == kProduct ? a * b : a + b;
  }

  /// Of 4 * kWidth terms, as a tree.
  template <int kWidth>
  static Total of_block(const T* x, int64_t stride) {
    std::array<Total, kWidth> parts;
    for (int j = 0; j < kWidth; ++j) {
      const auto at = [&](int row) { return term(x[(row * kWidth + j) * stride]); };
      parts[j] = join(join(at(0), at(1)), join(at(2), at(3)));
    }
    return of_parts<kWidth>(parts);
  }

  template <size_t kCount>
  static Total of_parts(const std::array<Total, kCount>& parts) {
    if constexpr (kCount > 1) {
      std::array<Total, kCount / 2> half;
      for (size_t j = 0; j < kCount / 2; ++j) half[j] = join(parts[j], parts[j + kCount / 2]);
      return of_parts(half);
    }
    return parts[0];
  }

  /// Of whole numbers, whose powers below the greatest are few.
  static T log_sum_exp(const T* x, int64_t length, int64_t stride) {
    static const auto kPowers = [] {
      std::array<double, 64> powers;
      for (int i = 0; i < 64; ++i) powers[i] = std::exp(-i);
      return powers;
    }();
    const T most = PlainReduction<kMax, T>::one(x, length, stride);
    const auto power = [&](int64_t i) {
      return kPowers[std::min<uint64_t>(convert<uint64_t>(most) - convert<uint64_t>(x[i * stride]),
                                        63)];
    };
    double sum = 0;
    int64_t i = 0;
    for (; i + 4 <= length; i += 4)
      sum += (power(i) + power(i + 1)) + (power(i + 2) + power(i + 3));
    for (; i < length; ++i) sum += power(i);
    return convert<T>(static_cast<double>(most) + std::log(sum));
  }
};

}  // namespace smalti::kernels
