#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/reduction.h"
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

/// How a reduction starts and takes a term, where no vector kernel serves.
template <Reduction kReduction, class T>
struct Reducer {
  static constexpr bool kIsMax = kReduction == Reduction::kMax;
  static constexpr bool kSelects = kIsMax || kReduction == Reduction::kMin;
  using Total = std::conditional_t<kSelects, T, Wrapping<T>>;
  static constexpr Total kStart = !kSelects ? T{kReduction == Reduction::kProduct}
                                  : kIsMax  ? lowest<T>()
                                            : highest<T>();

  /// A selection passes over NaN here, which takes one instruction.
  static Total join(Total total, Total term) {
    if (kSelects) return (kIsMax ? term > total : term < total) ? term : total;
    return kReduction == Reduction::kProduct ? total * term : total + term;
  }

  static T one(const T* x, int64_t length, int64_t stride) {
    bool has_nan = false;
    const auto term = [&](int64_t i) {
      has_nan |= kernels::is_nan(x[i * stride]);
      return convert<Total>(x[i * stride]);
    };
    Total total = kStart;
    if (kSelects && std::is_integral_v<T> && stride == 1) {
      kernels::for_each_index<32>(length, [&](int64_t i) { total = join(total, x[i]); });
      return total;
    }
    int64_t i = 0;
    // Four terms then wait for one addition. A product keeps its order, which decides overflow.
    for (; kReduction != Reduction::kProduct && i + 4 <= length; i += 4)
      total = join(total, join(join(term(i), term(i + 1)), join(term(i + 2), term(i + 3))));
    for (; i < length; ++i) total = join(total, term(i));
    if (kSelects && has_nan) return std::numeric_limits<T>::quiet_NaN();
    if (kReduction != Reduction::kMean) return static_cast<T>(total);
    using Widest =
        std::conditional_t<std::is_integral_v<T> && std::is_signed_v<T>, int64_t, Wrapping<T>>;
    if (length == 0) return convert<T>(std::numeric_limits<double>::quiet_NaN());
    using Divisor = std::conditional_t<std::is_unsigned_v<Widest>, uint64_t, int64_t>;
    return static_cast<T>(static_cast<Widest>(total) / static_cast<Divisor>(length));
  }

  static void run(const Call& call, const AroundAxes& sizes, Range outputs) {
    kernels::vectorized(call.at<T>(1), [x = call.at<T>(0), sizes, outputs](T* y) {
      const int64_t length = sizes.length, inner = sizes.inner;
      if (inner == 1 && length < 32) {  // Finding a row would take longer than reducing it.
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
            for (int i = 0; i < 32; ++i)
              best[i] = kernels::is_nan(terms[i]) ? terms[i] : join(best[i], terms[i]);
          }
          std::ranges::copy(best, y + at + done);
        }
        for (; done < count; ++done) y[at + done] = one(from + done, length, inner);
        at += count;
      }
    });
  }
};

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
    const auto reduce =
        visit(x.dtype, []<class T>(T /*zero*/) { return &Reducer<kReduction, T>::run; });
    step.run = [=](const Call& call) {
      call.split(sizes.outer * sizes.inner, [&](Range range) { reduce(call, sizes, range); });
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

Term sum_of_squares(Expansion& op, const Term& x) { return reduce_as(op, "ReduceSum", x * x); }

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
  return {
      reduce<Reduction::kSum>("ReduceSum"),
      reduce<Reduction::kMean>("ReduceMean"),
      variance(),
      reduce<Reduction::kProduct>("ReduceProd"),
      with_booleans(reduce<Reduction::kMax>("ReduceMax")),
      with_booleans(reduce<Reduction::kMin>("ReduceMin")),
      expanded("ReduceL1",
               [](Expansion& op) { op.result(reduce_as(op, "ReduceSum", op.in(0).apply("Abs"))); }),
      expanded(
          "ReduceL2",
          [](Expansion& op) { op.result(sum_of_squares(op, as_real(op.in(0))).apply("Sqrt")); }),
      expanded("ReduceSumSquare", [](Expansion& op) { op.result(sum_of_squares(op, op.in(0))); }),
      expanded("ReduceLogSum",
               [](Expansion& op) {
                 op.result(reduce_as(op, "ReduceSum", as_real(op.in(0))).apply("Log"));
               }),
      expanded("ReduceLogSumExp", expand_log_sum_exp),
      {.name = "GlobalLpPool", .attributes = "p", .types = kReal, .expand = expand_global_norm},
      global_pool<Reduction::kMean>("GlobalAveragePool"),
      global_pool<Reduction::kMax>("GlobalMaxPool")};
}

}  // namespace smalti::ops
