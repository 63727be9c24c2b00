// Random operators. With a seed, one gives the same numbers in every run, and its uniform ones are
// those of NumPy's RandomState. Without one, each run differs.
#include <cmath>
#include <numbers>
#include <random>

#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

double uniform(std::mt19937& bits) {
  const auto high = static_cast<double>(bits() >> 5);
  return (high * 0x1p26 + static_cast<double>(bits() >> 6)) * 0x1p-53;
}

template <class T>
void fill(std::mt19937& bits, bool is_normal, double offset, double scale, T* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if (!is_normal) {
      y[i] = static_cast<T>(offset + scale * uniform(bits));
      continue;
    }
    // Box and Muller's transform, which gives two.
    const T radius =
        static_cast<T>(scale) * std::sqrt(-2 * std::log(static_cast<T>(1 - uniform(bits))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * uniform(bits));
    y[i] = static_cast<T>(offset) + radius * std::cos(angle);
    if (++i < count) y[i] = static_cast<T>(offset) + radius * std::sin(angle);
  }
}

template <bool kIsNormal>
void lower_random(Lowering& op) {
  const double offset = op.real(kIsNormal ? "mean" : "low", 0);
  const double scale = kIsNormal ? op.real("scale", 1) : op.real("high", 1) - offset;
  std::optional<uint32_t> seed;
  if (const float* given = op.attributes().find<float>("seed")) seed = convert<uint32_t>(*given);
  const View y = op.output(0, row_major(op.output_shape().size()));
  op.emit({.kernel = "random",
           .operands = {y},
           .run = [=, count = y.size(), dtype = y.dtype](const Call& call) {
             std::mt19937 bits(seed ? *seed : std::random_device()());
             visit_real(dtype, [&]<class T>(T /*zero*/) {
               fill(bits, kIsNormal, offset, scale, call.at<T>(0), count);
             });
           }});
}

DType check_random(const Args& args, size_t /*output*/) {
  const DType dtype = args.type("dtype", args.has(0) ? args.dtype(0) : DType::kFloat32);
  require(kReal.contains(dtype), "it cannot give {}", name_of(dtype));
  return dtype;
}

Shapes infer_random(const Args& args) {
  return {args.has(0) ? args.shape(0) : args.attributes().get<Ints>("shape")};
}

template <bool kIsNormal>
Operator random(std::string_view name, size_t inputs) {
  return {.name = name,
          .min_inputs = inputs,
          .attributes = kIsNormal ? "dtype mean scale seed shape" : "dtype high low seed shape",
          .check = check_random,
          .infer = infer_random,
          .lower = lower_random<kIsNormal>,
          .is_random = true};
}

Term draw(Expansion& op, const Shape& shape, const float* seed) {
  graph::Attributes attributes = {{"shape", shape}};
  if (seed != nullptr) attributes.set("seed", *seed);
  return op.add("RandomUniform", {}, std::move(attributes), DType::kFloat64);
}

void expand_bernoulli(Expansion& op) {
  op.result(draw(op, op.shape(0), op.attributes().find<float>("seed")) <
            op.in(0).cast(DType::kFloat64));
}

void expand_multinomial(Expansion& op) {
  require(op.rank(0) == 2, "the input must be a matrix");
  const Term bounds =
      op.in(0).cast(DType::kFloat64).apply("Softmax").apply("CumSum", {op.list({1})});
  const Term draws = draw(op, {bounds.size(0), op.integer("sample_size", 1), 1},
                          op.attributes().find<float>("seed"));
  const Term passed = draws > bounds.slice(1, {0, bounds.size(1) - 1}).unsqueeze(1);
  op.result(passed.cast(DType::kInt64).reduce("ReduceSum", {2}, false));
}

void expand_dropout(Expansion& op) {
  const Term x = op.in(0);
  const bool is_training = op.has(2) && op.scalar(2) != 0;
  if (!is_training) {
    op.result(x);
    if (op.has_output(1)) op.result(x.number(1).broadcast_to(x.shape()), 1);
    return;
  }
  const double ratio = op.has(1) ? op.scalar(1) : 0.5;
  require(ratio >= 0 && ratio < 1, "the ratio {} is not in [0, 1)", ratio);
  const auto seed = static_cast<float>(op.integer("seed", 0));
  const Term draws = draw(op, x.shape(), op.attributes().find<int64_t>("seed") ? &seed : nullptr);
  const Term kept = (draws < ratio).apply("Not");
  op.result((x / (1 - ratio)).where(kept, x.number(0)));
  op.result(kept, 1);
}

}  // namespace

Family random_numbers() {
  return {
      random<true>("RandomNormal", 0),
      random<true>("RandomNormalLike", 1),
      random<false>("RandomUniform", 0),
      random<false>("RandomUniformLike", 1),
      {.name = "Bernoulli",
       .attributes = "dtype seed",
       .types = kReal,
       .check = [](const Args& args, size_t) { return args.type("dtype", args.dtype(0)); },
       .expand = expand_bernoulli,
       .is_random = true},
      {.name = "Multinomial",
       .attributes = "dtype sample_size seed",
       .types = kReal,
       .check = [](const Args& args, size_t) { return args.type("dtype", DType::kInt32); },
       .expand = expand_multinomial,
       .is_random = true},
      {.name = "Dropout",
       .max_inputs = 3,
       .max_outputs = 2,
       .attributes = "is_test ratio seed",
       .types = kReal,
       .static_inputs = {1, 2},
       .check =
           [](const Args& args, size_t i) {
             return i == 1 && args.opset() >= 10 ? DType::kBool : args.dtype(0);
           },
       .expand = expand_dropout,
       .is_random = true},
  };
}

}  // namespace smalti::ops
