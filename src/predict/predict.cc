// The job with a file at its end.
#include "smalti/predict.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <libdeflate.h>

#include "base/clock.h"
#include "base/fail.h"
#include "base/os/terminal.h"
#include "dataset/identity.h"
#include "dataset/schema/columns.h"
#include "dataset/text.h"
#include "dataset/write/table_writer.h"
#include "engine/model_internals.h"
#include "predict/job.h"
#include "predict/journal.h"
#include "predict/presentation.h"
#include "predict/update.h"

namespace smalti {
namespace job {
namespace {

/// The most rows that go to the journal and the writer at once.
constexpr int64_t kRowsPerWrite = 256;

/// A file's rows wait so long for more, so `kill -9` loses no more work than this.
constexpr double kGatherSeconds = 1;

/// A short text that changes when any of the texts given to it does.
class Digest {
 public:
  Digest& add(const std::string& text) {
    checksum_ = libdeflate_crc32(checksum_, text.c_str(), text.size() + 1);
    return *this;
  }
  std::string text() const { return fmt::format("{:08x}", checksum_); }

 private:
  uint32_t checksum_ = 0;
};

/// Threads and the memory budget are left out, as no row depends on them.
Identity identity_of(const Job& job, const Model& model) {
  const PredictOptions& options = job.options();
  const std::optional<Preprocess>& recipe = job.recipe();
  const Dataset& dataset = job.dataset();
  Digest task;
  task.add(options.task).add(fmt::to_string(options.threshold.value_or(-1)));
  for (const auto& vector : options.class_vectors) task.add(fmt::to_string(fmt::join(vector, " ")));
  Digest labels;
  for (const std::string& label : options.labels) labels.add(label);
  Digest values;
  values.add(job.feeds().summary()).add(job.result_schema()->ToString(/*show_metadata=*/true));
  for (const std::string& name : options.outputs) values.add(name);
  // A GPU's results differ in their last bits, and one file should not mix the two.
  const std::optional<Gpu> gpu = gpu_named(model.device());
  const char* device = !gpu ? "" : gpu->allows_tf32 ? " cuda+tf32" : " cuda";
  Digest layers;
  const std::optional<Calibration>& calibration = job.calibration();
  const bool is_low = calibration && calibration->precision != "float32";
  if (is_low) {
    layers.add(fmt::format("{};{}", fmt::join(calibration->float_layers, ","),
                           fmt::join(calibration->bfloat16_layers, ",")));
    for (const auto& [name, letters] : calibration->input_magnitudes) layers.add(name).add(letters);
  }
  Identity identity = {
      {"version of Smalti", SMALTI_VERSION},
      {"model", fmt::format("{:016x}{}", model.fingerprint(), device)},
      {"dataset",
       fmt::format("{} rows, {:016x}", dataset.size(), dataset::stamp_digest(source_of(dataset)))},
      {"preprocessing", Digest().add(recipe ? recipe->to_json() : "").text()},
      {"task or its threshold", task.text()},
      {"list of labels", labels.text()},
      {"top-k or softmax option", fmt::format("{} {}", options.top_k, options.softmax)},
      {"use of the model's inputs or outputs", values.text()},
      {"set of columns", Digest().add(job.schema()->ToString()).text()}};
  identity["precision"] = is_low ? fmt::format("{} {}{}", calibration->precision, layers.text(),
                                               calibration->instructions)
                                 : "float32";
  return identity;
}

/// An empty path stands for standard output.
std::unique_ptr<dataset::TableWriter> writer_for(const Job& job, const std::filesystem::path& path,
                                                 File& file) {
  using dataset::TableFormat;
  const bool has_task = !job.options().task.empty();
  if (has_task && path.empty() && prints_to_terminal())
    return terminal_writer(file, job.result_schema()->num_fields());
  const TableFormat format =
      path.empty() ? TableFormat::kJsonLines : dataset::table_format_of(path);
  if (has_task && format == TableFormat::kCsv && job.options().top_k > 0)
    return ranks_writer(file, *job.schema());
  return dataset::table_writer(format, file, *job.schema());
}

/// Computes the rows that the journal and the update, if there are such, lack, and writes them all
/// to `file`.
void write_rows(Job& job, const std::filesystem::path& path, File& file, Journal* journal,
                Update* update) {
  const auto writer = writer_for(job, path, file);
  KeyWriter keys(*writer);
  const auto write_results = [&](const arrow::RecordBatch& results) {
    while (const auto rows = job.joined(kRowsPerWrite)) writer->write(*rows);
    keys.write(keys_in(results));
  };
  double start = now();
  if (journal != nullptr && update == nullptr) {
    journal->replay([&](const std::shared_ptr<arrow::RecordBatch>& earlier) {
      if (job.has_mended_row(*earlier)) return false;
      job.restore(earlier);
      write_results(*earlier);
      return true;
    });
  }
  job.clock().record(Stage::kWrite, start, now());

  while (const auto results =
             update != nullptr ? update->next(kRowsPerWrite) : job.compute(kRowsPerWrite)) {
    start = now();
    if (journal != nullptr && update == nullptr) journal->append(*results);
    write_results(*results);
    job.clock().show(Stage::kWrite, start, now());
  }

  start = now();
  keys.finish();
  const PredictSummary summary = job.summary();
  dataset::Json times = {
      {"resumed", summary.resumed}, {"threads", summary.threads}, {"seconds", summary.seconds}};
  for (const StageField& stage : kStages)
    times[std::string(stage.name)] = summary.stages.*stage.seconds;
  writer->note(kSummaryKey, times.dump());
  writer->finish();
  job.clock().record(Stage::kWrite, start, now());
}

/// Returns how many of the earlier output's results were dropped.
int64_t write_file(Job& job, const PredictOutput& output, const Identity& identity,
                   std::optional<EarlierOutput> earlier) {
  Journal journal(output, identity, job.calibration(), job.keyed_schema());
  const bool resuming = journal.has_rows();
  try {
    std::optional<Update> update;
    if (earlier) update.emplace(job, std::move(*earlier), journal);
    job.gather_for(kGatherSeconds);
    write_rows(job, output.path, journal.staged(), &journal, update ? &*update : nullptr);
    const PredictSummary summary = job.summary();
    if (std::error_code ignored;
        summary.rows > 0 && summary.failed == summary.rows && exists(output.path, ignored)) {
      journal.abandon();
      fail("every row failed ({} in all), so {} stays as it was; the first is {}", summary.rows,
           output.path.native(), summary.first_error);
    }
    const double start = now();
    journal.commit(summary);
    job.clock().record(Stage::kWrite, start, now());
    return update ? update->dropped() : 0;
  } catch (const RowError&) {
    // The same job would stop at the same row again.
    if (!resuming) journal.abandon();
    throw;
  } catch (const FileError& error) {
    if (!journal.has_rows()) throw;
    fail<FileError>("{}; the finished rows are kept for the option {}", error.what(),
                    output.update ? "update" : "resume");
  }
}

}  // namespace

Identity identify(const Model& model, const Dataset& dataset,
                  const std::optional<Preprocess>& recipe, const PredictOptions& options) {
  Job job(model, dataset, recipe, options);
  job.calibrate();
  return identity_of(job, model);
}

PredictSummary predict_to_file(const Model& model, const Dataset& dataset,
                               const std::optional<Preprocess>& recipe, const PredictOutput& output,
                               const PredictOptions& options, threads::Trace* trace) {
  Job job(model, dataset, recipe, options, trace);
  std::optional<PredictSummary> finished;
  int64_t dropped = 0;
  require(!output.resume || !output.update,
          "give the option resume or the option update, but not both");
  if (output.path.empty()) {
    require(!output.resume && !output.update,
            "only a job that writes a file can be resumed or updated");
    job.calibrate();
    File out = File::standard_output();
    write_rows(job, output.path, out, nullptr, nullptr);
  } else {
    dataset::table_format_of(output.path);
    dataset::check_apart(source_of(dataset), output.path);
    require(!output.resume || !source_of(dataset).files().empty(),
            "a job over a table in memory cannot be resumed, as nothing shows it to be the same");
    std::optional<EarlierOutput> earlier;
    std::string calibration;
    if (output.update) calibration = earlier.emplace(output).metadata("smalti.calibration");
    job.calibrate(output.update && calibration.empty() ? stopped_calibration(output.path)
                                                       : calibration);
    const Identity identity = identity_of(job, model);
    if (earlier) earlier->check(job, identity);
    dataset::Json recorded = identity;
    recorded.erase("dataset");
    job.add_metadata(kJobKey, recorded.dump());
    // Only here, as it reads all of the model's files.
    job.add_metadata("smalti.digest", fmt::format("{:016x}", model.fingerprint()));
    if (const std::filesystem::path path = path_of(model); !path.empty())
      job.add_metadata(kModelPathKey, dataset::to_utf8(path.native()));
    if (output.resume) finished = finished_job(output, identity);
    if (!finished) dropped = write_file(job, output, identity, std::move(earlier));
  }
  PredictSummary summary = job.summary();
  summary.dropped = dropped;
  if (finished) {
    summary.rows = summary.resumed = finished->rows;
    summary.failed = finished->failed;
    summary.first_error = finished->first_error;
    if (summary.failed > 0 && options.on_error == OnError::kFail)
      throw RowError(summary.first_error);
  }
  dataset::check_failed_share(summary.failed, summary.rows, options.max_failed,
                              summary.first_error);
  return summary;
}

}  // namespace job

PredictSummary predict(const Model& model, const Dataset& dataset,
                       const std::optional<Preprocess>& recipe, const PredictOutput& output,
                       const PredictOptions& options) {
  return job::predict_to_file(model, dataset, recipe, output, options, nullptr);
}

}  // namespace smalti
