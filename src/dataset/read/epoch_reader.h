// One epoch of a dataset, decoded, as rows or as batches. It reads and decodes ahead of its caller.
#pragma once

#include <functional>

#include "dataset/read/decoding.h"

namespace smalti::dataset {

/// As many rows as make 96 MiB, so that a window is read in one go within the default budget.
/// Image files are as quick to read in any order, so theirs is the whole dataset.
int64_t default_shuffle_window(const Source& source);

/// Whether a row here costs about as much to read alone as among its neighbours.
bool is_seekable(const Source& source);

struct EpochOptions {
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
  std::optional<int64_t> memory_budget;
  /// Called now and then during a wait. It may throw to end the wait.
  std::function<void()> on_wait;
};

struct PlacedBatch : Batch {
  /// Each row's place in the order. Those of skipped rows are missing.
  std::vector<int64_t> positions;
  /// Where and why rows before the last of these were skipped.
  std::vector<std::string> skipped;
};

/// For one thread at a time.
class EpochReader {
 public:
  /// Starts at once.
  EpochReader(std::shared_ptr<const Source> source, EpochOptions options);

  /// Has no rows at the end. A bad row throws once the rows before its batch have been given.
  PlacedBatch next();

  /// Leaves alone a copy that fork made, as the threads that it would wait for do not exist.
  struct Stop {
    void operator()(EpochReader* reader) const {
      if (!reader->pipeline_.is_inherited()) delete reader;
    }
  };

 private:
  /// Adds rows to the batch under way.
  void collect();
  Tensor stack(const Output& output, const std::vector<Tensor>& rows) const;

  const std::shared_ptr<const Source> source_;
  const EpochOptions options_;
  const std::shared_ptr<arrow::Schema> plain_schema_;
  const int64_t budget_;
  const BlockPool pool_;
  const Decoding processor_;
  StageClock clock_;
  Pipeline pipeline_;

  /// Of the next row that the pipeline gives.
  int64_t position_;
  PlacedBatch batch_;
  std::vector<Columns> plain_;
  std::string failure_;
};

}  // namespace smalti::dataset
