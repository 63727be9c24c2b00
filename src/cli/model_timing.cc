// `bench MODEL` and `profile MODEL`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "base/clock.h"
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "kernels/peak.h"

namespace smalti::cli {
namespace {

/// Unless the user sets the number of runs, they fill this time within these bounds.
constexpr double kTimedSeconds = 1;
constexpr double kLeastRuns = 10;
constexpr double kMostRuns = 1000;
/// Long enough for the model to settle each step's threads.
constexpr double kWarmUpSeconds = 0.3;
constexpr int kLeastWarmUpRuns = 2;

Shape shape_for(const ValueInfo& input, const std::map<std::string, Shape>& given) {
  if (const auto found = given.find(input.name); found != given.end()) return found->second;
  // A free first axis is taken for the batch.
  const auto is_fixed = [](const Dimension& axis) { return axis.size.has_value(); };
  require(input.shape && (input.shape->empty() ||
                          std::all_of(input.shape->begin() + 1, input.shape->end(), is_fixed)),
          "input \"{0}\" is {1}; give its sizes, as in --shape {0}=1x3x224x224", input.name,
          describe(input));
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

struct Inputs {
  Inputs(const Model& model, const std::map<std::string, Shape>& given) {
    for (const auto& [name, shape] : given) {
      const auto named = [&, &name = name](const ValueInfo& input) { return input.name == name; };
      require(std::any_of(model.inputs().begin(), model.inputs().end(), named),
              "--shape names \"{}\", but the model has no such input; see `smalti inspect`", name);
    }
    for (const ValueInfo& input : model.inputs()) {
      const Shape& shape = shapes[input.name] = shape_for(input, given);
      tensors.push_back(make_input(input.dtype, shape));
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", shown(input.name),
                          describe(input.dtype, shape));
    }
  }

  std::map<std::string, Shape> shapes;
  std::vector<Tensor> tensors;
  std::string text;
};

template <class Action>
double seconds_of(const Action& action) {
  const double start = now();
  action();
  return now() - start;
}

/// Warms the model up, and returns how many runs to time.
int warm_up(const Model& model, const Inputs& inputs, int wanted_runs) {
  const double start = now();
  int runs = 0;
  for (; runs < kLeastWarmUpRuns || now() - start < kWarmUpSeconds; ++runs) {
    model.run(inputs.tensors);
  }
  if (wanted_runs > 0) return wanted_runs;
  return static_cast<int>(
      std::clamp(kTimedSeconds * runs / (now() - start), kLeastRuns, kMostRuns));
}

/// By the nearest rank.
double percentile(const std::vector<double>& sorted, double fraction) {
  return sorted[static_cast<size_t>(std::ceil(fraction * static_cast<double>(sorted.size()))) - 1];
}

}  // namespace

void bench_model(const Arguments& arguments) {
  Json results = Json::array();
  Table table(">>>>>>>>");
  table.add({"threads", "load", "prepare", "first run", "p50", "p90", "p99", "runs"});
  for (const int threads : arguments.threads) {
    const double start = now();
    const Model model = arguments.load_model(threads);
    const double load = now() - start;
    const Inputs inputs(model, arguments.shapes);
    const auto run = [&] { model.run(inputs.tensors); };
    const double prepare = seconds_of([&] { model.prepare(inputs.shapes); });
    const double first = seconds_of(run);
    std::vector<double> warm(warm_up(model, inputs, arguments.runs));
    for (double& seconds : warm) seconds = seconds_of(run);
    std::sort(warm.begin(), warm.end());

    if (results.empty() && !arguments.json) fmt::print("inputs: {}\n\n", inputs.text);
    Json result = {{"threads", model.threads()}, {"shapes", inputs.shapes}, {"runs", warm.size()}};
    std::vector<std::string> cells = {fmt::to_string(model.threads())};
    for (const auto& [name, seconds] : {std::pair{"load", load},
                                        {"prepare", prepare},
                                        {"first_run", first},
                                        {"p50", percentile(warm, 0.50)},
                                        {"p90", percentile(warm, 0.90)},
                                        {"p99", percentile(warm, 0.99)}}) {
      result[std::string(name) + "_seconds"] = seconds;
      cells.push_back(duration(seconds));
    }
    cells.push_back(fmt::to_string(warm.size()));
    results.push_back(std::move(result));
    table.add(std::move(cells));
  }
  arguments.json ? print_json({{"results", results}}) : table.print();
}

void profile_model(const Arguments& arguments) {
  // Each run adds an event for each step to the trace.
  constexpr int kMostTracedRuns = 100;
  const Model model = arguments.load_model(arguments.threads.front());
  const Inputs inputs(model, arguments.shapes);
  model.prepare(inputs.shapes);
  const int runs = warm_up(model, inputs, arguments.runs);
  const Profile profile =
      model.profile(inputs.tensors, arguments.runs > 0 ? runs : std::min(runs, kMostTracedRuns));
  if (!arguments.trace.empty()) write_trace(arguments.trace, profile.trace);
  const double peak = kernels::peak_flops();
  // A GPU has neither the CPU's threads nor its peak.
  const bool is_cpu = model.device() == "cpu";
  const auto on_cpu = [&](const std::string& text) { return is_cpu ? text : ""; };

  Json steps = Json::array();
  Table table(">>>>>><<<");
  table.add(
      {"step", "time", "share", "threads", "GFLOP/s", "of peak", "kernel", "operators", "nodes"});
  double step_seconds = 0;
  double flops = 0;
  for (const StepProfile& step : profile.steps) {
    const double rate = step.seconds > 0 ? step.flops / step.seconds : 0;
    step_seconds += step.seconds;
    flops += step.flops;
    table.add({fmt::to_string(steps.size()), duration(step.seconds),
               percent(step.seconds, profile.seconds), on_cpu(fmt::to_string(step.threads)),
               rate > 0 ? fmt::format("{:.1f}", rate / 1e9) : "",
               rate > 0 && is_cpu ? percent(rate, peak * step.threads) : "", step.kernel,
               fmt::to_string(fmt::join(step.operators, "+")),
               fmt::to_string(fmt::join(step.nodes, " "))});
    steps.push_back({{"nodes", step.nodes},
                     {"operators", step.operators},
                     {"kernel", step.kernel},
                     {"threads", step.threads},
                     {"seconds", step.seconds},
                     {"share", step.seconds / profile.seconds},
                     {"flops", step.flops},
                     {"flops_per_second", rate},
                     {"fraction_of_peak", is_cpu ? Json(rate / (peak * step.threads)) : Json()}});
  }
  if (arguments.json) {
    return print_json({{"device", model.device()},
                       {"threads", model.threads()},
                       {"shapes", inputs.shapes},
                       {"runs", profile.runs},
                       {"seconds", profile.seconds},
                       {"peak_flops_per_core", is_cpu ? Json(peak) : Json()},
                       {"steps", steps}});
  }
  const double between = std::max(profile.seconds - step_seconds, 0.0);
  const double rate = flops / profile.seconds;
  table.add({"other", duration(between), percent(between, profile.seconds)});
  table.add({"run", duration(profile.seconds), percent(1, 1),
             on_cpu(fmt::to_string(model.threads())), fmt::format("{:.1f}", rate / 1e9),
             on_cpu(percent(rate, peak * model.threads()))});
  fmt::print("inputs: {}\nmean of {}; {}\n\n", inputs.text, counted(profile.runs, "run"),
             is_cpu ? fmt::format("one core's peak is {:.0f} GFLOP/s", peak / 1e9)
                    : "timed by events on " + model.device());
  table.print();
}

}  // namespace smalti::cli
