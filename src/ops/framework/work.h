// What a step does, as data, for a device that cannot call the step's function. Each comment gives
// the step's operands in order. All are float32 unless it says otherwise.
#pragma once

#include <variant>

#include "kernels/arithmetic.h"
#include "kernels/functions/scalar.h"
#include "kernels/pooling.h"
#include "kernels/reduction.h"
#include "ops/framework/view.h"

namespace smalti::ops {
namespace work {

/// y and x, of any one type.
struct Copy {};

/// y and x, of any two types.
struct Convert {};

/// y, a and b, of any type. A function of one number has `a` twice.
struct Map {
  kernels::Scalar function;
};

/// y, a boolean, and the two choices, which have y's type.
struct Select {};

/// y and x.
struct Activate {
  kernels::Activation activation;
};

/// y, a, b and c.
struct Combine {
  kernels::Arithmetic arithmetic;
  kernels::Activation activation;
};

/// A batch norm's scale and shift, from its gamma, beta, mean and variance.
struct FoldStatistics {
  float epsilon;
};

/// y and x, which are real numbers in any storage. y is dense, and zeros follow x along its last
/// axis.
struct PadLines {};

/// x and y with channels last, in any storage.
struct Pool {
  kernels::Pooling kind;
  kernels::Window window;
};

// Products and attention multiply in the type that their operands have, which have been padded to
// whole multiples of 16 bytes along the depth. Results and residuals are in any storage.

/// x as [pixel][group][channel], y with channels last, filters as [filter][tap][channel], the bias
/// and the residual. If it is depthwise, x is like y, and the filters are float32 as [tap][filter].
struct Convolve {
  kernels::Window window;
  int64_t groups;
  bool is_depthwise;
  kernels::Activation activation;
};

/// a, the transpose of b, and a dense y, each [matrices, rows, columns]. Then the bias, and the
/// residual as one matrix.
struct Multiply {
  kernels::Activation activation;
};

/// Queries, keys, values and the result, each [heads..., tokens, numbers]. Then an operand for each
/// adjustment, in the shape of the scores.
struct Attend {
  static constexpr size_t kMostAxes = 6;
  static constexpr size_t kMostAdjustments = 3;

  std::vector<kernels::Arithmetic> adjustments;
  /// What the scores are multiplied by after those. It is above 0.
  float scale = 1;
  bool zeroes_masked_rows = false;
};

/// x and y, dense.
struct Reduce {
  kernels::Reduction reduction;
  AroundAxes sizes;
};

/// x and y, dense.
struct Softmax {
  int64_t columns;
};

/// x and a y in any storage, dense, then the scale and the bias.
struct LayerNorm {
  int64_t columns;
  float epsilon;
};

/// Dense rows of any type, and the int64 position of the best in each.
struct FindBest {
  int64_t columns;
  bool is_largest;
  /// Which of equals is best.
  bool is_last;
};

/// x of any type, int64 positions that may be out of range, and y.
struct Take {
  AroundAxes sizes;
};

/// int64 positions along axes of these lengths, and the row that each group of them names. A batch
/// has `groups_per_batch` groups, and rows of its own.
struct LocateRows {
  Shape lengths;
  int64_t groups_per_batch;
};

/// x, `taps` int64 positions for each output, their weights, and y.
struct Interpolate {
  AroundAxes sizes;
  int64_t taps;
};

}  // namespace work

/// Empty if only the CPU can do it.
using Work =
    std::variant<std::monostate, work::Copy, work::Convert, work::Map, work::Select, work::Activate,
                 work::Combine, work::FoldStatistics, work::PadLines, work::Pool, work::Convolve,
                 work::Multiply, work::Attend, work::Reduce, work::Softmax, work::LayerNorm,
                 work::FindBest, work::Take, work::LocateRows, work::Interpolate>;

}  // namespace smalti::ops
