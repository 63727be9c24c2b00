// What lets a stopped job go on. Beside the output lies a folder, OUTPUT.partial, which holds the
// output as it is being written, and a journal of the results so far.
//
// The journal is a line that gives its version, a line of JSON that identifies the job, and then
// records: a length, a checksum, a flag, and a batch of keys and results as an Arrow IPC message.
// It only grows, so whatever stops a job, the records up to the first damaged one are good. They
// are the dataset's first rows, unless an update has flagged them as found by their keys alone.
#pragma once

#include <arrow/type_fwd.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "base/os/staged_output.h"
#include "smalti/predict.h"

namespace smalti::job {

/// All that decides a job's rows, each part under the name that a message should give it.
using Identity = std::map<std::string, std::string>;

Identity identify(const Model& model, const Dataset& dataset,
                  const std::optional<Preprocess>& recipe, const PredictOptions& options);

/// What this very job did, if it wrote the file that is at `output`. Throws if another job did,
/// unless that may be replaced.
std::optional<PredictSummary> finished_job(const PredictOutput& output, const Identity& identity);

/// The part of `identity` that another job has not, among those that decide a row's results.
std::string change_in_results(const Identity& identity, const Identity& other);

/// What the job that was stopped at `output` found of int8, as JSON. It is empty if there is none.
std::string stopped_calibration(const std::filesystem::path& output);

class Journal {
 public:
  /// Claims the output. Throws if it exists, if another job is writing it, or if a stopped job's
  /// rows would be lost or do not belong to this one, unless `output` allows that.
  Journal(PredictOutput output, Identity identity, const std::optional<Calibration>& calibration,
          std::shared_ptr<arrow::Schema> schema);
  /// Removes the folder, unless it holds rows of an unfinished job.
  ~Journal();

  /// Gives the batches that an earlier run left, until one is declined, and drops the rest. It
  /// comes before any append. They are mapped, and so take no memory.
  void replay(FunctionRef<bool(const std::shared_ptr<arrow::RecordBatch>&)> take);
  void append(const arrow::RecordBatch& results);
  bool has_rows() const { return has_rows_; }
  /// Gives up the rows.
  void abandon() { has_rows_ = false; }

  /// Where to write the output. It starts empty.
  File& staged() { return staged_->file(); }
  /// Gives the staged file the output's name, and a note of the job that wrote it.
  void commit(const PredictSummary& summary);

 private:
  void claim_folder();
  void open_or_start(const std::optional<Calibration>& calibration);

  PredictOutput output_;
  OutputPath place_;
  Identity identity_;
  std::shared_ptr<arrow::Schema> schema_;
  std::filesystem::path folder_;
  std::optional<File> journal_;
  std::optional<StagedOutput> staged_;
  int64_t replayed_until_ = 0;
  bool has_rows_ = false;
};

}  // namespace smalti::job
