// Which of a job's rows an earlier output, or a stopped job's journal, has the results for.
//
// Rows are matched by the checksums of their images. A file whose stamp is as it was is not read.
#pragma once

#include <array>

#include "predict/job.h"
#include "predict/journal.h"

namespace smalti::job {

/// In an output's metadata: its job's identity as JSON, but for the dataset.
constexpr const char* kJobKey = "smalti.job";

/// The output that an update is to replace.
class EarlierOutput {
 public:
  /// There may be none. Throws if no job of this version wrote it, unless it may be overwritten.
  explicit EarlierOutput(PredictOutput output);

  /// Empty if it has no such key.
  std::string metadata(const std::string& key) const;
  /// Throws if its results are not this job's, unless it may be overwritten, and is then ignored.
  void check(const Job& job, const Identity& identity);

 private:
  friend class Update;
  void refuse(const std::string& reason);

  PredictOutput output_;
  std::shared_ptr<const dataset::Source> rows_;
  std::vector<RowKey> keys_;
};

class Update {
 public:
  /// Looks at all of the job's images, and tells it which to compute.
  Update(Job& job, EarlierOutput earlier, Journal& journal);

  /// The next results, from the job or from before. It is null at the end.
  std::shared_ptr<arrow::RecordBatch> next(int64_t max_rows);
  /// The earlier output's results that no row has taken.
  int64_t dropped() const { return dropped_; }

 private:
  enum Origin : uint8_t { kOutput, kJournal, kComputed };

  /// The results that one origin gives, in the order in which they are needed.
  struct Reuse {
    std::shared_ptr<const dataset::Source> source;
    std::optional<dataset::Gather> gather;
    dataset::Columns ready;
  };

  void reuse(Origin origin, std::shared_ptr<const dataset::Source> source,
             std::vector<int64_t> rows);

  Job& job_;
  Journal& journal_;
  /// For each row.
  std::vector<RowKey> keys_;
  std::vector<Origin> origins_;
  std::array<Reuse, 2> reused_;
  int64_t next_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace smalti::job
