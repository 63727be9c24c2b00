#include "dataset/read/pipeline.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <latch>

#include "support/four_threads.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kRows = 40;
constexpr int64_t kCellBytes = 100'000;

/// Has one column of equal cells, and counts those that are read.
class CountingSource final : public Source {
 public:
  CountingSource()
      : Source(std::make_shared<Contents>(Contents{.rows = kRows, .bytes = kRows * kCellBytes})) {}

  int64_t cells_read() const { return cells_read_; }

  std::string place_of(int64_t row) const override { return std::to_string(row); }
  std::unique_ptr<CellCursor> read_cells(const ColumnPath&, arrow::MemoryPool*) const override {
    return std::make_unique<Cursor>(*this);
  }
  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath>) const override { return {}; }

 private:
  struct Cursor final : CellCursor {
    explicit Cursor(const CountingSource& counting) : source(counting) {}
    Cell at(int64_t) override {
      ++source.cells_read_;
      return {.bytes = source.bytes_};
    }
    const CountingSource& source;
  };

  std::vector<std::byte> bytes_ = std::vector<std::byte>(kCellBytes);
  mutable std::atomic<int64_t> cells_read_ = 0;
};

/// Holds on to its cells until the gate opens.
struct GatedWork final : Work {
  int64_t batch() const override { return 1; }
  int64_t working_bytes(std::span<const Cell>) const override { return 0; }
  std::vector<Row> process(std::span<const Cell>, Range, StageClock&) const override {
    gate.wait();
    return {Row{}};
  }
  std::latch gate{1};
};

TEST(Pipeline, CellsInStalledLanesCountTowardsTheirHalfOfTheBudget) {
  // A chunk has one cell, and then two, so four lanes could hold several chunks.
  for (const int64_t budget : {5 * kCellBytes, 9 * kCellBytes}) {
    const CountingSource source;
    GatedWork work;
    StageClock clock;
    Pipeline pipeline(
        source, work, clock,
        {.cells = {ColumnPath{}}, .order = Order(kRows), .lanes = 4, .memory_budget = budget});
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_LE(source.cells_read() * kCellBytes, budget / 2);

    work.gate.count_down();
    for (int64_t taken = 0; taken < kRows;) taken += std::ssize(pipeline.take(kRows));
    EXPECT_EQ(source.cells_read(), kRows);
  }
}

}  // namespace
}  // namespace smalti::dataset
