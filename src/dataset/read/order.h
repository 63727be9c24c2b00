// The order in which rows are read: a function from position to row, with no table and no state.
//
// A shuffle has two steps. The rows are cut into short runs, at an offset that changes with the
// epoch, and the runs are permuted across the whole dataset. Then the rows within each window of
// that sequence are permuted. So a window mixes rows from as many places as it has runs, and each
// is one sequential read. A shard is a stretch of the sequence, cut between the two steps.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "smalti/dataset.h"

namespace smalti::dataset {

struct OrderOptions {
  bool shuffle = false;
  uint64_t seed = 0;
  uint64_t epoch = 0;
  /// In rows.
  int64_t window = 1;
  int64_t shard = 0;
  int64_t shards = 1;
  Remainder remainder = Remainder::kKeep;

  int64_t batch = 1;
  bool drop_last = false;
  /// Workers take a shard's batches in turn, so that together they keep its order.
  int64_t worker = 0;
  int64_t workers = 1;
  /// In a window.
  int64_t runs = 16;
};

class Order {
 public:
  explicit Order(int64_t rows = 0, const OrderOptions& options = {});
  /// These rows. Those in a window are read together.
  Order(std::vector<int64_t> rows, int64_t window);

  int64_t size() const { return size_; }
  int64_t row_at(int64_t position) const;
  /// How many positions from this one on are best read together.
  int64_t rest_of_window(int64_t position) const;

 private:
  int64_t place_in_shard(int64_t position) const;

  OrderOptions options_;
  int64_t rows_;
  int64_t shard_start_ = 0;
  int64_t shard_size_ = 0;
  int64_t size_ = 0;
  int64_t run_ = 1;
  int64_t window_ = 1;
  uint64_t key_ = 0;
  std::shared_ptr<const std::vector<int64_t>> listed_;
};

}  // namespace smalti::dataset
