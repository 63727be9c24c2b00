// Kernels that sum along an axis.
#pragma once

#include "kernels/activation.h"

namespace smalti::kernels {

enum class Reduction : uint8_t {
  kSum,
  kMean,
  kVariance,
  kProduct,
  kMax,
  kMin,
  // Only for float64.
  kSumOfMagnitudes,
  kSumOfSquares,
  // Only for int32 and int64.
  kLogSumExp,
};

// These two add in the same order, so a sum does not depend on how its tensor is laid out: term i
// goes to partial sum i % 8, and the partial sums are added as a tree.

/// sums[row] = the sum of that row, over `divisor`. With `means`, which may be `sums`, the terms
/// are the squared deviations from those.
void sum_rows(Rows<const float> x, int64_t rows, int64_t columns, float divisor, float* sums,
              const float* means = nullptr);
/// The same for each column. If there is a `grid`, x holds its levels.
void sum_columns(StoredRows<const float> x, int64_t rows, int64_t columns, float divisor,
                 float* sums, const float* means = nullptr, Grid grid = {});

/// The greatest or least of each row, or of each column. A NaN beats all.
void extreme_of_rows(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y);
void extreme_of_columns(bool is_max, Rows<const float> x, int64_t rows, int64_t columns, float* y);

/// Along each row, of `scale` times x. The scale is above 0, and y may be x.
void softmax(Rows<const float> x, Rows<float> y, int64_t rows, int64_t columns, float scale = 1);

/// Gives each row a mean of 0 and a variance of 1, then applies `scale` and, if any, `bias`.
void layer_norm(Rows<const float> x, const float* scale, const float* bias, float epsilon,
                Rows<float> y, int64_t rows, int64_t columns);

/// y = the sum over i of weights[i] * x.row(indices[i]), in that order and without FMA.
void blend_rows(Rows<const float> x, const int64_t* indices, const float* weights, int64_t taps,
                float* y, int64_t columns);

}  // namespace smalti::kernels
