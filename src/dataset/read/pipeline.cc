#include "dataset/read/pipeline.h"

#include <algorithm>
#include <chrono>

#include "base/clock.h"
#include "base/fail.h"
#include "base/os/cpu_budget.h"
#include "base/os/fork_safe.h"
#include "base/os/thread.h"
#include "dataset/storage/checksum.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

/// The least that is read at a time: enough to bridge the reading of a large page.
constexpr int64_t kRowsAheadPerWorker = 16;
/// Loaders mostly wait, so there are enough to hide a network's latency. They start as needed.
constexpr int kLeastLoaders = 16;
constexpr int kMostLoaders = 64;
/// How far loaders go ahead: many tasks, but only a few if they pass so many bytes.
constexpr int64_t kTasksLoadedPerWorker = 32;
constexpr int64_t kLargeTasksLoadedPerWorker = 4;
constexpr int64_t kLoadedBytes = int64_t{64} << 20;
/// Workers stop this far ahead of a caller that is slow, or has lost interest.
constexpr int64_t kResultRowsPerWorker = 512;
constexpr std::chrono::milliseconds kCallerPatience{80};
/// A worker then goes to the back of the pool's queue, so that other users of the pool get a turn.
constexpr double kWorkerSeconds = 0.05;

/// Results are handed over once they are this large, however few they are. Several large frames go
/// together, as the caller's code finds its caches cold each time that it wakes.
int64_t hand_over_bytes(const PipelineOptions& options) {
  return std::clamp<int64_t>(options.memory_budget / 16, 1, int64_t{16} << 20);
}

int64_t chunk_bytes(const PipelineOptions& options) { return options.memory_budget / 4; }

int64_t bytes_of(const Row& row) {
  size_t bytes = row.error.size();
  for (const Tensor& value : row.values) {
    bytes += value.size_bytes();
    for (size_t item = 0; value.items() != nullptr && item < value.items()->size(); ++item)
      bytes += (*value.items())[item].size_bytes();
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

RowKey RowKey::of(std::span<const Blob> blobs) {
  RowKey key = {.stamp = blobs.size() == 1 ? blobs[0].stamp : 0};
  for (const Blob& blob : blobs) {
    if (!blob.error.empty()) return {};
    key.checksum = key_of({key.checksum, checksum_of(blob.text())});
    if (!blob.array) continue;
    key.checksum = key_of({key.checksum, checksum_of(name_of(blob.array->dtype))});
    for (const int64_t size : blob.array->shape) key.checksum = scramble(key.checksum + size);
  }
  return key;
}

int64_t memory_budget_for(std::optional<int64_t> chosen, int threads) {
  constexpr int64_t kForAThread = int64_t{128} << 20;
  require(chosen.value_or(1) > 0, "the memory budget must be above 0 bytes, but is {}",
          chosen.value_or(1));
  return chosen ? *chosen : std::min(std::max(threads, 4) * kForAThread, usable_memory() / 2);
}

std::string try_image(const Blob& blob, StageClock& clock,
                      FunctionRef<void(PreprocessTimes&)> decode) {
  if (!blob.error.empty()) return blob.error;
  PreprocessTimes times;
  const double start = now();
  std::string error = fault_in_data([&] { decode(times); });
  const double end = now();
  clock.record(Stage::kDecode, start, end - times.preprocess);
  if (times.preprocess > 0) clock.record(Stage::kPreprocess, end - times.preprocess, end);
  return error;
}

void check_failed_share(int64_t failed, int64_t rows, double most, const std::string& first_error) {
  if (static_cast<double>(failed) <= most * static_cast<double>(rows)) return;
  fail(
      "{}, which is more than the share {} that the option max_failed allows; the "
      "output is written, and the first failure is {}",
      failed == rows ? fmt::format("every row failed ({} in all)", rows)
                     : fmt::format("{} of {} rows failed", failed, rows),
      most, first_error);
}

Pipeline::Pipeline(const Source& source, const RowProcessor& processor, StageClock& clock,
                   PipelineOptions options)
    : processor_(processor),
      clock_(clock),
      options_(std::move(options)),
      gather_(source,
              {.blobs = options_.blobs,
               .plain = options_.plain,
               .order = options_.order,
               .first_position = options_.first_position,
               .first_rows = processor.batch(),
               .least_rows = options_.workers * std::max(kRowsAheadPerWorker, processor.batch()),
               .chunk_bytes = chunk_bytes(options_)}),
      charged_until_(now()),
      reader_([this] { read(); }) {}

Pipeline::~Pipeline() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  gather_.stop();
  reader_wakeup_.notify_one();
  loader_wakeup_.notify_all();
  caller_wakeup_.wait(lock, [&] { return workers_ == 0; });
  lock.unlock();
  reader_.join();
  for (std::thread& loader : loaders_) loader.join();
}

bool Pipeline::results_are_full() const {
  if (result_rows_ < options_.least_rows_ahead) return false;
  return result_bytes_ > options_.memory_budget / 4 ||
         result_rows_ > options_.workers * std::max(kResultRowsPerWorker, 2 * processor_.batch());
}

bool Pipeline::can_load() const {
  if (stopping_ || failure_ || loading_ == std::ssize(tasks_)) return false;
  const int64_t ahead = loading_ - started_;
  const int64_t bytes = blob_bytes_ + tasks_[loading_].deferred_bytes;
  const int64_t each = bytes > kLoadedBytes ? kLargeTasksLoadedPerWorker : kTasksLoadedPerWorker;
  const bool fits = !tasks_[loading_].is_deferred || bytes <= options_.memory_budget / 2;
  return ahead == 0 || (fits && ahead < each * options_.workers);
}

bool Pipeline::can_start_task() const {
  if (stopping_ || failure_ || loaded_ == started_ || results_are_full()) return false;
  const int64_t blobs = std::max(blob_bytes_, kept_for_blobs_);
  const int64_t held =
      std::min(blobs + result_bytes_ + taken_bytes_, options_.memory_budget / 4 * 3);
  const int64_t left = options_.memory_budget - held;
  return running_ == 0 || working_bytes_ + tasks_[started_].working_bytes <= left;
}

bool Pipeline::can_refill() const {
  return refill_at_ && waiting_tasks() <= refill_at_->waiting_tasks &&
         blob_bytes_ <= refill_at_->blob_bytes;
}

bool Pipeline::can_hand_over() const {
  if (failure_ || (all_read_ && tasks_.empty())) return true;
  return !ready_.empty() && (std::ssize(ready_) >= wanted_rows_ ||
                             result_bytes_ >= hand_over_bytes(options_) || results_are_full());
}

void Pipeline::charge_stalls() {
  const double time = now();
  const double lost = (options_.workers - workers_) * (time - std::exchange(charged_until_, time));
  if (lost <= 0) return;
  if (has_unclaimed_task()) {
    results_are_full() ? clock_.add(Stage::kWrite, lost) : clock_.add_held_back(lost);
  } else if (loaded_ == std::ssize(tasks_) && refill_at_ && blob_bytes_ > refill_at_->blob_bytes) {
    clock_.add_held_back(lost);
  } else if (!all_read_ || loaded_ < std::ssize(tasks_)) {
    clock_.add(Stage::kRead, lost);
  }
}

void Pipeline::count_blob_bytes(Task& task, int64_t bytes) {
  blob_bytes_ += bytes - std::exchange(task.blob_bytes, bytes);
  kept_for_blobs_ = std::max(kept_for_blobs_, std::min(blob_bytes_, options_.memory_budget / 2));
}

void Pipeline::pass_loaded() {
  while (loading_ < std::ssize(tasks_) && tasks_[loading_].is_loaded) ++loading_;
  while (loaded_ < loading_ && tasks_[loaded_].is_loaded) ++loaded_;
}

void Pipeline::call_loader() {
  load_at_ = -1;
  if (idle_loaders_ > 0) return loader_wakeup_.notify_one();
  if (std::ssize(loaders_) == std::clamp(4 * options_.workers, kLeastLoaders, kMostLoaders)) return;
  try {
    loaders_.emplace_back([this] { run_loader(); });
  } catch (const std::exception&) {
    if (loaders_.empty()) failure_ = std::current_exception();  // or else the others do its share
  }
}

void Pipeline::pause_loading() {
  const int64_t ahead = loading_ - started_;
  load_at_ = loading_ == std::ssize(tasks_) ? ahead : ahead / 2;
}

void Pipeline::wake() {
  if (loading_ - started_ <= load_at_ && can_load()) call_loader();
  while (workers_ < options_.workers && has_unclaimed_task() && can_start_task()) {
    threads::post([this] { run_worker(); });
    ++workers_;
  }
  if (can_refill()) reader_wakeup_.notify_one();
  if (stopping_ || (wanted_rows_ > 0 && can_hand_over())) caller_wakeup_.notify_one();
}

std::vector<Pipeline::Task> Pipeline::cut(Chunk& chunk, Task& partial) const {
  std::vector<Task> tasks;
  auto blob = chunk.blobs.begin();
  for (int64_t row = 0; row < chunk.rows; ++row) {
    for (size_t column = 0; column < options_.blobs.size(); ++column) {
      const Blob& added = partial.blobs.emplace_back(std::move(*blob++));
      (added.load ? partial.deferred_bytes : partial.blob_bytes) += added.size();
      partial.is_deferred |= added.load != nullptr;
    }
    const int64_t end = ++partial.positions.end;
    const bool is_last = end == options_.order.size() || (chunk.failure && row + 1 == chunk.rows);
    if (partial.positions.size() < processor_.batch() && !is_last) continue;
    // Handing small rows to a loader would cost more than is left to do.
    partial.is_loaded = !partial.is_deferred &&
                        partial.blob_bytes < Blob::kLeastDeferred * partial.positions.size();
    if (partial.is_loaded) partial.working_bytes = processor_.working_bytes(partial.blobs);
    tasks.push_back(std::exchange(partial, {.positions = {end, end}}));
  }
  if (chunk.failure) tasks.push_back({.failure = chunk.failure});
  return tasks;
}

void Pipeline::read() {
  become_background_thread("smalti-reader");
  Task partial{.positions = {options_.first_position, options_.first_position}};
  for (;;) {
    std::vector<Task> tasks;
    Chunk chunk;
    try {
      const double start = now();
      chunk = gather_.next();
      clock_.show(Stage::kRead, start, now());
      tasks = cut(chunk, partial);
    } catch (...) {
      tasks.push_back({.failure = std::current_exception()});
    }
    std::unique_lock lock(mutex_);
    charge_stalls();
    if (chunk.plain.rows > 0) plain_.push_back(std::move(chunk.plain));
    all_read_ = partial.positions.end >= options_.order.size();
    const int64_t older_bytes = blob_bytes_;
    for (Task& task : tasks) {
      count_blob_bytes(task, std::exchange(task.blob_bytes, 0));
      all_read_ |= tasks_.emplace_back(std::move(task)).failure != nullptr;
    }
    pass_loaded();
    // The next chunk is read once workers have reached this one and left room. Many workers can
    // reach it while they still hold all of the one before.
    const Level room{std::ssize(tasks) - 1,
                     std::max(chunk_bytes(options_), blob_bytes_ - older_bytes)};
    if (!all_read_) refill_at_ = tasks.empty() ? Level{waiting_tasks(), blob_bytes_} : room;
    wake();
    // The thread stays to the end, as Arrow's allocator takes locks when one exits, and fork may
    // come.
    reader_wakeup_.wait(lock, [&] { return stopping_ || can_refill(); });
    refill_at_.reset();
    if (stopping_) return;
  }
}

void Pipeline::load(Task& task) const {
  const double start = now();
  size_t done = 0;
  try {
    const ForkDelay inside_arrow;
    for (; done < task.blobs.size(); ++done)
      task.blobs[done] = loaded(std::move(task.blobs[done]), options_.is_known);
  } catch (...) {
    const size_t rows = done / options_.blobs.size();
    task.blobs.resize(rows * options_.blobs.size());
    task.positions.end = task.positions.begin + static_cast<int64_t>(rows);
    task.failure = std::current_exception();
  }
  if (task.is_deferred) clock_.show(Stage::kRead, start, now());
  try {
    if (task.positions.size() > 0) task.working_bytes = processor_.working_bytes(task.blobs);
  } catch (...) {
    task.positions = {};
    task.failure = std::current_exception();
  }
}

void Pipeline::run_loader() {
  become_background_thread("smalti-loader");
  for (std::unique_lock lock(mutex_); !stopping_;) {
    if (!can_load()) {
      pause_loading();
      ++idle_loaders_;
      loader_wakeup_.wait(lock);
      --idle_loaders_;
      continue;
    }
    Task& task = tasks_[loading_++];
    pass_loaded();
    count_blob_bytes(task, task.blob_bytes + task.deferred_bytes);
    if (task.is_deferred) can_load() ? call_loader() : pause_loading();
    lock.unlock();
    load(task);
    int64_t bytes = 0;
    for (const Blob& blob : task.blobs) bytes += blob.size();
    lock.lock();
    charge_stalls();
    count_blob_bytes(task, bytes);
    task.is_loaded = true;
    pass_loaded();
    wake();
  }
}

void Pipeline::run_worker() {
  const double deadline = now() + kWorkerSeconds;
  std::unique_lock lock(mutex_);
  while (can_start_task() && now() < deadline) {
    charge_stalls();
    Task& task = tasks_[started_++];
    ++running_;
    working_bytes_ += task.working_bytes;
    wake();
    lock.unlock();
    try {
      if (task.positions.size() > 0)
        task.rows = processor_.process(task.blobs, task.positions, clock_);
    } catch (...) {
      task.failure = std::current_exception();
    }
    task.blobs.clear();
    lock.lock();
    finish(task);
  }
  charge_stalls();
  --workers_;
  wake();
}

void Pipeline::finish(Task& task) {
  charge_stalls();
  --running_;
  working_bytes_ -= task.working_bytes;
  blob_bytes_ -= task.blob_bytes;
  task.finished = true;
  result_rows_ += std::ssize(task.rows);
  for (const Row& row : task.rows) result_bytes_ += bytes_of(row);
  while (!failure_ && !tasks_.empty() && tasks_.front().finished) {
    failure_ = tasks_.front().failure;
    for (Row& row : tasks_.front().rows) ready_.push_back(std::move(row));
    tasks_.pop_front();
    --started_;
    --loaded_;
    --loading_;
  }
}

std::vector<Row> Pipeline::take(int64_t max_rows) {
  std::unique_lock lock(mutex_);
  wanted_rows_ = max_rows;
  const bool is_due =
      caller_wakeup_.wait_for(lock, kCallerPatience, [&] { return can_hand_over(); });
  wanted_rows_ = 0;
  if (ready_.empty() && failure_) std::rethrow_exception(failure_);

  charge_stalls();
  std::vector<Row> rows;
  const int64_t max_bytes = hand_over_bytes(options_);
  if (!is_due && now() < handed_over_at_ + options_.gather_seconds) max_rows = 0;
  if (max_rows > 0 && !ready_.empty()) handed_over_at_ = now();
  for (taken_bytes_ = 0; !ready_.empty() && std::ssize(rows) < max_rows && taken_bytes_ < max_bytes;
       ready_.pop_front()) {
    const int64_t row_bytes = bytes_of(rows.emplace_back(std::move(ready_.front())));
    taken_bytes_ += row_bytes;
    result_bytes_ -= row_bytes;
    --result_rows_;
  }
  wake();
  return rows;
}

Columns Pipeline::take_plain(int64_t rows) {
  std::vector<Columns> parts;
  for (const std::lock_guard lock(mutex_); rows > 0; rows -= parts.back().rows) {
    Columns& first = plain_.front();
    const int64_t count = std::min(rows, first.rows);
    parts.push_back(first.slice(0, count));
    first = first.slice(count, first.rows - count);
    if (first.rows == 0) plain_.pop_front();
  }
  return Columns::join(parts);
}

}  // namespace smalti::dataset
