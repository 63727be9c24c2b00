// `pack`: any dataset, rewritten as one that Smalti and Petastorm read at their best.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/report.h"

namespace smalti::cli {

void run_pack(const Arguments& arguments) {
  const Dataset dataset = arguments.open_dataset();
  const double start = now();
  const dataset::PackSummary summary = [&] {
    const InterruptScope interrupts;
    ProgressBar bar;
    dataset::PackOptions options = arguments.pack;
    options.write.threads = arguments.threads.front();
    options.on_progress = [&](int64_t rows) {
      if (interrupts.interrupted()) throw CancelledError("stopped, and nothing was written");
      bar.update({.rows = rows, .total = dataset.size()});
    };
    return dataset::pack(source_of(dataset), arguments.output.path, options);
  }();
  const double seconds = now() - start;
  if (arguments.json) {
    return print_json({{"rows", summary.rows},
                       {"skipped", summary.skipped},
                       {"first_error", summary.skipped > 0 ? Json(summary.first_error) : Json()},
                       {"unconverted", summary.unconverted},
                       {"left_out", to_json(dataset.left_out())},
                       {"seconds", seconds}});
  }
  fmt::print(stderr, "{}, {} skipped, in {}\n", counted(summary.rows, "row"), summary.skipped,
             duration(seconds));
  if (summary.skipped > 0)
    fmt::print(stderr, "first skipped: {}\n", shown(in_command_terms(summary.first_error)));
  if (summary.unconverted > 0) {
    fmt::print(stderr, "not converted: {}, whose depth, indices or transparency {} would lose\n",
               counted(summary.unconverted, "image"), arguments.pack.codec);
  }
  fmt::print(stderr, "{}", left_out_line(dataset));
}

}  // namespace smalti::cli
