#include <algorithm>

#include "kernels/functions/plain_reduction.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

using kernels::Reduction;

/// In ascending order.
std::vector<int> reduced_axes(const Args& args) {
  std::vector<int> axes = row_major(args.rank(0));
  if (args.node().op.starts_with("Global")) {
    require(axes.size() >= 2, "the input must have a rank of 2 or more");
    return {axes.begin() + 2, axes.end()};
  }
  const Ints listed = args.ints(1, "axes").value_or(Ints{});
  if (listed.empty() && !args.flag("noop_with_empty_axes")) return axes;
  axes = normalize_axes(listed, args.rank(0));
  std::sort(axes.begin(), axes.end());
  return axes;
}

Shapes infer_reduce(const Args& args) {
  Shape shape = args.shape(0);
  const std::vector<int> axes = reduced_axes(args);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!args.flag("keepdims", true)) shape.erase(shape.begin() + *axis);
  }
  return {shape};
}

/// Another reduction over the node's axes.
Term reduce_as(Expansion& op, std::string_view name, const Term& x) {
  const std::vector<int> axes = reduced_axes(op);
  return x.reduce(name, {axes.begin(), axes.end()}, op.flag("keepdims", true));
}

/// Any but a product, in float32.
void run_on_vectors(const Call& call, const AroundAxes& sizes, Reduction reduction) {
  const int64_t length = sizes.length;
  const bool adds = reduction <= Reduction::kVariance;
  const bool is_max = reduction == Reduction::kMax;
  const float divisor = reduction == Reduction::kSum ? 1 : static_cast<float>(length);
  const int64_t inner = sizes.inner;
  if (inner == 1) {
    return call.split(sizes.outer, [&](Range rows) {
      const kernels::Rows<const float> x = {call.at(0) + rows.begin * length, length};
      float* y = call.at(1) + rows.begin;
      adds ? kernels::sum_rows(x, rows.size(), length, divisor, y)
           : kernels::extreme_of_rows(is_max, x, rows.size(), length, y);
      if (reduction == Reduction::kVariance)
        kernels::sum_rows(x, rows.size(), length, divisor, y, y);
    });
  }
  const int64_t band = call.threads == 1 ? inner : round_up(ceil_div(inner, call.threads), 16);
  const int64_t bands = ceil_div(inner, band);
  call.split(sizes.outer * bands, [&](Range range) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      const int64_t matrix = index / bands;
      const int64_t first = index % bands * band;
      const kernels::Grid grid = call.operands[0].grid;
      const auto x = kernels::StoredRows<const float>(call.at<std::byte>(0), inner, grid ? 1 : 4)
                         .from(matrix * length, first);
      const int64_t columns = std::min(band, inner - first);
      float* y = call.at(1) + matrix * inner + first;
      adds ? kernels::sum_columns(x, length, columns, divisor, y, nullptr, grid)
           : kernels::extreme_of_columns(is_max, x.floats(), length, columns, y);
      if (reduction == Reduction::kVariance)
        kernels::sum_columns(x, length, columns, divisor, y, y, grid);
    }
  });
}

template <Reduction kReduction>
auto plain_reduction(DType dtype) {
  const auto of = []<class T>(T /*zero*/) { return &kernels::PlainReduction<kReduction, T>::run; };
  if constexpr (kReduction == Reduction::kLogSumExp) {
    return dtype == DType::kInt32 ? of(int32_t{}) : of(int64_t{});
  } else if constexpr (kReduction > Reduction::kMin) {
    return of(double{});
  } else {
    return visit(dtype, of);
  }
}

template <Reduction kReduction>
void lower_reduce(Lowering& op) {
  const std::vector<int> axes = reduced_axes(op);
  if (axes.empty()) return op.alias(0, widened(op, op.input(0)));

  // Gather the reduced axes, in their own order, where the innermost of them already lies.
  const View given = op.input(0);
  AxisOrder order = given.order();
  const auto is_reduced = [&](int axis) {
    return std::binary_search(axes.begin(), axes.end(), axis);
  };
  const auto kept_inside = std::find_if(order.rbegin(), order.rend(), is_reduced) - order.rbegin();
  std::erase_if(order, is_reduced);
  order.insert(order.end() - kept_inside, axes.begin(), axes.end());

  const AroundAxes sizes(given.shape, order, axes.front(), axes.back());
  const View dense = op.dense_input(0, order);
  const View x = sizes.inner == 1 ? widened(op, dense) : dense;
  Shape kept = x.shape;
  for (const int axis : axes) kept[axis] = 1;
  const View y = op.temporary(op.output_dtype(), kept, order);
  Step step = {.kernel = "reduce",
               .operands = {x, y},
               .cost = {static_cast<double>(x.size())},
               .work = work::Reduce{kReduction, sizes}};
  if (x.holds_floats() && kReduction != Reduction::kProduct) {
    step.run = [=](const Call& call) { run_on_vectors(call, sizes, kReduction); };
  } else if constexpr (kReduction != Reduction::kVariance) {
    step.run = [=, reduce = plain_reduction<kReduction>(x.dtype)](const Call& call) {
      call.split(sizes.outer * sizes.inner, [&](Range range) {
        reduce(call.at<void>(0), sizes.length, sizes.inner, range, call.at<void>(1));
      });
    };
  }
  op.emit(std::move(step));
  op.alias(0, op.reshape(y, op.output_shape()));
}

template <Reduction kReduction>
Operator reduce(std::string_view name) {
  return {.name = name,
          .max_inputs = 2,
          .attributes = "axes keepdims noop_with_empty_axes",
          .types = kNumeric,
          .static_inputs = {1},
          .infer = infer_reduce,
          .lower = lower_reduce<kReduction>};
}

/// An empty set of booleans has the minimum true, not 255.
Operator with_booleans(Operator entry) {
  entry.types = kAnyType;
  entry.expands_if = [](const Args& args) { return args.dtype(0) == DType::kBool; };
  entry.expand = [](Expansion& op) {
    op.result(reduce_as(op, op.node().op, op.in(0).cast(DType::kUint8)));
  };
  return entry;
}

/// For roots and logarithms of integers.
Term as_real(const Term& x) { return kReal.contains(x.dtype()) ? x : x.cast(DType::kFloat64); }

void expand_log_sum_exp(Expansion& op) {
  const Term x = as_real(op.in(0));
  const std::vector<int> axes = reduced_axes(op);
  const Term most = x.reduce("ReduceMax", {axes.begin(), axes.end()});
  const Term shift = most.number(0).where(most.apply("IsInf"), most);
  const Term logarithm = reduce_as(op, "ReduceSum", (x - shift).apply("Exp")).apply("Log");
  op.result(logarithm + shift.reshape(logarithm.shape()));
}

void expand_global_norm(Expansion& op) {
  const Term x = op.in(0);
  const auto p = static_cast<double>(op.integer("p", 2));
  const Term sum = reduce_as(op, "ReduceSum", x.apply("Abs").apply("Pow", {x.number(p)}));
  op.result(sum.apply("Pow", {x.number(1 / p)}));
}

Operator expanded(std::string_view name, void (*expand)(Expansion&)) {
  Operator entry = reduce<Reduction::kSum>(name);
  entry.infer = nullptr;
  entry.lower = nullptr;
  entry.expand = expand;
  return entry;
}

/// Expanded, unless its input has one of these types and some axis to reduce.
template <Reduction kReduction, DType... kTypes>
Operator mostly_expanded(std::string_view name, void (*expand)(Expansion&)) {
  Operator entry = reduce<kReduction>(name);
  entry.expand = expand;
  entry.expands_if = [](const Args& args) {
    return ((args.dtype(0) != kTypes) && ...) || reduced_axes(args).empty();
  };
  return entry;
}

Operator variance() {
  Operator entry = reduce<Reduction::kVariance>("ReduceVariance");
  entry.expand = [](Expansion& op) {
    const std::vector<int> axes = reduced_axes(op);
    const Term centred = op.in(0) - op.in(0).reduce("ReduceMean", {axes.begin(), axes.end()});
    op.result(reduce_as(op, "ReduceMean", centred * centred));
  };
  entry.expands_if = unless_float32;
  entry.internal = true;
  return entry;
}

template <Reduction kReduction>
Operator global_pool(std::string_view name) {
  return {.name = name, .types = kReal, .infer = infer_reduce, .lower = lower_reduce<kReduction>};
}

}  // namespace

Family reductions() {
  return {reduce<Reduction::kSum>("ReduceSum"),
          reduce<Reduction::kMean>("ReduceMean"),
          variance(),
          reduce<Reduction::kProduct>("ReduceProd"),
          with_booleans(reduce<Reduction::kMax>("ReduceMax")),
          with_booleans(reduce<Reduction::kMin>("ReduceMin")),
          mostly_expanded<Reduction::kSumOfMagnitudes, DType::kFloat64>(
              "ReduceL1",
              [](Expansion& op) { op.result(reduce_as(op, "ReduceSum", op.in(0).apply("Abs"))); }),
          expanded("ReduceL2",
                   [](Expansion& op) {
                     op.result(reduce_as(op, "ReduceSumSquare", as_real(op.in(0))).apply("Sqrt"));
                   }),
          mostly_expanded<Reduction::kSumOfSquares, DType::kFloat64>(
              "ReduceSumSquare",
              [](Expansion& op) { op.result(reduce_as(op, "ReduceSum", op.in(0) * op.in(0))); }),
          expanded("ReduceLogSum",
                   [](Expansion& op) {
                     op.result(reduce_as(op, "ReduceSum", as_real(op.in(0))).apply("Log"));
                   }),
          mostly_expanded<Reduction::kLogSumExp, DType::kInt32, DType::kInt64>("ReduceLogSumExp",
                                                                               expand_log_sum_exp),
          {.name = "GlobalLpPool", .attributes = "p", .types = kReal, .expand = expand_global_norm},
          global_pool<Reduction::kMean>("GlobalAveragePool"),
          global_pool<Reduction::kMax>("GlobalMaxPool")};
}

}  // namespace smalti::ops
