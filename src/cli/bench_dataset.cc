// `bench DATASET` and `profile DATASET`: the job's pipeline with no model and no output.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/fail.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/read/pipeline.h"
#include "dataset/schema/columns.h"
#include "predict/stages.h"
#include "threads/pool.h"

namespace smalti::cli {
namespace {

/// Takes images as far as `last`, which is reading, decoding or preprocessing, and drops them.
class Loading final : public dataset::RowProcessor {
 public:
  Loading(dataset::Stage last, Preprocess recipe) : last_(last), recipe_(std::move(recipe)) {}

  int64_t batch() const override { return 1; }

  int64_t working_bytes(std::span<const dataset::Blob> blobs) const override {
    if (last_ == dataset::Stage::kRead) return 0;
    return static_cast<int64_t>(recipe_.working_bytes(blobs.front().bytes));
  }

  std::vector<dataset::Row> process(std::span<const dataset::Blob> blobs, Range /*positions*/,
                                    dataset::StageClock& clock) const override {
    bytes_ += std::ssize(blobs.front().bytes);
    const auto load = [&](PreprocessTimes& times) {
      if (last_ == dataset::Stage::kDecode) dataset::decode_image(blobs.front());
      if (last_ != dataset::Stage::kPreprocess) return;
      dataset::preprocess_blob(recipe_, {}, blobs.front(),
                               {Tensor(recipe_.dtype(), recipe_.shape()).data()}, &times);
    };
    return {{.error = dataset::try_image(blobs.front(), clock, load)}};
  }

  int64_t bytes() const { return bytes_; }

 private:
  dataset::Stage last_;
  Preprocess recipe_;
  mutable std::atomic<int64_t> bytes_{0};
};

struct Pass {
  int threads = 1;
  int64_t rows = 0;
  int64_t failed = 0;
  double first_row = 0;
  double seconds = 0;
  double bytes = 0;
  StageTimes stages;
};

dataset::Stage last_stage(const Arguments& arguments) {
  return arguments.preprocess.empty() ? dataset::Stage::kDecode : dataset::Stage::kPreprocess;
}

Pass run_pass(const Arguments& arguments, const Dataset& dataset, dataset::Stage last, int threads,
              threads::Trace* trace = nullptr) {
  constexpr int64_t kRowsAtOnce = 256;
  require(dataset.size() > 0, "the dataset has no rows to time");
  // Without a recipe of the user's, any other serves to judge the memory that decoding needs.
  const Loading processor(
      last, Preprocess::parse(arguments.preprocess.empty() ? "imagenet" : arguments.preprocess));
  Pass pass = {threads::resolve_threads(threads)};
  dataset::PipelineOptions options{
      .blobs = {dataset::choose_image_column(source_of(dataset), arguments.predict.image)},
      .order = dataset::Order(arguments.rows > 0 ? std::min(arguments.rows, dataset.size())
                                                 : dataset.size())};
  options.workers = pass.threads;
  options.memory_budget = dataset::memory_budget_for(arguments.predict.memory_budget, pass.threads);
  dataset::StageClock clock(trace);
  const double start = now();
  dataset::Pipeline pipeline(source_of(dataset), processor, clock, options);
  while (pass.rows < options.order.size()) {
    const std::vector<dataset::Row> rows = pipeline.take(pass.rows == 0 ? 1 : kRowsAtOnce);
    if (pass.rows == 0) pass.first_row = now() - start;
    pass.rows += std::ssize(rows);
    for (const dataset::Row& row : rows) pass.failed += row.error.empty() ? 0 : 1;
  }
  pass.seconds = now() - start;
  pass.bytes = static_cast<double>(processor.bytes());
  pass.stages = job::times_of(clock, pass.seconds * pass.threads);
  return pass;
}

}  // namespace

void profile_dataset(const Arguments& arguments) {
  const Dataset dataset = arguments.open_dataset();
  threads::Trace trace;
  const Pass pass = run_pass(arguments, dataset, last_stage(arguments), arguments.threads.front(),
                             arguments.trace.empty() ? nullptr : &trace);
  if (!arguments.trace.empty()) write_trace(arguments.trace, trace.to_json());
  const double rate = static_cast<double>(pass.rows) / pass.seconds;
  const std::string bottleneck(PredictSummary{.stages = pass.stages}.bottleneck());
  if (arguments.json) {
    return print_json({{"rows", pass.rows},
                       {"failed", pass.failed},
                       {"left_out", to_json(dataset.left_out())},
                       {"threads", pass.threads},
                       {"seconds", pass.seconds},
                       {"rows_per_second", rate},
                       {"stages", to_json(pass.stages)},
                       {"bottleneck", bottleneck}});
  }
  fmt::print("{}, {} failed, in {} on {}: {:.1f} rows/s\n{}\n", counted(pass.rows, "row"),
             pass.failed, duration(pass.seconds), counted(pass.threads, "thread"), rate,
             left_out_line(dataset));
  print_stages(pass.stages, pass.seconds * pass.threads, pass.rows);
  fmt::print("\nbottleneck: {}\n", bottleneck);
}

void bench_dataset(const Arguments& arguments) {
  const Dataset dataset = arguments.open_dataset();
  Json passes = Json::array();
  Table table("<>>>>>>");
  table.add({"up to", "threads", "rows", "failed", "first row", "rows/s", "encoded/s"});
  const auto measure = [&](dataset::Stage last, int threads) {
    const Pass pass = run_pass(arguments, dataset, last, threads);
    const std::string stage(dataset::kStageNames[static_cast<size_t>(last)]);
    const double rate = static_cast<double>(pass.rows) / pass.seconds;
    passes.push_back({{"stage", stage},
                      {"threads", pass.threads},
                      {"rows", pass.rows},
                      {"failed", pass.failed},
                      {"first_row_seconds", pass.first_row},
                      {"seconds", pass.seconds},
                      {"rows_per_second", rate},
                      {"bytes_per_second", pass.bytes / pass.seconds}});
    table.add({stage, fmt::to_string(pass.threads), fmt::to_string(pass.rows),
               fmt::to_string(pass.failed), duration(pass.first_row), fmt::format("{:.1f}", rate),
               byte_count(pass.bytes / pass.seconds)});
  };
  measure(dataset::Stage::kRead, 1);
  for (const int threads : arguments.threads) measure(last_stage(arguments), threads);
  arguments.json ? print_json({{"passes", passes}}) : table.print();
}

}  // namespace smalti::cli
