// Which rows a reader gives in each epoch, and its place among them as a state that can be saved.
#pragma once

#include "dataset/read/epoch_reader.h"

namespace smalti::dataset {

struct Bookmark {
  uint64_t epoch = 0;
  /// In the epoch's order.
  int64_t position = 0;
  /// In all epochs so far.
  int64_t skipped = 0;
};

class Epochs {
 public:
  /// Throws if the options, or their state, do not fit the source.
  Epochs(std::shared_ptr<const Source> source, ReadOptions options);

  const ReadOptions& options() const { return options_; }
  const Bookmark& start() const { return start_; }
  bool has(uint64_t epoch) const;
  int64_t rows_in_each() const { return order(0).size(); }
  /// As Reader::count.
  std::optional<uint64_t> count() const;

  std::unique_ptr<EpochReader, EpochReader::Stop> read_from(const Bookmark& place);
  std::string state_at(const Bookmark& place) const;

 private:
  Order order(uint64_t epoch, bool drop_last = false) const;
  void restore(const std::string& state);
  uint64_t digest() const;

  std::shared_ptr<const Source> source_;
  ReadOptions options_;
  std::vector<Output> outputs_;
  int64_t runs_;
  Bookmark start_;
  /// Of the contents, which are sampled only if a state needs it.
  mutable std::optional<uint64_t> digest_;
};

}  // namespace smalti::dataset
