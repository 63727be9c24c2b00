// The job with a file at its end.
#include "smalti/predict.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/crc32.h>
#include <fmt/format.h>

#include "base/clock.h"
#include "base/fail.h"
#include "dataset/schema/columns.h"
#include "dataset/write/table_writer.h"
#include "predict/job.h"
#include "predict/journal.h"

namespace smalti {
namespace job {
namespace {

/// The most rows that go to the journal and the writer at once.
constexpr int64_t kRowsPerWrite = 256;

/// A short text that changes when any of the texts given to it does.
class Digest {
 public:
  Digest& add(const std::string& text) {
    checksum_ = arrow::internal::crc32(checksum_, text.c_str(), text.size() + 1);
    return *this;
  }
  std::string text() const { return fmt::format("{:08x}", checksum_); }

 private:
  uint32_t checksum_ = 0;
};

/// Threads and the memory budget are left out, as no row depends on them.
Identity identity_of(const Job& job, const Model& model, const Dataset& dataset,
                     const std::optional<Preprocess>& recipe, const PredictOptions& options) {
  Digest files;
  for (const dataset::DataFile& file : dataset.source().files()) {
    // The folder is left out, so that it may be spelled another way, or moved.
    files.add(fmt::format("{} {} {}", file.path.native().substr(file.root_length), file.stamp.bytes,
                          file.stamp.modified_ns));
  }
  files.add(fmt::to_string(dataset.source().fingerprint()));
  Digest labels;
  for (const std::string& label : options.labels) labels.add(label);
  Digest columns;
  for (const auto& column : job.feeds().columns()) columns.add(dataset::dotted(column));
  columns.add(job.schema()->ToString());
  for (const std::string& name : options.outputs) columns.add(name);
  // A GPU's results differ in their last bits, and one file should not mix the two.
  const std::optional<Gpu> gpu = gpu_named(model.device());
  const char* device = !gpu ? "" : gpu->allows_tf32 ? " cuda+tf32" : " cuda";
  return {{"version of Smalti", SMALTI_VERSION},
          {"model", fmt::format("{:016x}{}", model.fingerprint(), device)},
          {"dataset", fmt::format("{} rows, {}", dataset.size(), files.text())},
          {"preprocessing", Digest().add(recipe ? recipe->to_json() : "").text()},
          {"list of labels", labels.text()},
          {"top-k or softmax option", fmt::format("{} {}", options.top_k, options.softmax)},
          {"set of columns", columns.text()}};
}

void refuse_an_input(const std::filesystem::path& output, const Dataset& dataset) {
  std::error_code ignored;
  if (!std::filesystem::exists(output, ignored)) return;
  for (const dataset::DataFile& file : dataset.source().files()) {
    require(!std::filesystem::equivalent(output, file.path, ignored),
            "the output {} is one of the dataset's own files", output.native());
  }
}

/// Computes the rows that the journal, if there is one, lacks, and writes them all to `file`.
void write_rows(Job& job, dataset::TableFormat format, File& file, Journal* journal) {
  const auto writer = dataset::table_writer(format, file, *job.schema());
  const auto write_results = [&] {
    while (const auto rows = job.joined(kRowsPerWrite)) writer->write(*rows);
  };
  double start = now();
  while (auto earlier = journal != nullptr ? journal->replay() : nullptr) {
    job.restore(std::move(earlier));
    write_results();
  }
  job.clock().record(Stage::kWrite, start, now());

  while (const auto results = job.compute(kRowsPerWrite)) {
    start = now();
    if (journal != nullptr) journal->append(*results);
    write_results();
    job.clock().show(Stage::kWrite, start, now());
  }

  start = now();
  writer->finish();
  if (journal != nullptr) journal->commit();
  job.clock().record(Stage::kWrite, start, now());
}

}  // namespace

Identity identify(const Model& model, const Dataset& dataset,
                  const std::optional<Preprocess>& recipe, const PredictOptions& options) {
  return identity_of(Job(model, dataset, recipe, options), model, dataset, recipe, options);
}

PredictSummary predict_to_file(const Model& model, const Dataset& dataset,
                               const std::optional<Preprocess>& recipe, const PredictOutput& output,
                               const PredictOptions& options, threads::Trace* trace) {
  Job job(model, dataset, recipe, options, trace);
  if (output.path.empty()) {
    require(!output.resume, "only a job that writes a file can be resumed");
    File out = File::standard_output();
    write_rows(job, dataset::TableFormat::kJsonLines, out, nullptr);
  } else {
    const dataset::TableFormat format = dataset::table_format_of(output.path);
    refuse_an_input(output.path, dataset);
    require(!output.resume || !dataset.source().files().empty(),
            "a job over a table in memory cannot be resumed, as nothing shows it to be the same");
    Journal journal(output, identity_of(job, model, dataset, recipe, options), job.result_schema());
    const bool resuming = journal.has_rows();
    try {
      write_rows(job, format, journal.staged(), &journal);
    } catch (const RowError&) {
      // The same job would stop at the same row again.
      if (!resuming) journal.abandon();
      throw;
    } catch (const FileError& error) {
      if (!journal.has_rows()) throw;
      fail<FileError>("{}; the finished rows are kept for --resume", error.what());
    }
  }
  PredictSummary summary = job.summary();
  require(summary.rows == 0 || summary.failed < summary.rows,
          "every row failed ({} in all); the first is {}", summary.rows, summary.first_error);
  return summary;
}

}  // namespace job

PredictSummary predict(const Model& model, const Dataset& dataset,
                       const std::optional<Preprocess>& recipe, const PredictOutput& output,
                       const PredictOptions& options) {
  return job::predict_to_file(model, dataset, recipe, output, options, nullptr);
}

}  // namespace smalti
