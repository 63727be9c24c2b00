#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/keyed_random.h"

namespace smalti::results {

/// Keeps the rows with the least ranks. Ties go to the earlier row, so the order of offers does not
/// matter.
class Least {
 public:
  struct Entry {
    double rank;
    int64_t row;
    /// Whatever is worth keeping with it.
    double score = 0;
    int64_t label = 0;
    int64_t truth = 0;

    bool operator<(const Entry& other) const {
      return std::pair(rank, row) < std::pair(other.rank, other.row);
    }
  };

  explicit Least(int64_t count) : count_(count) {}

  /// A rank that makes the rows kept a random sample, and the same one each time.
  static double at_random(int64_t row) { return static_cast<double>(scramble(row) >> 11); }

  static Least sample_of(int64_t rows, int64_t count) {
    Least sample(count);
    for (int64_t row = 0; row < rows; ++row) sample.offer({at_random(row), row});
    return sample;
  }

  void offer(const Entry& entry) {
    if (std::ssize(heap_) == count_) {
      if (!(entry < heap_.front())) return;
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    heap_.push_back(entry);
    std::push_heap(heap_.begin(), heap_.end());
  }

  void merge(const Least& other) {
    for (const Entry& entry : other.heap_) offer(entry);
  }

  std::vector<Entry> sorted() const {
    std::vector<Entry> entries = heap_;
    std::sort_heap(entries.begin(), entries.end());
    return entries;
  }

  /// In the order in which they are stored.
  std::vector<int64_t> rows() const {
    std::vector<int64_t> rows(heap_.size());
    std::ranges::transform(heap_, rows.begin(), &Entry::row);
    std::ranges::sort(rows);
    return rows;
  }

 private:
  int64_t count_;
  std::vector<Entry> heap_;
};

}  // namespace smalti::results
