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

/// x and y, with channels last.
struct Pool {
  kernels::Pooling kind;
  kernels::Window window;
};

/// x and y with channels last, then the filters, the bias and the residual. The filters lie as
/// [filter][tap][channel] or, if each is one channel's own, as [tap][filter].
struct Convolve {
  kernels::Window window;
  int64_t groups;
  bool is_depthwise;
  kernels::Activation activation;
};

/// Whether BLAS can take a view of [matrices, rows, columns] row by row.
inline bool lies_by_rows(const View& view) {
  return (view.shape[0] <= 1 || view.strides[0] >= 0) &&
         (view.shape[1] <= 1 || view.strides[1] >= view.shape[2]) &&
         (view.shape[2] <= 1 || view.strides[2] == 1);
}

/// a, b and a dense y, each [matrices, rows, columns] and lying by rows or by columns. Then the
/// bias, and the residual as one matrix.
struct Multiply {
  kernels::Activation activation;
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

/// x and y, dense, then the scale and the bias.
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
                 work::Combine, work::FoldStatistics, work::Pool, work::Convolve, work::Multiply,
                 work::Reduce, work::Softmax, work::LayerNorm, work::FindBest, work::Take,
                 work::LocateRows, work::Interpolate>;

}  // namespace smalti::ops
