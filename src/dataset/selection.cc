#include "dataset/selection.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/keyed_random.h"

namespace smalti::dataset {
namespace {

class Selection final : public Source {
 public:
  Selection(std::shared_ptr<const Source> parent, std::vector<Range> rows)
      : Source({parent, &parent->contents()}), parent_(std::move(parent)), rows_(std::move(rows)) {
    for (const Range run : rows_) starts_.push_back(starts_.back() + run.size());
  }

  int64_t rows() const override { return starts_.back(); }
  const Source& whole() const override { return parent_->whole(); }
  std::vector<Range> selected() const override { return rows_; }
  int64_t origin(int64_t row) const override { return run_from(row).begin; }

  std::string place_of(int64_t row) const override { return whole().place_of(origin(row)); }
  const DataFile* file_without(const ColumnPath& column) const override {
    return whole().file_without(column);
  }

  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    return std::make_unique<Blobs>(*this, whole().read_blobs(column, pool));
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return std::make_unique<Plain>(*this, whole().read_columns(std::move(columns)));
  }

 private:
  struct Blobs final : BlobCursor {
    Blobs(const Selection& of, std::unique_ptr<BlobCursor> in)
        : selection(of), all(std::move(in)) {}
    Blob locate(int64_t row) override { return all->locate(selection.origin(row)); }

    const Selection& selection;
    std::unique_ptr<BlobCursor> all;
  };

  struct Plain final : ColumnCursor {
    Plain(const Selection& of, std::unique_ptr<ColumnCursor> in)
        : selection(of), all(std::move(in)) {}

    /// Picks from as many rows as come at once, since the runs may be very short.
    Columns at(int64_t row, int64_t max_rows) override {
      constexpr int64_t kLongestSpan = 4096;
      const int64_t end = std::min(row + max_rows, selection.rows());
      const int64_t first = selection.origin(row);
      const int64_t span = std::min(selection.origin(end - 1) + 1 - first, kLongestSpan);
      Columns read = all->at(first, span);
      if (selection.run_from(row).size() >= read.rows) return read;
      std::vector<int64_t> wanted;
      for (; row < end && selection.origin(row) < first + read.rows; ++row) {
        wanted.push_back(selection.origin(row) - first);
      }
      return read.take(wanted);
    }

    const Selection& selection;
    std::unique_ptr<ColumnCursor> all;
  };

  /// The whole's rows from this one to the next gap.
  Range run_from(int64_t row) const {
    const auto run = std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
    return {rows_[run].begin + row - starts_[run], rows_[run].end};
  }

  std::shared_ptr<const Source> parent_;
  std::vector<Range> rows_;
  std::vector<int64_t> starts_ = {0};
};

}  // namespace

std::shared_ptr<const Source> select_rows(std::shared_ptr<const Source> source,
                                          std::vector<Range> rows) {
  return std::make_shared<Selection>(std::move(source), std::move(rows));
}

std::shared_ptr<const Source> shard_rows(const std::shared_ptr<const Source>& source, int64_t index,
                                         int64_t count) {
  require(index >= 0 && index < count,
          "a shard's number counts from 0 and is below the number of shards, but got {} of {}",
          index, count);
  const auto start_of = [&](int64_t shard) {
    return shard * (source->rows() / count) + std::min(shard, source->rows() % count);
  };
  return slice_rows(source, {start_of(index), start_of(index + 1)});
}

std::shared_ptr<const Source> slice_rows(const std::shared_ptr<const Source>& source,
                                         Range wanted) {
  std::vector<Range> rows;
  int64_t before = 0;
  for (const Range run : source->selected()) {
    const int64_t begin = std::max<int64_t>(wanted.begin - before, 0);
    const int64_t end = std::min(wanted.end - before, run.size());
    if (begin < end) rows.push_back({run.begin + begin, run.begin + end});
    before += run.size();
  }
  return select_rows(source, std::move(rows));
}

std::pair<std::shared_ptr<const Source>, std::shared_ptr<const Source>> split_rows(
    const std::shared_ptr<const Source>& source, double fraction, uint64_t seed) {
  require(fraction >= 0 && fraction <= 1, "the fraction must be from 0 to 1, but is {}", fraction);
  const int64_t rows = source->rows();
  const int64_t held_out = std::llround(fraction * static_cast<double>(rows));
  std::vector<Range> rest;
  std::vector<Range> part;
  int64_t index = 0;
  for (const Range run : source->selected()) {
    for (int64_t row = run.begin; row < run.end; ++row) {
      append_row(permuted(index++, rows, key_of({seed})) < held_out ? part : rest, row);
    }
  }
  return {select_rows(source, std::move(rest)), select_rows(source, std::move(part))};
}

}  // namespace smalti::dataset
