// One epoch of a dataset, decoded, as rows or as batches. It reads and decodes ahead of its caller.
#pragma once

#include <functional>

#include "dataset/read/decoding.h"

namespace smalti::dataset {

constexpr int64_t kDefaultMemoryBudget = int64_t{512} << 20;

/// As many rows as make 96 MiB, so that a window is read in one go within the default budget.
/// Image files are as quick to read in any order, so theirs is the whole dataset.
int64_t default_shuffle_window(const Source& source);

/// Whether a row here costs about as much to read alone as among its neighbours.
bool is_seekable(const Source& source);

struct ReadOptions {
  std::vector<Output> outputs;
  Order order;
  /// For recipes that are random.
  uint64_t seed = 0;
  uint64_t epoch = 0;
  /// Where in the order to start.
  int64_t position = 0;
  /// 0 gives rows apart, as many at a time as are ready.
  int64_t batch_size = 0;
  bool skip_bad_rows = false;
  int threads = 0;
  int64_t memory_budget = kDefaultMemoryBudget;
  /// Called now and then during a wait. It may throw to end the wait.
  std::function<void()> on_wait;
};

struct Batch {
  /// What one column of cells has become.
  struct Values {
    /// All rows in one tensor, with zeros for nulls, if they have a fixed shape and are a batch.
    std::optional<Tensor> stacked;
    /// Each row's by itself, or null.
    std::vector<Tensor> rows;
  };

  /// Each row's place in the order. Those of skipped rows are missing.
  std::vector<int64_t> positions;
  /// In the order of the outputs that are not plain, and of those that are.
  std::vector<Values> values;
  std::shared_ptr<arrow::RecordBatch> plain;
  /// Where and why rows before the last of these were skipped.
  std::vector<std::string> skipped;
};

/// For one thread at a time.
class Reader {
 public:
  /// Starts at once.
  Reader(std::shared_ptr<const Source> source, ReadOptions options);

  /// Has no rows at the end. A bad row throws once the rows before its batch have been given.
  Batch next();

  /// Whether this is a copy that fork made, which must be neither used nor destroyed.
  bool is_inherited() const { return pipeline_.is_inherited(); }

 private:
  /// Adds rows to the batch under way.
  void collect();
  Tensor stack(const Output& output, const std::vector<Tensor>& rows) const;

  const std::shared_ptr<const Source> source_;
  const ReadOptions options_;
  const std::shared_ptr<arrow::Schema> plain_schema_;
  const TensorPool pool_;
  const Decoding work_;
  StageClock clock_;
  Pipeline pipeline_;

  /// Of the next row that the pipeline gives.
  int64_t position_;
  Batch batch_;
  std::vector<Columns> plain_;
  std::string failure_;
};

}  // namespace smalti::dataset
