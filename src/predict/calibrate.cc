#include "predict/calibrate.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/model_internals.h"
#include "kernels/low_precision/tiles.h"
#include "passes/equalize_channels.h"
#include "predict/tasks/top_k.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// The aim is a cosine of 0.99 on every row.
constexpr double kMostError = 0.01;
/// A search aims a little lower, which mostly saves it another trial.
constexpr double kAim = 0.8 * kMostError;

/// Of the arithmetic that could leave float32. With less, rounding costs about what it saves.
constexpr double kLeastShareLowered = 0.25;

constexpr size_t kRowsToMeasure = 8;

using Tensors = std::vector<Tensor>;

struct Example {
  Tensors inputs;
  Tensors expected;
};

/// A calibration, and how each example fared with it.
struct Trial {
  bool passes() const { return error_bound(rows) <= kMostError; }

  Calibration calibration;
  std::vector<Agreement> rows;
};

struct LayerGroup {
  std::vector<std::string> names;
  double flops = 0;
  /// The error that it causes alone.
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
  Calibrator(const Model& model, Reading reading, int threads, const std::function<void()>& poll)
      : model_(model),
        blank_{.model = fmt::format("{:016x}", model.fingerprint()),
               .precision = model.precision(),
               .instructions = Calibration::instructions_here()},
        reading_(reading),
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

  void add_examples(const std::vector<Tensors>& inputs) {
    const size_t first = examples_.size();
    examples_.resize(first + inputs.size());
    const Model exact = apart_.with_calibration(in_float32());
    for_each(std::ssize(inputs), [&](int64_t index) {
      examples_[first + index] = {inputs[index], exact.run(inputs[index], {.threads = 1})};
    });
  }

  /// With no layer raised. What is packed for it stays, as the job mostly goes on with that.
  const Trial& try_plainly() {
    plain_.calibration = blank_;
    complete(plain_, model_);
    return plain_;
  }

  /// Raises layers' precision, the most harmful first, until the examples agree.
  Trial retreat() const {
    const std::vector<LayerGroup> groups = by_harm();
    // Where bfloat16 is fast, it is the next step up.
    const kernels::Tile* tile = kernels::fastest_tile(kernels::WeightKind::kBfloat16);
    if (blank_.precision == "int8" && tile != nullptr && tile->speed > 1) {
      if (Trial some = raise(groups, &Calibration::bfloat16_layers); some.passes()) return some;
      Trial all = {blank_};
      all.calibration.precision = "bfloat16";
      all.calibration.input_magnitudes.clear();
      complete(all, apart_);
      if (all.passes()) return all;
    }
    if (Trial some = raise(groups, &Calibration::float_layers); some.passes()) return some;
    return {in_float32(), std::vector<Agreement>(examples_.size())};
  }

 private:
  Agreement run(const Model& model, const Example& example) const {
    return compare(example.expected, model.run(example.inputs, {.threads = 1}), reading_);
  }

  /// Runs the examples that it lacks.
  void complete(Trial& trial, const Model& base) const {
    const Model model = base.with_calibration(trial.calibration);
    const size_t first = trial.rows.size();
    trial.rows.resize(examples_.size());
    for_each(std::ssize(examples_) - first, [&](int64_t index) {
      trial.rows[first + index] = run(model, examples_[first + index]);
    });
  }

  /// For their work, on the worst example.
  std::vector<LayerGroup> by_harm() const {
    const Example& worst = examples_[std::ranges::max_element(plain_.rows, {}, &Agreement::error) -
                                     plain_.rows.begin()];
    std::vector<LayerGroup> groups = groups_of(model_.with_calibration(blank_), worst.inputs,
                                               std::max<int64_t>(std::ssize(examples_), 8));
    for_each(std::ssize(groups), [&](int64_t index) {
      Calibration others = blank_;
      for (const LayerGroup& other : groups) {
        if (&other != &groups[index])
          std::ranges::copy(other.names, std::back_inserter(others.float_layers));
      }
      groups[index].harm = run(apart_.with_calibration(others), worst).error;
    });
    std::ranges::stable_sort(groups, std::greater(),
                             [](const LayerGroup& group) { return group.harm / group.flops; });
    return groups;
  }

  /// Moves groups to `raised`, while enough is left. Errors add up, so each trial tells how many
  /// more it takes. If each were tried in turn, one would pass by luck.
  Trial raise(std::span<const LayerGroup> groups,
              std::vector<std::string> Calibration::*raised) const {
    const auto left = [&](double LayerGroup::*part) {
      double sum = 0;
      for (const LayerGroup& group : groups) sum += group.*part;
      return sum;
    };
    const double least_flops = kLeastShareLowered * left(&LayerGroup::flops);
    const auto can_go_on = [&] {
      return !groups.empty() && left(&LayerGroup::flops) - groups[0].flops >= least_flops;
    };
    Trial trial = plain_;
    while (!trial.passes() && can_go_on()) {
      const double harm_to_leave = left(&LayerGroup::harm) * kAim / error_bound(trial.rows);
      do {
        std::ranges::copy(groups[0].names, std::back_inserter(trial.calibration.*raised));
        groups = groups.subspan(1);
      } while (left(&LayerGroup::harm) > harm_to_leave && can_go_on());
      trial.rows.clear();
      complete(trial, apart_);
    }
    return trial;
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
  Reading reading_;
  int threads_;
  const std::function<void()>& poll_;
  /// What is packed for trials goes when they end.
  Model apart_;
  std::vector<Example> examples_;
  Trial plain_;
};

}  // namespace

Calibration calibrate(const Model& model, const Feeds& feeds, int64_t batch, int threads,
                      Reading reading, const std::function<void()>& poll) {
  Calibrator calibrator(model, reading, threads, poll);
  std::vector<Tensors> first = feeds.sample(batch, 0);
  const bool has_second = !first.empty();
  if (first.empty()) first = feeds.sample(batch, 1);
  require(!first.empty(), "{} is checked on the dataset's rows, but every sampled row failed",
          model.precision());
  calibrator.add_examples(first);
  if (model.precision() == "int8")
    calibrator.measure_channels([&] { return feeds.sample(batch, 1); });
  Trial trial = calibrator.try_plainly();
  if (!trial.passes() && has_second) {
    calibrator.add_examples(feeds.sample(batch, 1));
    trial = calibrator.try_plainly();
  }
  if (!trial.passes()) trial = calibrator.retreat();

  Calibration& result = trial.calibration;
  result.rows = std::ssize(trial.rows);
  result.least_cosine = 1 - std::ranges::max(trial.rows, {}, &Agreement::error).error;
  if (reading != Reading::kValues)
    result.same_best_class = std::ranges::count(trial.rows, true, &Agreement::has_same_best);
  return result;
}

}  // namespace smalti::job
