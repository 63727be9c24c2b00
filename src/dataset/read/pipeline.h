// Carries a dataset's rows through some work on the pool, and hands the results back in order.
//
// One thread, the reader, finds where the rows lie and cuts them into tasks. Several loaders do the
// blocking reads and the unpacking. A worker, which is a task on the pool, takes a task through all
// of the work while it is in that core's cache, and then takes the next. The caller collects
// finished rows. The others are woken once for many rows, and workers wait for none of them: a
// worker with nothing to do ends, and is posted again later.
//
// Half of the memory budget is for blobs: the chunk that workers work on, and the next. A quarter
// is for results. Workers get all that these leave. What is too large for its share goes alone.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "base/os/process.h"
#include "dataset/read/gather.h"
#include "dataset/read/stages.h"
#include "smalti/preprocess.h"

namespace smalti::dataset {

/// What a row's blobs were, so that a later job can tell whether they still are.
struct RowKey {
  /// As Blob::stamp.
  uint64_t stamp = 0;
  /// Of the bytes. It is 0 if there were none.
  uint64_t checksum = 0;

  static RowKey of(std::span<const Blob> blobs);
};

/// What came of one row: values, or the reason why there are none.
struct Row {
  std::vector<Tensor> values;
  std::string error;
  RowKey key;
};

/// What workers do with rows, from many threads at once.
class RowProcessor {
 public:
  virtual ~RowProcessor() = default;
  /// The rows in a task. The last may have fewer.
  virtual int64_t batch() const = 0;
  /// About how much memory `process` needs.
  virtual int64_t working_bytes(std::span<const Blob> blobs) const = 0;
  /// `blobs` has each row's columns together, and `positions` are the rows' places in the order.
  /// Gives a Row for each row. Throwing stops the whole job.
  virtual std::vector<Row> process(std::span<const Blob> blobs, Range positions,
                                   StageClock& clock) const = 0;
};

/// Calls `decode` if the blob has an image, and returns the row's error, if any. The time counts as
/// decoding, except what `decode` reports as preprocessing.
std::string try_image(const Blob& blob, StageClock& clock,
                      FunctionRef<void(PreprocessTimes&)> decode);

/// Once a job's output is written: throws if more than the share `most` of its rows failed.
void check_failed_share(int64_t failed, int64_t rows, double most, const std::string& first_error);

/// The `chosen` budget, which must be positive, or else one that keeps so many threads busy with
/// large photos, as far as the machine's memory allows.
int64_t memory_budget_for(std::optional<int64_t> chosen, int threads);

struct PipelineOptions {
  /// The columns that the work gets as blobs.
  std::vector<ColumnPath> blobs;
  /// The columns that `take_plain` gives.
  std::vector<ColumnPath> plain;
  Order order;
  int64_t first_position = 0;
  int workers = 1;
  int64_t memory_budget = 0;
  /// So many rows are made ready for the caller, even if they pass their share of the budget.
  int64_t least_rows_ahead = 0;
  /// For so long, `take` gives no rows rather than a few, as each handful has its cost.
  double gather_seconds = 0;
  /// The work gets only the stamp of a deferred blob for which this holds.
  std::function<bool(uint64_t stamp)> is_known;
};

class Pipeline {
 public:
  /// Starts at once. The source, the work and the clock must outlive the pipeline.
  Pipeline(const Source& source, const RowProcessor& processor, StageClock& clock,
           PipelineOptions options);
  /// Waits only for the tasks and the read that are under way.
  ~Pipeline();

  /// The next rows: `max_rows`, or as many as a short wait brings, which may be none. An error of
  /// the reader or the work is thrown once the rows before it have been taken.
  std::vector<Row> take(int64_t max_rows);

  /// The plain columns of the next `rows`, which must have been taken already.
  Columns take_plain(int64_t rows);

  /// Whether this is a copy that fork made, which has no threads and must not even be destroyed.
  bool is_inherited() const { return process_ != process_id(); }

 private:
  struct Task {
    std::vector<Blob> blobs;
    Range positions;
    /// Those that count against the budget, and those that are still to be loaded.
    int64_t blob_bytes = 0;
    int64_t deferred_bytes = 0;
    bool is_deferred = false;
    bool is_loaded = false;
    int64_t working_bytes = 0;
    std::vector<Row> rows;
    std::exception_ptr failure;
    bool finished = false;
  };

  struct Level {
    int64_t waiting_tasks;
    int64_t blob_bytes;
  };

  void read();
  /// Cuts whole tasks from a chunk, and leaves the rest in `partial`.
  std::vector<Task> cut(Chunk& chunk, Task& partial) const;
  void run_loader();
  /// A row that cannot be read ends the task.
  void load(Task& task) const;
  void run_worker();
  void finish(Task& task);

  // The rest need the mutex held.
  int64_t waiting_tasks() const { return std::ssize(tasks_) - started_; }
  /// Whether more tasks are loaded than workers are on their way to take.
  bool has_unclaimed_task() const { return loaded_ - started_ > workers_ - running_; }
  bool results_are_full() const;
  bool can_load() const;
  bool can_start_task() const;
  bool can_refill() const;
  bool can_hand_over() const;
  /// Charges the time that workers have stood still to its cause. It comes before each change.
  void charge_stalls();
  void count_blob_bytes(Task& task, int64_t bytes);
  void pass_loaded();
  void call_loader();
  /// Has the loaders rest until half of what they have loaded is taken.
  void pause_loading();
  /// Starts whoever can now go on. It comes after each change.
  void wake();

  const int process_ = process_id();
  const RowProcessor& processor_;
  StageClock& clock_;
  const PipelineOptions options_;
  Gather gather_;

  std::mutex mutex_;
  std::condition_variable reader_wakeup_;
  std::condition_variable loader_wakeup_;
  std::condition_variable caller_wakeup_;
  /// In order, from the first that is unfinished. Workers have taken the first `started_`, and
  /// loaders the first `loading_`, of which they are done with at least the first `loaded_`.
  std::deque<Task> tasks_;
  int64_t started_ = 0;
  int64_t loaded_ = 0;
  int64_t loading_ = 0;
  /// A loader is called once it is no more tasks than this ahead of the workers.
  int64_t load_at_ = 0;
  int idle_loaders_ = 0;
  /// The rows before those, which the caller has yet to take.
  std::deque<Row> ready_;
  std::deque<Columns> plain_;
  std::exception_ptr failure_;
  int workers_ = 0;
  int running_ = 0;
  int64_t working_bytes_ = 0;
  int64_t blob_bytes_ = 0;
  /// Blocks that blobs have left wait for the next ones, so workers cannot have that memory.
  int64_t kept_for_blobs_ = 0;
  int64_t result_bytes_ = 0;
  /// Of the rows that were taken last, which the caller is still going through.
  int64_t taken_bytes_ = 0;
  int64_t result_rows_ = 0;
  int64_t wanted_rows_ = 0;
  /// The reader sleeps until both have fallen to this. It is empty while the reader reads.
  std::optional<Level> refill_at_;
  bool all_read_ = false;
  bool stopping_ = false;
  double charged_until_;
  double handed_over_at_ = charged_until_;
  std::vector<std::thread> loaders_;
  std::thread reader_;
};

}  // namespace smalti::dataset
