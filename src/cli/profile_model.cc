// `profile MODEL`: where a run's time goes, and what more threads gain, by operator type and by
// step.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/os/terminal.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/timing_inputs.h"
#include "kernels/peak.h"

namespace smalti::cli {
namespace {

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The runs at one count of threads.
class Timing {
 public:
  explicit Timing(Model loaded) : model(std::move(loaded)) {}

  void run(const TimingInputs& inputs) {
    Profile one;
    model.run(inputs.tensors, {.profile = &one});
    if (laps_.empty()) laps_.resize((profile = one).steps.size() + 1);
    // A model that draws random numbers may take another branch.
    if (one.steps.size() != profile.steps.size()) return;
    for (size_t step = 0; step < one.steps.size(); ++step) {
      laps_[step].push_back(one.steps[step].seconds);
      one.seconds -= one.steps[step].seconds;
    }
    laps_.back().push_back(std::max(one.seconds, 0.0));
  }

  /// Gives each step its median, and the run their sum and that of the time between steps.
  void finish() {
    profile.runs = static_cast<int>(laps_.back().size());
    profile.seconds = between = median_of(laps_.back());
    for (size_t step = 0; step < profile.steps.size(); ++step)
      profile.seconds += profile.steps[step].seconds = median_of(laps_[step]);
  }

  Model model;
  Profile profile;
  double between = 0;

 private:
  std::vector<std::vector<double>> laps_;
};

/// A fused step counts under the operator that does most of its work.
std::string type_of(const StepProfile& step) {
  if (step.kernel.starts_with("attention")) return "Attention";
  if (step.kernel == "layer norm") return "LayerNormalization";
  const auto product = std::ranges::find_if(step.operators, [](const std::string& op) {
    return op.find("Conv") != op.npos || op.find("MatMul") != op.npos || op.ends_with("Gemm") ||
           op == "FullyConnected";
  });
  return product != step.operators.end() ? *product : step.operators.front();
}

/// Some steps: one, those of a type, or all. It has a time for each count of threads.
struct Total {
  std::string name;
  int64_t steps = 0;
  double flops = 0;
  std::vector<double> seconds;

  void add(std::span<const Timing> timings, size_t step) {
    ++steps;
    flops += timings[0].profile.steps[step].flops;
    seconds.resize(timings.size());
    for (size_t at = 0; at < timings.size(); ++at)
      seconds[at] += timings[at].profile.steps.at(step).seconds;
  }
  double rate() const { return seconds[0] > 0 ? flops / seconds[0] : 0; }
  double gain(size_t at) const { return seconds[at] > 0 ? seconds[0] / seconds[at] : 1; }
};

class ProfileReport {
 public:
  explicit ProfileReport(std::span<const Timing> timings)
      : timings_(timings), first_(timings[0].profile), is_cpu_(timings[0].model.device() == "cpu") {
    std::map<std::string, Total> by_type;
    for (size_t index = 0; index < first_.steps.size(); ++index) {
      const std::string type = type_of(first_.steps[index]);
      steps_.emplace_back(Total{fmt::to_string(index)}).add(timings, index);
      by_type.try_emplace(type, Total{type}).first->second.add(timings, index);
      run_.add(timings, index);
    }
    for (const auto& [name, total] : by_type) types_.push_back(total);
    std::ranges::stable_sort(types_, std::greater(),
                             [](const Total& type) { return type.seconds[0]; });
    run_.seconds.clear();
    for (const Timing& timing : timings) {
      run_.seconds.push_back(timing.profile.seconds);
      other_.seconds.push_back(timing.between);
    }
  }

  Json to_json(const TimingInputs& inputs) const {
    Json report = {{"device", timings_[0].model.device()},
                   {"threads", timings_[0].model.threads()},
                   {"shapes", inputs.shapes},
                   {"runs", first_.runs},
                   {"peak_flops_per_core", is_cpu_ ? Json(peak_) : Json()},
                   {"overruled", first_.overruled},
                   {"operators", Json::array()},
                   {"steps", Json::array()}};
    report.update(figures(run_));
    for (const Total& type : types_) {
      report["operators"].push_back({{"operator", type.name}, {"steps", type.steps}});
      report["operators"].back().update(figures(type));
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      const StepProfile& step = first_.steps[index];
      report["steps"].push_back(
          {{"nodes", step.nodes},
           {"operators", step.operators},
           {"kernel", step.kernel},
           {"threads", step.threads},
           {"fraction_of_peak",
            is_cpu_ ? Json(steps_[index].rate() / (peak_ * step.threads)) : Json()}});
      report["steps"].back().update(figures(steps_[index]));
    }
    return report;
  }

  void print(const TimingInputs& inputs) const {
    fmt::print("inputs: {}\nmedian of {}; {}\n", inputs.text, counted(first_.runs, "run"),
               is_cpu_ ? fmt::format("one core's peak is {:.0f} GFLOP/s", peak_ / 1e9)
                       : "timed by events on " + timings_[0].model.device());
    for (const auto& [key, steps] : first_.overruled) {
      fmt::print("overruled: --op-threads {} in {}, which another setting decides\n", shown(key),
                 counted(steps, "fused step"));
    }
    print_types();
    print_steps();
  }

 private:
  Json figures(const Total& total) const {
    Json result = {{"seconds", total.seconds[0]},
                   {"share", total.seconds[0] / first_.seconds},
                   {"flops", total.flops},
                   {"flops_per_second", total.rate()}};
    for (size_t at = 0; timings_.size() > 1 && at < timings_.size(); ++at) {
      result["by_threads"].push_back({{"threads", timings_[at].model.threads()},
                                      {"seconds", total.seconds[at]},
                                      {"gain", total.gain(at)}});
    }
    return result;
  }

  /// The cells that both tables have, or without a total their headings.
  std::vector<std::string> cells(const Total* total, const std::string& name) const {
    const auto heading = [&](size_t at) {
      return timings_.size() == 1 ? "time" : counted(timings_[at].model.threads(), "thread");
    };
    std::vector<std::string> row = {name, total ? duration(total->seconds[0]) : heading(0),
                                    total ? percent(total->seconds[0], first_.seconds) : "share"};
    for (size_t at = 1; at < timings_.size(); ++at) {
      row.push_back(total ? duration(total->seconds[at]) : heading(at));
      row.push_back(total ? fmt::format("{:.2f}x", total->gain(at)) : "gain");
    }
    row.push_back(!total              ? "GFLOP/s"
                  : total->rate() > 0 ? fmt::format("{:.1f}", total->rate() / 1e9)
                                      : "");
    return row;
  }

  void print_types() const {
    Table table("<" + std::string(2 * timings_.size() + 2, '>'));
    const auto add = [&](const Total* total, const std::string& name, const std::string& steps) {
      std::vector<std::string> row = cells(total, name);
      row.push_back(steps);
      table.add(std::move(row));
    };
    add(nullptr, "operator", "steps");
    for (const Total& type : types_) add(&type, type.name, fmt::to_string(type.steps));
    add(&other_, "other", "");
    add(&run_, "run", fmt::to_string(run_.steps));
    fmt::print("\n");
    table.print(width_);
  }

  void print_steps() const {
    // A GPU has neither the CPU's threads nor its peak.
    const bool shows_threads = is_cpu_ && timings_.size() == 1;
    Table table(std::string(2 * timings_.size() + (shows_threads ? 4 : 2), '>') + "<<");
    std::vector<std::string> row = cells(nullptr, "step");
    if (shows_threads) row.insert(row.end(), {"of peak", "threads"});
    row.insert(row.end(), {"kernel", "node and operators"});
    table.add(std::move(row));
    for (size_t index = 0; index < steps_.size(); ++index) {
      const StepProfile& step = first_.steps[index];
      const double rate = steps_[index].rate();
      row = cells(&steps_[index], steps_[index].name);
      if (shows_threads)
        row.insert(row.end(), {rate > 0 ? percent(rate, peak_ * step.threads) : "",
                               fmt::to_string(step.threads)});
      row.insert(row.end(), {step.kernel, fmt::format("{} {}", step.nodes.front(),
                                                      fmt::join(step.operators, "+"))});
      table.add(std::move(row));
    }
    fmt::print("\n");
    table.print(width_);
  }

  std::span<const Timing> timings_;
  const Profile& first_;
  bool is_cpu_;
  double peak_ = kernels::peak_flops();
  size_t width_ = prints_to_terminal() && terminal_width() > 0 ? terminal_width() : 120;
  std::vector<Total> types_;
  std::vector<Total> steps_;
  Total other_;
  Total run_;
};

}  // namespace

void profile_model(const Arguments& given) {
  Arguments arguments = given;
  // Or else a step that loses by threads would be left with one, and seem to gain nothing.
  if (arguments.threads.size() > 1) arguments.op_threads.try_emplace("*", 0);
  std::vector<Timing> timings;
  timings.reserve(arguments.threads.size());
  for (const int threads : arguments.threads) timings.emplace_back(arguments.load_model(threads));
  const TimingInputs inputs(timings[0].model, arguments.shapes);
  int runs = INT32_MAX;
  for (const Timing& timing : timings) {
    timing.model.profile(inputs.tensors, 1);  // which settles the threads
    runs = std::min(runs, warm_up(timing.model, inputs, arguments.runs));
  }
  if (arguments.runs == 0) runs = std::min(runs, 100);
  // In turns, so that a busy neighbour slows all alike. A turn starts by warming the caches.
  constexpr int kRunsInATurn = 5;
  for (int done = 0; done < runs; done += kRunsInATurn) {
    for (Timing& timing : timings) {
      if (timings.size() > 1) timing.model.run(inputs.tensors);
      for (int run = done; run < std::min(done + kRunsInATurn, runs); ++run) timing.run(inputs);
    }
  }
  for (Timing& timing : timings) timing.finish();
  if (!arguments.trace.empty())
    write_trace(arguments.trace, timings.back().model.profile(inputs.tensors, runs).trace);
  const ProfileReport report(timings);
  arguments.json ? print_json(report.to_json(inputs)) : report.print(inputs);
}

}  // namespace smalti::cli
