#include "predict/pipeline.h"

#include <algorithm>
#include <chrono>

#include "base/clock.h"
#include "smalti/error.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// The reader sleeps until this few rows wait for each lane, and then doubles them: enough to
/// bridge the reading of a large page.
constexpr int64_t kRowsAheadPerLane = 16;
/// Lanes stop this far ahead of a caller that is slow, or has lost interest.
constexpr int64_t kResultRowsPerLane = 512;
/// Results are handed over once they are this large, however few they are.
constexpr int64_t kHandOverBytes = int64_t{4} << 20;
constexpr std::chrono::milliseconds kCallerPatience{80};
/// A lane then goes to the back of the pool's queue, so that other users of the pool get a turn.
constexpr double kLaneSeconds = 0.05;

int64_t bytes_of(const Row& row) {
  size_t bytes = row.error.size();
  for (const Tensor& value : row.values) bytes += value.size_bytes();
  return static_cast<int64_t>(bytes);
}

}  // namespace

std::string try_image(const dataset::Cell& cell, StageClock& clock,
                      FunctionRef<void(PreprocessTimes&)> decode) {
  if (!cell.error.empty()) return cell.error;
  std::string error;
  PreprocessTimes times;
  const double start = now();
  try {
    decode(times);
  } catch (const Error& refusal) {
    error = refusal.what();
  }
  const double end = now();
  clock.record(Stage::kDecode, start, end - times.preprocess);
  if (times.preprocess > 0) clock.record(Stage::kPreprocess, end - times.preprocess, end);
  return error;
}

Pipeline::Pipeline(const dataset::Source& source, const Work& work, StageClock& clock,
                   PipelineOptions options)
    : source_(source),
      work_(work),
      clock_(clock),
      options_(std::move(options)),
      refill_below_(options_.lanes * ceil_div(kRowsAheadPerLane, work.batch())),
      buffers_(input_budget()),
      charged_until_(now()),
      reader_([this] { read(); }) {}

Pipeline::~Pipeline() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  reader_wakeup_.notify_one();
  caller_wakeup_.wait(lock, [&] { return lanes_ == 0; });
  lock.unlock();
  reader_.join();
}

bool Pipeline::wants_parcels() const { return waiting_parcels() < refill_below_; }

bool Pipeline::has_room_to_read() const {
  return buffers_.bytes_allocated() + result_bytes_ < input_budget() || parcels_.empty();
}

bool Pipeline::results_are_full() const {
  return result_bytes_ > options_.memory_budget / 4 ||
         result_rows_ > options_.lanes * std::max(kResultRowsPerLane, 2 * work_.batch());
}

bool Pipeline::can_start_parcel() const {
  if (stopping_ || failure_ || waiting_parcels() == 0 || results_are_full()) return false;
  const int64_t held = std::min(buffers_.bytes_allocated() + result_bytes_, input_budget());
  const int64_t left = options_.memory_budget - held;
  return running_ == 0 || working_bytes_ + parcels_[started_].working_bytes <= left;
}

bool Pipeline::can_hand_over() const {
  if (failure_ || (all_read_ && parcels_.empty())) return true;
  return !ready_.empty() && (std::ssize(ready_) >= wanted_rows_ ||
                             result_bytes_ >= kHandOverBytes || results_are_full());
}

void Pipeline::charge_stalls() {
  const double time = now();
  const double lost = (options_.lanes - lanes_) * (time - std::exchange(charged_until_, time));
  if (lost <= 0) return;
  if (waiting_parcels() > 0) {
    if (results_are_full()) clock_.add(Stage::kWrite, lost);
  } else if (!all_read_ && reader_waits_for_ != &Pipeline::has_room_to_read) {
    clock_.add(Stage::kRead, lost);
  }
}

void Pipeline::wake() {
  while (lanes_ < options_.lanes && lanes_ - running_ < waiting_parcels() && can_start_parcel()) {
    threads::post([this] { run_lane(); });
    ++lanes_;
  }
  if (reader_waits_for_ != nullptr && (this->*reader_waits_for_)()) reader_wakeup_.notify_one();
  if (stopping_ || (wanted_rows_ > 0 && can_hand_over())) caller_wakeup_.notify_one();
}

/// Returns false if the pipeline is stopping.
bool Pipeline::wait_until_reader_may(bool (Pipeline::*may)() const) {
  std::unique_lock lock(mutex_);
  charge_stalls();
  reader_waits_for_ = may;
  reader_wakeup_.wait(lock, [&] { return stopping_ || (this->*may)(); });
  charge_stalls();
  reader_waits_for_ = nullptr;
  return !stopping_;
}

bool Pipeline::read_parcel(dataset::ImageCursor& cursor, int64_t rows, Parcel& parcel) {
  size_t copied = 0;
  while (std::ssize(parcel.cells) < rows) {
    if (!cursor.buffered()) {
      // A parcel that spans two large pages must not keep the first alive beside the second.
      for (; copied < parcel.cells.size() && buffers_.bytes_allocated() >= input_budget();
           ++copied) {
        dataset::Cell& cell = parcel.cells[copied];
        if (cell.owner) cell = dataset::copy_to_cell(cell.bytes, &buffers_);
      }
      if (!wait_until_reader_may(&Pipeline::has_room_to_read)) return false;
    }
    const double start = now();
    parcel.cells.push_back(cursor.next());
    clock_.show(Stage::kRead, start, now());
  }
  parcel.working_bytes = work_.working_bytes(parcel.cells);
  return true;
}

void Pipeline::read() {
  std::unique_ptr<dataset::ImageCursor> cursor;
  for (int64_t row = options_.rows.begin; row < options_.rows.end; row += work_.batch()) {
    Parcel parcel;
    try {
      if (!cursor) cursor = source_.read_images(options_.image, row, &buffers_);
      if (!read_parcel(*cursor, std::min(work_.batch(), options_.rows.end - row), parcel)) return;
    } catch (...) {
      parcel.failure = std::current_exception();
    }
    std::unique_lock lock(mutex_);
    charge_stalls();
    const bool failed = parcels_.emplace_back(std::move(parcel)).failure != nullptr;
    all_read_ = failed || row + work_.batch() >= options_.rows.end;
    wake();
    if (all_read_ || stopping_) return;
    if (waiting_parcels() < 2 * refill_below_) continue;
    lock.unlock();
    if (!wait_until_reader_may(&Pipeline::wants_parcels)) return;
  }
}

void Pipeline::run_lane() {
  const double deadline = now() + kLaneSeconds;
  std::unique_lock lock(mutex_);
  while (can_start_parcel() && now() < deadline) {
    charge_stalls();
    Parcel& parcel = parcels_[started_++];
    ++running_;
    working_bytes_ += parcel.working_bytes;
    wake();
    lock.unlock();
    try {
      if (!parcel.failure) parcel.rows = work_.process(parcel.cells, clock_);
    } catch (...) {
      parcel.failure = std::current_exception();
    }
    parcel.cells.clear();
    lock.lock();
    finish(parcel);
  }
  charge_stalls();
  --lanes_;
  wake();
}

void Pipeline::finish(Parcel& parcel) {
  charge_stalls();
  --running_;
  working_bytes_ -= parcel.working_bytes;
  parcel.finished = true;
  result_rows_ += std::ssize(parcel.rows);
  for (const Row& row : parcel.rows) result_bytes_ += bytes_of(row);
  while (!failure_ && !parcels_.empty() && parcels_.front().finished) {
    failure_ = parcels_.front().failure;
    for (Row& row : parcels_.front().rows) ready_.push_back(std::move(row));
    parcels_.pop_front();
    --started_;
  }
}

std::vector<Row> Pipeline::take(int64_t max_rows) {
  std::unique_lock lock(mutex_);
  wanted_rows_ = max_rows;
  caller_wakeup_.wait_for(lock, kCallerPatience, [&] { return can_hand_over(); });
  wanted_rows_ = 0;
  if (ready_.empty() && failure_) std::rethrow_exception(failure_);

  charge_stalls();
  std::vector<Row> rows;
  for (int64_t bytes = 0; !ready_.empty() && std::ssize(rows) < max_rows && bytes < kHandOverBytes;
       ready_.pop_front()) {
    const int64_t row_bytes = bytes_of(rows.emplace_back(std::move(ready_.front())));
    bytes += row_bytes;
    result_bytes_ -= row_bytes;
    --result_rows_;
  }
  wake();
  return rows;
}

}  // namespace smalti::job
