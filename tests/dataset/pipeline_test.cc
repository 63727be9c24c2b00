#include "dataset/read/pipeline.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <latch>

#include "support/four_threads.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kRows = 40;
constexpr int64_t kBlobBytes = 100'000;

/// Has one column of equal blobs, and counts those that are read.
class CountingSource final : public Source {
 public:
  CountingSource()
      : Source(std::make_shared<Contents>(Contents{.rows = kRows, .bytes = kRows * kBlobBytes})) {}

  int64_t blobs_read() const { return blobs_read_; }

  std::string place_of(int64_t row) const override { return std::to_string(row); }
  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath&, arrow::MemoryPool*) const override {
    return std::make_unique<Cursor>(*this);
  }
  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath>) const override { return {}; }

 private:
  struct Cursor final : BlobCursor {
    explicit Cursor(const CountingSource& counting) : source(counting) {}
    Blob locate(int64_t) override {
      ++source.blobs_read_;
      return {.bytes = source.bytes_};
    }
    const CountingSource& source;
  };

  std::vector<std::byte> bytes_ = std::vector<std::byte>(kBlobBytes);
  mutable std::atomic<int64_t> blobs_read_ = 0;
};

/// Holds on to its blobs until the gate opens.
struct GatedProcessor final : RowProcessor {
  int64_t batch() const override { return 1; }
  int64_t working_bytes(std::span<const Blob>) const override { return 0; }
  std::vector<Row> process(std::span<const Blob>, Range, StageClock&) const override {
    gate.wait();
    return {Row{}};
  }
  std::latch gate{1};
};

TEST(Pipeline, BlobsInStalledWorkersCountTowardsTheirHalfOfTheBudget) {
  // A chunk has one blob, and then two, so four workers could hold several chunks.
  for (const int64_t budget : {5 * kBlobBytes, 9 * kBlobBytes}) {
    const CountingSource source;
    GatedProcessor processor;
    StageClock clock;
    Pipeline pipeline(
        source, processor, clock,
        {.blobs = {ColumnPath{}}, .order = Order(kRows), .workers = 4, .memory_budget = budget});
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_LE(source.blobs_read() * kBlobBytes, budget / 2);

    processor.gate.count_down();
    for (int64_t taken = 0; taken < kRows;) taken += std::ssize(pipeline.take(kRows));
    EXPECT_EQ(source.blobs_read(), kRows);
  }
}

TEST(Pipeline, AReaderThatWaitsForRoomIsHeldBackByTheBudget) {
  const CountingSource source;
  GatedProcessor processor;
  StageClock clock;
  Pipeline pipeline(
      source, processor, clock,
      {.blobs = {ColumnPath{}}, .order = Order(kRows), .workers = 4, .memory_budget = 1});
  // Each turn waits in vain, as one worker holds all that the budget allows.
  for (int turn = 0; turn < 50 && clock.held_back() == 0; ++turn) pipeline.take(1);
  EXPECT_GT(clock.held_back(), 0);
  processor.gate.count_down();
}

TEST(Pipeline, WorkersThatHaveNoRowsAreNotHeldBackByTheBudget) {
  for (const int64_t rows : {int64_t{1}, int64_t{3}, kRows}) {
    const CountingSource source;
    GatedProcessor processor;
    processor.gate.count_down();
    StageClock clock;
    Pipeline pipeline(
        source, processor, clock,
        {.blobs = {ColumnPath{}}, .order = Order(rows), .workers = 4, .memory_budget = 1 << 30});
    for (int64_t taken = 0; taken < rows;) taken += std::ssize(pipeline.take(rows));
    EXPECT_EQ(clock.held_back(), 0) << rows;
  }
}

}  // namespace
}  // namespace smalti::dataset
