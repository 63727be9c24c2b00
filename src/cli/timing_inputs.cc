#include "cli/timing_inputs.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/clock.h"
#include "base/fail.h"
#include "cli/report.h"
#include "smalti/predict.h"

namespace smalti::cli {
namespace {

/// Unless the user sets the number of runs, they fill this time within these bounds.
constexpr double kTimedSeconds = 1;
constexpr double kLeastRuns = 10;
constexpr double kMostRuns = 1000;
/// Long enough for the model to settle each step's threads.
constexpr double kWarmUpSeconds = 0.3;
constexpr int kLeastWarmUpRuns = 2;

Shape shape_for(const Model& model, const ValueInfo& input,
                const std::map<std::string, Shape>& given) {
  if (const auto found = given.find(input.name); found != given.end()) return found->second;
  // A free first axis is taken for the batch.
  const auto is_fixed = [](const Dimension& axis) { return axis.size.has_value(); };
  const bool is_known =
      input.shape &&
      (input.shape->empty() || std::all_of(input.shape->begin() + 1, input.shape->end(), is_fixed));
  if (!is_known && model.info().card && input.name == "pixel_values") {
    if (const Preprocess recipe = recipe_for(model); recipe.has_one_size()) {
      Shape shape = recipe.shape();
      shape.insert(shape.begin(), 1);
      return shape;
    }
  }
  require(is_known, "input \"{0}\" is {1}; give its sizes, as in --shape {0}=1x3x224x224",
          input.name, describe(input));
  Shape shape;
  for (const Dimension& axis : *input.shape) shape.push_back(axis.size.value_or(1));
  return shape;
}

/// Floats are seeded noise. Other types may be indices or masks, for which 1 is the safest value.
Tensor make_input(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::mt19937 random;
  std::uniform_real_distribution<float> noise(-1, 1);
  if (dtype == DType::kFloat32) {
    for (float& value : tensor.values<float>()) value = noise(random);
  } else if (dtype == DType::kFloat64) {
    for (double& value : tensor.values<double>()) value = noise(random);
  } else {
    const uint64_t one = dtype == DType::kFloat16 ? 0x3C00 : 1;
    for (size_t at = 0; at < tensor.size_bytes(); at += size_of(dtype)) {
      std::memcpy(static_cast<std::byte*>(tensor.data()) + at, &one, size_of(dtype));
    }
  }
  return tensor;
}

}  // namespace

TimingInputs::TimingInputs(const Model& model, const std::map<std::string, Shape>& given) {
  for (const auto& [name, shape] : given) {
    const auto named = [&, &name = name](const ValueInfo& input) { return input.name == name; };
    require(std::any_of(model.inputs().begin(), model.inputs().end(), named),
            "--shape names \"{}\", but the model has no such input; see `smalti inspect`", name);
  }
  for (const ValueInfo& input : model.inputs()) {
    const Shape& shape = shapes[input.name] = shape_for(model, input, given);
    tensors.push_back(make_input(input.dtype, shape));
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", shown(input.name),
                        describe(input.dtype, shape));
  }
}

int warm_up(const Model& model, const TimingInputs& inputs, int wanted_runs) {
  const double start = now();
  int runs = 0;
  for (; runs < kLeastWarmUpRuns || now() - start < kWarmUpSeconds; ++runs) {
    model.run(inputs.tensors);
  }
  if (wanted_runs > 0) return wanted_runs;
  return static_cast<int>(
      std::clamp(kTimedSeconds * runs / (now() - start), kLeastRuns, kMostRuns));
}

}  // namespace smalti::cli
