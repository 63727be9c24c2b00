// What a step does, as data, for a device that cannot call the step's function. Each comment gives
// the step's operands in order. All are float32 unless it says otherwise.
#pragma once

#include <variant>

#include "kernels/arithmetic.h"
#include "kernels/pooling.h"
#include "kernels/reduction.h"
#include "ops/framework/view.h"

namespace smalti::ops {
namespace work {

/// y and x, of any one type.
struct Copy {};

/// y, and x as uint8.
struct WidenBytes {};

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

/// x, int64 positions that have been checked, and y.
struct Take {
  AroundAxes sizes;
};

/// x, `taps` int64 positions for each output, their weights, and y.
struct Interpolate {
  AroundAxes sizes;
  int64_t taps;
};

}  // namespace work

/// Empty if only the CPU can do it.
using Work =
    std::variant<std::monostate, work::Copy, work::WidenBytes, work::Activate, work::Combine,
                 work::FoldStatistics, work::Pool, work::Convolve, work::Multiply, work::Reduce,
                 work::Softmax, work::LayerNorm, work::Take, work::Interpolate>;

}  // namespace smalti::ops
