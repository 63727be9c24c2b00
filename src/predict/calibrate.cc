#include "predict/calibrate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "engine/model_internals.h"
#include "kernels/low_precision/tiles.h"
#include "passes/equalize_channels.h"
#include "predict/tasks/top_k.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// The aim is 0.99 on every row. The worst of a few says little of the rest, so it needs a margin.
double cosine_to_reach(size_t rows) {
  return 1 - 0.01 * static_cast<double>(rows) / static_cast<double>(rows + 4);
}

/// Of the arithmetic that could leave float32. With less, rounding costs about what it saves.
constexpr double kLeastShareLowered = 0.25;

constexpr size_t kRowsToMeasure = 8;

using Tensors = std::vector<Tensor>;

/// 1 - |a - b|^2 / 2|a||b|, which is the cosine if both are equally long, and otherwise less.
double cosine(const std::vector<double>& a, const std::vector<double>& b, double offset) {
  double aa = 0;
  double bb = 0;
  double apart = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] && std::isinf(a[i])) continue;
    aa += (a[i] - offset) * (a[i] - offset);
    bb += (b[i] - offset) * (b[i] - offset);
    apart += (a[i] - b[i]) * (a[i] - b[i]);
  }
  return apart == 0 ? 1 : std::fmax(1 - apart / (2 * std::sqrt(aa * bb)), -1);
}

struct Example {
  Tensors inputs;
  Tensors expected;
  // Of the last model that was tried on it.
  double cosine = 1;
  bool has_same_best = true;

  void compare(const Tensors& outputs) {
    cosine = 1;
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].shape() != expected[index].shape()) {
        cosine = -1;
        continue;
      }
      const std::vector<double> a = as_doubles(expected[index]);
      const std::vector<double> b = as_doubles(outputs[index]);
      // What all elements share, as logits do, would make any two look alike.
      const double mean = std::reduce(a.begin(), a.end()) / std::max<double>(a.size(), 1);
      const bool is_flat = std::ranges::adjacent_find(a, std::not_equal_to()) == a.end();
      cosine = std::min(cosine, job::cosine(a, b, is_flat || !std::isfinite(mean) ? 0 : mean));
      has_same_best =
          std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin();
    }
  }
};

/// A sample mostly misses the long tail of the errors, where one photo in a hundred has over four
/// times their mean. So that must be small too, unless the errors are all much alike.
bool leaves_room_for_worse(std::span<const Example> examples) {
  double mean = 0;
  double variance = 0;
  for (const Example& example : examples) mean += example.cosine / examples.size();
  for (const Example& example : examples)
    variance += std::pow(example.cosine - mean, 2) / examples.size();
  return mean >= 0.998 || mean - 6 * std::sqrt(variance) >= cosine_to_reach(examples.size());
}

struct LayerGroup {
  std::vector<std::string> names;
  double flops = 0;
  double harm = 0;
};

/// Those that run in less than float32, in the model's order. Each group takes a run of the whole
/// model to try.
std::vector<LayerGroup> groups_of(const Model& model, const Tensors& inputs, int64_t most) {
  Profile profile;
  model.run(inputs, {.threads = 1, .profile = &profile});
  std::erase_if(profile.steps, [](const StepProfile& step) {
    return !step.kernel.ends_with("int8") && !step.kernel.ends_with("16");
  });
  const int64_t steps = std::ssize(profile.steps);
  std::vector<LayerGroup> groups(std::min(steps, most));
  for (int64_t index = 0; index < steps; ++index) {
    const StepProfile& step = profile.steps[index];
    LayerGroup& group = groups[index * std::ssize(groups) / steps];
    group.flops += step.flops;
    for (size_t node = 0; node < step.nodes.size(); ++node) {
      const std::string& op = step.operators[node];
      if (node == 0 || op.find("Conv") != op.npos || op.ends_with("Gemm") || op.ends_with("MatMul"))
        group.names.push_back(step.nodes[node]);
    }
  }
  return groups;
}

class Calibrator {
 public:
  Calibrator(const Model& model, int threads, const std::function<void()>& poll)
      : model_(model),
        blank_{.model = fmt::format("{:016x}", model.fingerprint()),
               .precision = model.precision(),
               .instructions = Calibration::instructions_here()},
        threads_(threads),
        poll_(poll),
        apart_(with_own_weights(model)) {}

  /// Notes how large the channels of convolutions' inputs are, if there are any.
  void measure_channels(FunctionRef<std::vector<Tensors>()> sample) {
    const Model probes = with_channel_probes(apart_.with_calibration(in_float32()));
    if (probes.outputs().empty()) return;
    std::vector<Tensors> rows = sample();
    rows.resize(std::min(rows.size(), kRowsToMeasure));
    for_each(std::ssize(rows),
             [&](int64_t index) { rows[index] = probes.run(rows[index], {.threads = 1}); });
    for (size_t layer = 0; layer < probes.outputs().size() && !rows.empty(); ++layer) {
      std::vector<double> squares(rows[0][layer].size());
      for (const Tensors& row : rows)
        std::ranges::transform(squares, as_doubles(row[layer]), squares.begin(), std::plus());
      blank_.input_magnitudes[probes.outputs()[layer].name] = passes::spell_magnitudes(squares);
    }
  }

  std::vector<Example> examples_of(std::vector<Tensors> inputs) const {
    std::vector<Example> examples(inputs.size());
    const Model exact = apart_.with_calibration(in_float32());
    for_each(std::ssize(inputs), [&](int64_t index) {
      examples[index] = {inputs[index], exact.run(inputs[index], {.threads = 1})};
    });
    return examples;
  }

  /// Tries the first `count` of the examples, and sorts those, the worst first.
  bool agrees(const Model& model, std::span<Example> examples, size_t count = SIZE_MAX) const {
    const std::span tried = examples.first(std::min(count, examples.size()));
    for_each(std::ssize(tried), [&](int64_t index) {
      tried[index].compare(model.run(tried[index].inputs, {.threads = 1}));
    });
    std::ranges::stable_sort(tried, {}, &Example::cosine);
    return tried.front().cosine >= cosine_to_reach(examples.size()) &&
           (tried.size() < examples.size() || leaves_room_for_worse(examples));
  }

  /// Raises layers' precision, the most harmful first, until both sets of examples agree. Only the
  /// first decides their order.
  Calibration retreat(std::vector<Example>& tuning, std::vector<Example>& held_out) const {
    const std::vector<LayerGroup> groups = by_harm(tuning);
    // Where bfloat16 is fast, it is the next step up.
    const kernels::Tile* tile = kernels::fastest_tile(kernels::WeightKind::kBfloat16);
    if (blank_.precision == "int8" && tile != nullptr && tile->speed > 1) {
      Calibration whole = blank_;
      whole.precision = "bfloat16";
      whole.input_magnitudes.clear();
      const Model halved = apart_.with_calibration(whole);
      if (std::vector<Example> copy = tuning; agrees(halved, copy)) {
        if (auto found = raise(groups, &Calibration::bfloat16_layers, tuning, held_out))
          return *std::move(found);
        if (agrees(halved, held_out)) return whole;
      }
    }
    if (auto found = raise(groups, &Calibration::float_layers, tuning, held_out))
      return *std::move(found);
    for (Example& example : held_out) example.compare(example.expected);
    return in_float32();
  }

  const Calibration& blank() const { return blank_; }

 private:
  std::vector<LayerGroup> by_harm(const std::vector<Example>& tuning) const {
    std::vector<LayerGroup> groups = groups_of(model_.with_calibration(blank_), tuning[0].inputs,
                                               std::max<int64_t>(2 * std::ssize(tuning), 8));
    for_each(std::ssize(groups), [&](int64_t index) {
      Calibration others = blank_;
      for (const LayerGroup& other : groups) {
        if (&other != &groups[index])
          std::ranges::copy(other.names, std::back_inserter(others.float_layers));
      }
      Example worst = tuning[0];
      worst.compare(apart_.with_calibration(others).run(worst.inputs, {.threads = 1}));
      groups[index].harm = (1 - worst.cosine) / groups[index].flops;
    });
    std::ranges::stable_sort(groups, std::greater(), &LayerGroup::harm);
    return groups;
  }

  /// Moves one group after another to `raised`, while enough is left.
  std::optional<Calibration> raise(const std::vector<LayerGroup>& groups,
                                   std::vector<std::string> Calibration::*raised,
                                   std::span<Example> tuning, std::span<Example> held_out) const {
    double all_flops = 0;
    for (const LayerGroup& group : groups) all_flops += group.flops;
    Calibration result = blank_;
    double flops = all_flops;
    for (const LayerGroup& group : groups) {
      flops -= group.flops;
      if (flops < kLeastShareLowered * all_flops) break;
      std::ranges::copy(group.names, std::back_inserter(result.*raised));
      const Model trial = apart_.with_calibration(result);
      // The worst two of each set so far turn most trials down, and cheaply.
      if (agrees(trial, tuning, 2) && agrees(trial, held_out, 2) && agrees(trial, held_out))
        return result;
    }
    return std::nullopt;
  }

  Calibration in_float32() const { return {.model = blank_.model, .precision = "float32"}; }

  void for_each(int64_t count, FunctionRef<void(int64_t)> body) const {
    for (int64_t first = 0; first < count; first += threads_) {
      poll_();
      threads::parallel_for(std::min<int64_t>(threads_, count - first), threads_,
                            [&](int64_t index, int /*slot*/) { body(first + index); });
    }
  }

  const Model& model_;
  Calibration blank_;
  int threads_;
  const std::function<void()>& poll_;
  /// What is packed for trials goes when they end.
  Model apart_;
};

}  // namespace

Calibration calibrate(const Model& model, const Feeds& feeds, int64_t batch, int threads,
                      bool classifies, const std::function<void()>& poll) {
  Calibrator calibrator(model, threads, poll);
  std::vector<Example> checked = calibrator.examples_of(feeds.sample(batch, 0));
  if (checked.empty()) checked = calibrator.examples_of(feeds.sample(batch, 1));
  require(!checked.empty(), "{} is checked on the dataset's rows, but every sampled row failed",
          model.precision());
  if (model.precision() == "int8")
    calibrator.measure_channels([&] { return feeds.sample(batch, 1); });
  Calibration result = calibrator.blank();
  if (!calibrator.agrees(model.with_calibration(result), checked)) {
    std::vector<Example> tuning =
        std::exchange(checked, calibrator.examples_of(feeds.sample(batch, 1)));
    if (checked.empty()) checked = tuning;
    result = calibrator.retreat(tuning, checked);
  }
  result.rows = std::ssize(checked);
  result.least_cosine = std::ranges::min(checked, {}, &Example::cosine).cosine;
  if (classifies)
    result.same_best_class = std::ranges::count(checked, true, &Example::has_same_best);
  return result;
}

}  // namespace smalti::job
