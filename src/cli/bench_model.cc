// `bench MODEL`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/timing_inputs.h"

namespace smalti::cli {
namespace {

template <class Action>
double seconds_of(const Action& action) {
  const double start = now();
  action();
  return now() - start;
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
    const TimingInputs inputs(model, arguments.shapes);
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

}  // namespace smalti::cli
