#include "dataset/read/order.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/keyed_random.h"

namespace smalti::dataset {
namespace {

Range shard_of(int64_t rows, const OrderOptions& options) {
  const int64_t least = rows / options.shards;
  const int64_t spare = rows % options.shards;
  if (options.remainder == Remainder::kKeep) {
    const int64_t start = least * options.shard + std::min(options.shard, spare);
    return {start, start + least + (options.shard < spare)};
  }
  const int64_t size = least + (options.remainder == Remainder::kRepeat && spare > 0);
  return {size * options.shard, size * (options.shard + 1)};
}

}  // namespace

Order::Order(int64_t rows, const OrderOptions& options)
    : options_(options), rows_(rows), key_(key_of({options.seed, options.epoch})) {
  require(options.shard >= 0 && options.shard < options.shards,
          "expected a shard (index, count) with 0 <= index < count, but got ({}, {})",
          options.shard, options.shards);
  require(options.worker >= 0 && options.worker < options.workers, "there is no worker {} among {}",
          options.worker, options.workers);
  require(options.window > 0, "the shuffle window must be 1 row or more, but is {}",
          options.window);
  require(options.runs > 0, "a window must have 1 run or more, but has {}", options.runs);
  require(options.batch > 0, "batch_size must be 1 or more, but is {}", options.batch);
  const Range shard = shard_of(rows, options);
  shard_start_ = shard.begin;
  shard_size_ = shard.size();

  const int64_t whole_batches = shard_size_ / options.batch;
  const int64_t last_worker = whole_batches % options.workers;
  size_ = (whole_batches / options.workers + (options.worker < last_worker)) * options.batch;
  if (!options.drop_last && options.worker == last_worker) size_ += shard_size_ % options.batch;

  if (!options.shuffle || shard_size_ == 0) return;
  if (rows > options.window) run_ = ceil_div(options.window, options.runs);
  // Equal windows, so that the last is not a poorly mixed stub.
  window_ = ceil_div(shard_size_, ceil_div(shard_size_, std::min(options.window, shard_size_)));
}

Order::Order(std::vector<int64_t> rows, int64_t window) : Order(std::ssize(rows)) {
  window_ = std::max<int64_t>(window, 1);
  listed_ = std::make_shared<const std::vector<int64_t>>(std::move(rows));
}

int64_t Order::place_in_shard(int64_t position) const {
  const int64_t batch = options_.batch;
  return (position / batch * options_.workers + options_.worker) * batch + position % batch;
}

int64_t Order::row_at(int64_t position) const {
  if (listed_) return (*listed_)[position];
  int64_t place = place_in_shard(position);
  if (!options_.shuffle) return (shard_start_ + place) % rows_;

  const int64_t window_start = place - place % window_;
  place =
      window_start + permuted(place - window_start, std::min(window_, shard_size_ - window_start),
                              key_of({key_, static_cast<uint64_t>(shard_start_ + window_start)}));
  place = (shard_start_ + place) % rows_;
  if (const int64_t runs = rows_ / run_; place / run_ < runs) {
    place = permuted(place / run_, runs, key_) * run_ + place % run_;
  }
  return (place + KeyedRandom(key_).below(rows_)) % rows_;
}

int64_t Order::rest_of_window(int64_t position) const {
  return ceil_div(window_ - place_in_shard(position) % window_, options_.workers);
}

}  // namespace smalti::dataset
