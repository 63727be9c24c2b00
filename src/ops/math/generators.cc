// Operators that make a tensor from shapes or a few numbers. They nearly always fold away.
#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/copy.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

std::vector<Tensor> compute_shape(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const int64_t rank = args.rank(0);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = args.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t count = std::max<int64_t>(bound("end", rank) - start, 0);
  return {Tensor(DType::kInt64, {count}, args.shape(0).data() + start).clone()};
}

std::vector<Tensor> compute_size(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const int64_t count = element_count(args.shape(0));
  return {Tensor(DType::kInt64, {}, &count).clone()};
}

Tensor fill_value(const Args& args) {
  static constexpr float kZero = 0;
  const auto* given = args.attributes().find<graph::ConstantPtr>("value");
  Tensor value = given != nullptr ? (*given)->tensor() : Tensor(DType::kFloat32, {}, &kZero);
  require(value.size() == 1, "the value must be one number");
  return value;
}

std::vector<Tensor> compute_constant_of_shape(const Args& args, SubgraphRunner* /*subgraphs*/) {
  const Tensor value = fill_value(args);
  Tensor result(value.dtype(), args.ints(0));
  kernels::copy_matrix(value.size_bytes(), value.data(), {}, result.data(), {0, 1}, 1,
                       result.size());
  return {result};
}

template <class T>
int64_t steps_between(T start, T limit, T delta) {
  constexpr int64_t kMost = int64_t{1} << 62;
  if (!(delta > 0 ? start < limit : start > limit)) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](T a, T b) {
      return uint64_t(std::max(a, b)) - uint64_t(std::min(a, b));
    };
    return std::min<uint64_t>((distance(start, limit) - 1) / distance(delta, 0) + 1, kMost);
  } else {
    const T count = std::ceil((limit - start) / delta);
    return count > 0 ? convert<int64_t>(std::min(count, T(kMost))) : 0;
  }
}

std::vector<Tensor> compute_range(const Args& args, SubgraphRunner* /*subgraphs*/) {
  return visit(args.dtype(0), [&]<class T>(T /*zero*/) {
    const auto number = [&](size_t input) {
      require(element_count(args.shape(input)) == 1, "input {} must be one number", input);
      return args.constant(input)->tensor().values<T>()[0];
    };
    const T start = number(0);
    const T delta = number(2);
    require(delta != 0, "the step is 0");
    Tensor result(args.dtype(0), {steps_between(start, number(1), delta)});
    Wrapping<T> index = 0;
    for (T& element : result.values<T>()) {
      element = static_cast<T>(Wrapping<T>(start) + index++ * Wrapping<T>(delta));
    }
    return std::vector{result};
  });
}

void expand_eye(Expansion& op) {
  require(op.rank(0) == 2, "the input must be a matrix");
  const Term diagonals = op.count_to(op.shape(0)[1]) - op.count_to(op.shape(0)[0]).unsqueeze(1);
  op.result(diagonals.apply("Equal", {op.list({op.integer("k", 0)})}));
}

}  // namespace

Family generators() {
  return {
      {.name = "Shape",
       .attributes = "start end",
       .check = always<DType::kInt64>,
       .compute = compute_shape,
       .reads_only_shapes = true},
      {.name = "Size",
       .check = always<DType::kInt64>,
       .compute = compute_size,
       .reads_only_shapes = true},
      {.name = "ConstantOfShape",
       .attributes = "value",
       .types = {DType::kInt64},
       .check = [](const Args& args, size_t) { return fill_value(args).dtype(); },
       .compute = compute_constant_of_shape,
       .makes_halves = true},
      {.name = "Range",
       .min_inputs = 3,
       .attributes = "stash_type",
       .types = kNumeric,
       .compute = compute_range},
      {.name = "EyeLike",
       .attributes = "dtype k",
       .check = [](const Args& args, size_t) { return args.type("dtype", args.dtype(0)); },
       .expand = expand_eye},
  };
}

}  // namespace smalti::ops
