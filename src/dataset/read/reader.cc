#include "base/fail.h"
#include "dataset/read/epochs.h"
#include "dataset/text.h"

namespace smalti {

struct Reader::Impl {
  Impl(const Dataset& dataset, ReadOptions options)
      : epochs(shared_source_of(dataset), std::move(options)) {
    begin_epoch(epochs.start());
  }

  void begin_epoch(const dataset::Bookmark& at) {
    current.reset();
    if (!epochs.has(at.epoch)) return;
    before = at;
    positions.clear();
    may_be_empty = at.position == 0;
    current = epochs.read_from(at);
  }

  dataset::Bookmark after(int64_t unused) const {
    require(unused >= 0 && unused <= std::ssize(positions), "the latest batch has {} rows, not {}",
            positions.size(), unused);
    const int64_t used = std::ssize(positions) - unused;
    return used == 0 ? before : passed(before, positions[used - 1] + 1, used);
  }

  /// Of the rows up to `position`, all but so many were skipped.
  static dataset::Bookmark passed(const dataset::Bookmark& from, int64_t position, int64_t good) {
    return {from.epoch, position, from.skipped + position - from.position - good};
  }

  dataset::Epochs epochs;
  /// Null at the end.
  std::unique_ptr<dataset::EpochReader, dataset::EpochReader::Stop> current;
  /// Before the latest batch, and then that batch's own.
  dataset::Bookmark before = epochs.start();
  std::vector<int64_t> positions;
  /// Whether this epoch has given nothing from its very start.
  bool may_be_empty = false;
  std::vector<std::string> errors;
};

Reader::Reader(const Dataset& dataset, ReadOptions options)
    : impl_(std::make_unique<Impl>(dataset, std::move(options))) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

std::optional<uint64_t> Reader::count(const Dataset& dataset, ReadOptions options) {
  return dataset::Epochs(shared_source_of(dataset), std::move(options)).count();
}

std::optional<Batch> Reader::next() {
  constexpr size_t kErrorsKept = 100;
  Impl& self = *impl_;
  const ReadOptions& options = self.epochs.options();
  while (self.current) {
    dataset::PlacedBatch batch = self.current->next();
    for (const std::string& error : batch.skipped) {
      if (self.errors.size() < kErrorsKept) self.errors.push_back(dataset::to_utf8(error));
    }
    self.before = self.after(0);
    self.positions.clear();
    if (batch.rows > 0 && (!options.drop_last || batch.rows >= options.batch_size)) {
      self.positions = std::move(batch.positions);
      self.may_be_empty = false;
      return static_cast<Batch&&>(batch);
    }
    if (options.skip_bad_rows) {
      self.before = Impl::passed(self.before, self.epochs.rows_in_each(), batch.rows);
    }
    if (self.may_be_empty) break;  // and every further epoch would be
    self.begin_epoch({self.before.epoch + 1, 0, self.before.skipped});
  }
  close();
  return std::nullopt;
}

void Reader::close() { impl_->current.reset(); }

std::string Reader::state(int64_t unused) const {
  return impl_->epochs.state_at(impl_->after(unused));
}

int64_t Reader::skipped(int64_t unused) const { return impl_->after(unused).skipped; }

const std::vector<std::string>& Reader::errors() const { return impl_->errors; }

}  // namespace smalti
