#include "dataset/read/pipeline.h"

#include <algorithm>
#include <chrono>

#include "base/clock.h"
#include "base/fail.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

/// The least that is read at a time: enough to bridge the reading of a large page.
constexpr int64_t kRowsAheadPerLane = 16;
/// Lanes stop this far ahead of a caller that is slow, or has lost interest.
constexpr int64_t kResultRowsPerLane = 512;
constexpr std::chrono::milliseconds kCallerPatience{80};
/// A lane then goes to the back of the pool's queue, so that other users of the pool get a turn.
constexpr double kLaneSeconds = 0.05;

/// Results are handed over once they are this large, however few they are. Several large frames go
/// together, as the caller's code finds its caches cold each time that it wakes.
int64_t hand_over_bytes(const PipelineOptions& options) {
  return std::clamp<int64_t>(options.memory_budget / 16, 1, int64_t{16} << 20);
}

int64_t chunk_bytes(const PipelineOptions& options) { return options.memory_budget / 4; }

int64_t bytes_of(const Row& row) {
  size_t bytes = row.error.size();
  for (const Tensor& value : row.values) bytes += value.size_bytes();
  return static_cast<int64_t>(bytes);
}

}  // namespace

std::string try_image(const Cell& cell, StageClock& clock,
                      FunctionRef<void(PreprocessTimes&)> decode) {
  if (!cell.error.empty()) return cell.error;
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

Pipeline::Pipeline(const Source& source, const Work& work, StageClock& clock,
                   PipelineOptions options)
    : work_(work),
      clock_(clock),
      options_(std::move(options)),
      gather_(source, {.cells = options_.cells,
                       .plain = options_.plain,
                       .order = options_.order,
                       .first_position = options_.first_position,
                       .first_rows = work.batch(),
                       .least_rows = options_.lanes * std::max(kRowsAheadPerLane, work.batch()),
                       .chunk_bytes = chunk_bytes(options_)}),
      charged_until_(now()),
      reader_([this] { read(); }) {}

Pipeline::~Pipeline() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  gather_.stop();
  reader_wakeup_.notify_one();
  caller_wakeup_.wait(lock, [&] { return lanes_ == 0; });
  lock.unlock();
  reader_.join();
}

bool Pipeline::results_are_full() const {
  if (result_rows_ < options_.least_rows_ahead) return false;
  return result_bytes_ > options_.memory_budget / 4 ||
         result_rows_ > options_.lanes * std::max(kResultRowsPerLane, 2 * work_.batch());
}

bool Pipeline::can_start_parcel() const {
  if (stopping_ || failure_ || waiting_parcels() == 0 || results_are_full()) return false;
  const int64_t cells = std::max(cell_bytes_, kept_for_cells_);
  const int64_t held =
      std::min(cells + result_bytes_ + taken_bytes_, options_.memory_budget / 4 * 3);
  const int64_t left = options_.memory_budget - held;
  return running_ == 0 || working_bytes_ + parcels_[started_].working_bytes <= left;
}

bool Pipeline::can_refill() const {
  return refill_at_ && waiting_parcels() <= refill_at_->waiting_parcels &&
         cell_bytes_ <= refill_at_->cell_bytes;
}

bool Pipeline::can_hand_over() const {
  if (failure_ || (all_read_ && parcels_.empty())) return true;
  return !ready_.empty() && (std::ssize(ready_) >= wanted_rows_ ||
                             result_bytes_ >= hand_over_bytes(options_) || results_are_full());
}

void Pipeline::charge_stalls() {
  const double time = now();
  const double lost = (options_.lanes - lanes_) * (time - std::exchange(charged_until_, time));
  if (lost <= 0) return;
  if (waiting_parcels() > 0) {
    if (results_are_full()) clock_.add(Stage::kWrite, lost);
  } else if (!all_read_) {
    clock_.add(Stage::kRead, lost);
  }
}

void Pipeline::wake() {
  while (lanes_ < options_.lanes && lanes_ - running_ < waiting_parcels() && can_start_parcel()) {
    threads::post([this] { run_lane(); });
    ++lanes_;
  }
  if (can_refill()) reader_wakeup_.notify_one();
  if (stopping_ || (wanted_rows_ > 0 && can_hand_over())) caller_wakeup_.notify_one();
}

std::vector<Pipeline::Parcel> Pipeline::cut(Chunk& chunk, Parcel& partial) const {
  std::vector<Parcel> parcels;
  auto cell = chunk.cells.begin();
  for (int64_t row = 0; row < chunk.rows; ++row) {
    for (size_t column = 0; column < options_.cells.size(); ++column) {
      partial.cell_bytes += std::ssize(partial.cells.emplace_back(std::move(*cell++)).bytes);
    }
    const int64_t end = ++partial.positions.end;
    const bool is_last = end == options_.order.size() || (chunk.failure && row + 1 == chunk.rows);
    if (partial.positions.size() < work_.batch() && !is_last) continue;
    partial.working_bytes = work_.working_bytes(partial.cells);
    parcels.push_back(std::exchange(partial, {.positions = {end, end}}));
  }
  if (chunk.failure) parcels.push_back({.failure = chunk.failure});
  return parcels;
}

void Pipeline::read() {
  Parcel partial{.positions = {options_.first_position, options_.first_position}};
  for (;;) {
    std::vector<Parcel> parcels;
    Chunk chunk;
    try {
      const double start = now();
      chunk = gather_.next();
      clock_.show(Stage::kRead, start, now());
      parcels = cut(chunk, partial);
    } catch (...) {
      parcels.push_back({.failure = std::current_exception()});
    }
    std::unique_lock lock(mutex_);
    charge_stalls();
    if (chunk.plain.rows > 0) plain_.push_back(std::move(chunk.plain));
    all_read_ = partial.positions.end >= options_.order.size();
    const int64_t older_bytes = cell_bytes_;
    for (Parcel& parcel : parcels) {
      cell_bytes_ += parcel.cell_bytes;
      all_read_ |= parcels_.emplace_back(std::move(parcel)).failure != nullptr;
    }
    kept_for_cells_ = std::max(kept_for_cells_, std::min(cell_bytes_, options_.memory_budget / 2));
    // The next chunk is read once lanes have reached this one and left room. Many lanes can reach
    // it while they still hold all of the one before.
    const Level room{std::ssize(parcels) - 1,
                     std::max(chunk_bytes(options_), cell_bytes_ - older_bytes)};
    if (!all_read_) refill_at_ = parcels.empty() ? Level{waiting_parcels(), cell_bytes_} : room;
    wake();
    // The thread stays to the end, as Arrow's allocator takes locks when one exits, and fork may
    // come.
    reader_wakeup_.wait(lock, [&] { return stopping_ || can_refill(); });
    refill_at_.reset();
    if (stopping_) return;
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
      if (!parcel.failure) parcel.rows = work_.process(parcel.cells, parcel.positions, clock_);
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
  cell_bytes_ -= parcel.cell_bytes;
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
  const int64_t max_bytes = hand_over_bytes(options_);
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
