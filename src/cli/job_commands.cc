// `predict`; `profile` with a dataset, which is the same job with another report; and `calibrate`,
// which is its first step.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>

#include "base/clock.h"
#include "base/fail.h"
#include "base/os/staged_output.h"
#include "base/os/terminal.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/report.h"
#include "dataset/identity.h"
#include "predict/job.h"

namespace smalti::cli {
namespace {

struct Outcome : PredictSummary {
  Dataset dataset;
};

std::vector<std::string> classes_in(const std::string& given) {
  std::error_code ignored;
  const bool names_file =
      given.ends_with(".txt") || given.ends_with(".json") || given.ends_with(".csv");
  if (names_file || std::filesystem::is_regular_file(given, ignored)) return read_labels(given);
  std::vector<std::string> names;
  std::istringstream stream(given);
  for (std::string name; std::getline(stream, name, ',');) {
    if (!trimmed(name).empty()) names.emplace_back(trimmed(name));
  }
  return names;
}

Outcome run_job(const Arguments& arguments, PredictOutput output, threads::Trace* trace) {
  output.inputs = {arguments.model,
                   arguments.weights,
                   arguments.labels,
                   arguments.preprocess,
                   arguments.classes.value_or(""),
                   arguments.calibration};
  PredictOptions options = arguments.predict;
  if (!arguments.labels.empty()) options.labels = read_labels(arguments.labels);
  const Dataset dataset = arguments.open_dataset();
  const Model model = arguments.load_model(arguments.threads.front());
  std::optional<Preprocess> recipe;
  if (!arguments.preprocess.empty()) recipe = recipe_for(model, arguments.preprocess);
  if (arguments.classes) {
    if (!arguments.services.tokenize)
      fail<UnsupportedError>(
          "--classes needs a tokenizer, which only the Python package's command has");
    options.labels = classes_in(*arguments.classes);
    options.class_vectors = embed_classes(model, options.labels, arguments.services.tokenize);
  }

  const InterruptScope interrupts;
  ProgressBar bar(/*wanted=*/!output.path.empty());
  options.on_progress = [&](const Progress& progress) {
    if (interrupts.interrupted()) {
      const bool resumable = !arguments.output.path.empty() && progress.rows > 0;
      throw CancelledError(fmt::format("stopped after {} of {} rows{}", progress.rows,
                                       progress.total,
                                       !resumable      ? ""
                                       : output.update ? "; --update goes on"
                                                       : "; --resume goes on"));
    }
    bar.update(progress);
  };
  return {job::predict_to_file(model, dataset, recipe, output, options, trace), dataset};
}

Json summary_json(const Outcome& summary) {
  return {
      {"rows", summary.rows},
      {"failed", summary.failed},
      {"resumed", summary.resumed},
      {"dropped", summary.dropped},
      {"first_error", summary.failed > 0 ? Json(summary.first_error) : Json()},
      {"left_out", to_json(summary.dataset.left_out())},
      {"calibration", summary.calibration ? Json::parse(summary.calibration->to_json()) : Json()},
      {"calibration_seconds", summary.calibration_seconds},
      {"threads", summary.threads},
      {"seconds", summary.seconds},
      {"rows_per_second", summary.rows_per_second()},
      {"stages", to_json(summary.stages)},
      {"bottleneck", summary.bottleneck()}};
}

std::string calibration_line(const Calibration& found, double seconds) {
  const std::string time = seconds > 0 ? "; the check took " + duration(seconds) : "";
  if (found.precision == "float32")
    return fmt::format(
        "precision: the results were too far from float32's, so the job runs in float32{}\n", time);
  const bool is_halved = !found.bfloat16_layers.empty();
  return fmt::format(
      "{}: least cosine {:.4f} with float32 on {}{}, with {} kept in {}{}\n", found.precision,
      found.least_cosine, counted(found.rows, "row"),
      found.same_best_class ? fmt::format(" (the same best class on {})", *found.same_best_class)
                            : "",
      counted(std::ssize(is_halved ? found.bfloat16_layers : found.float_layers), "layer"),
      is_halved ? "bfloat16" : "float32", time);
}

std::string headline(const Outcome& summary) {
  std::string text = fmt::format(
      "{}, {} failed, in {} on {}: {:.1f} rows/s\n", counted(summary.rows, "row"), summary.failed,
      duration(summary.seconds), counted(summary.threads, "thread"), summary.rows_per_second());
  if (summary.calibration)
    text += calibration_line(*summary.calibration, summary.calibration_seconds);
  if (summary.resumed > 0) text += fmt::format("resumed: {}\n", counted(summary.resumed, "row"));
  if (summary.dropped > 0)
    text += fmt::format("dropped: {}, for images that are gone or changed\n",
                        counted(summary.dropped, "earlier row"));
  if (summary.bottleneck() == "memory budget") {
    text += fmt::format(
        "the memory budget held threads back for {} of the time; raise --memory-budget\n",
        percent(summary.held_back, summary.seconds * summary.threads));
  }
  if (summary.failed > 0)
    text += "first failure: " + shown(in_command_terms(summary.first_error)) + '\n';
  return text + left_out_line(summary.dataset);
}

}  // namespace

void run_predict(const Arguments& arguments) {
  const Outcome summary = run_job(arguments, arguments.output, nullptr);
  if (arguments.json) {
    return print_json(summary_json(summary), arguments.output.path.empty() ? stderr : stdout);
  }
  std::vector<std::string> shares;
  shares.reserve(job::kStages.size());
  for (const job::StageField& stage : job::kStages) {
    shares.push_back(
        fmt::format("{} {}", stage.name,
                    percent(summary.stages.*stage.seconds, summary.seconds * summary.threads)));
  }
  fmt::print(stderr, "{}time: {}\n", headline(summary), fmt::join(shares, ", "));
}

void run_calibrate(const Arguments& arguments) {
  const double start = now();
  const Dataset dataset = arguments.open_dataset();
  dataset::check_apart(source_of(dataset), arguments.output.path);
  StagedOutput out(OutputPath(arguments.output.path, {.overwrite = arguments.output.overwrite,
                                                      .inputs = {arguments.model, arguments.weights,
                                                                 arguments.preprocess}}));
  const Model model = arguments.load_model(arguments.threads.front());
  std::optional<Preprocess> recipe;
  if (!arguments.preprocess.empty()) recipe = recipe_for(model, arguments.preprocess);
  PredictOptions options = arguments.predict;
  const InterruptScope interrupts;
  options.on_progress = [&](const Progress& /*progress*/) {
    if (interrupts.interrupted()) throw CancelledError("stopped");
  };
  const Calibration found = calibrate(model, dataset, recipe, options);
  out.file().append(found.to_json() + '\n');
  out.commit();
  if (arguments.json) return print_json(Json::parse(found.to_json()));
  fmt::print(stderr, "{}{}", calibration_line(found, now() - start), left_out_line(dataset));
}

void profile_job(const Arguments& arguments) {
  PredictOutput output = arguments.output;
  std::optional<StagedOutput> scratch;  // which is never committed
  if (output.path.empty()) {
    const std::filesystem::path place = std::filesystem::temp_directory_path() / "smalti-profile";
    const auto is_any = [](const std::filesystem::path& /*entry*/) { return true; };
    output.path = scratch.emplace(OutputPath(place, {.overwrite = true, .wrote = is_any})).path() /
                  "out.parquet";
  }
  threads::Trace trace;
  const Outcome summary = run_job(arguments, output, arguments.trace.empty() ? nullptr : &trace);
  if (!arguments.trace.empty()) write_trace(arguments.trace, trace.to_json());
  if (arguments.json) return print_json(summary_json(summary));

  fmt::print("{}\n", headline(summary));
  print_stages(summary.stages, summary.seconds * summary.threads, summary.rows);
  fmt::print("\nbottleneck: {}\n", summary.bottleneck());
}

}  // namespace smalti::cli
