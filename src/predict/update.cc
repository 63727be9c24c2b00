#include "predict/update.h"

#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/clock.h"
#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::job {
namespace {

using dataset::Blob;

/// Earlier rows by their keys. A checksum stands for as many rows as had it.
class KeyIndex {
 public:
  explicit KeyIndex(std::span<const RowKey> keys) {
    for (int64_t row = 0; row < std::ssize(keys); ++row) {
      if (keys[row].checksum != 0) rows_.emplace_back(keys[row].checksum, row);
      if (keys[row].stamp != 0) checksums_.emplace_back(keys[row].stamp, keys[row].checksum);
    }
    std::ranges::sort(rows_);
    std::ranges::sort(checksums_);
    taken_.resize(rows_.size());
  }

  /// That of the bytes which had this stamp, or 0.
  uint64_t checksum_for(uint64_t stamp) const {
    const auto found = std::ranges::lower_bound(checksums_, std::pair(stamp, uint64_t{0}));
    return found != checksums_.end() && found->first == stamp ? found->second : 0;
  }

  /// The first such row that has not been taken yet, or -1.
  int64_t take(uint64_t checksum) {
    const size_t first =
        std::ranges::lower_bound(rows_, std::pair(checksum, int64_t{0})) - rows_.begin();
    const size_t next = first < rows_.size() ? first + taken_[first] : first;
    if (next >= rows_.size() || rows_[next].first != checksum) return -1;
    ++taken_[first];
    return rows_[next].second;
  }

 private:
  std::vector<std::pair<uint64_t, int64_t>> rows_;
  /// At the first of each checksum's rows.
  std::vector<size_t> taken_;
  std::vector<std::pair<uint64_t, uint64_t>> checksums_;
};

class KeyFinder final : public dataset::RowProcessor {
 public:
  KeyFinder(const KeyIndex& known, size_t columns) : known_(known), columns_(columns) {}

  int64_t batch() const override { return 4; }
  int64_t working_bytes(std::span<const Blob> /*blobs*/) const override { return 0; }

  std::vector<Row> process(std::span<const Blob> blobs, Range positions,
                           StageClock& /*clock*/) const override {
    std::vector<Row> rows(positions.size());
    for (size_t index = 0; index < rows.size(); ++index) {
      RowKey& key = rows[index].key = RowKey::of(blobs.subspan(index * columns_, columns_));
      if (const uint64_t checksum = known_.checksum_for(key.stamp)) key.checksum = checksum;
    }
    return rows;
  }

 private:
  const KeyIndex& known_;
  size_t columns_;
};

std::vector<RowKey> current_keys(Job& job, const KeyIndex& known) {
  constexpr int64_t kRowsAtOnce = 1024;
  const double start = now();
  dataset::PipelineOptions options = job.pipeline_options();
  if (options.blobs.size() == 1)
    options.is_known = [&](uint64_t stamp) { return known.checksum_for(stamp) != 0; };
  const KeyFinder finder(known, options.blobs.size());
  StageClock unused;
  dataset::Pipeline pipeline(source_of(job.dataset()), finder, unused, options);
  std::vector<RowKey> keys;
  for (; std::ssize(keys) < options.order.size(); job.report_progress()) {
    for (const Row& row : pipeline.take(kRowsAtOnce)) keys.push_back(row.key);
  }
  job.clock().record(Stage::kRead, start, now(), options.workers);
  return keys;
}

/// Where its dataset lay.
std::vector<std::filesystem::path> locations_in(const std::string& record) {
  std::vector<std::filesystem::path> locations;
  if (record.empty()) return locations;
  const dataset::Json origin = dataset::parse_json(record);
  for (const std::string location : origin.at("locations"))
    locations.push_back(
        (std::filesystem::path(origin.at("folder")) / location / "").lexically_normal());
  return locations;
}

}  // namespace

EarlierOutput::EarlierOutput(PredictOutput output) : output_(std::move(output)) {
  require(dataset::table_format_of(output_.path) == dataset::TableFormat::kParquet,
          "the option update needs a .parquet output, since only that records which image each row "
          "is of");
  if (std::error_code ignored; !exists(output_.path, ignored)) return;
  const auto contents = std::make_shared<dataset::Contents>();
  contents->files = {{.path = output_.path, .name = output_.path, .stamp = stamp_of(output_.path)}};
  std::optional<std::vector<RowKey>> keys;
  const std::string fault = fault_in_data([&] {
    rows_ = dataset::open_parquet(contents);
    try {
      keys = read_keys(contents->files[0]);
    } catch (...) {
      dataset::rethrow_as_error(output_.path.native());
    }
  });
  if (keys) keys_ = std::move(*keys);
  if (!keys)
    refuse(fault.empty()
               ? "it does not record its images, as an older Smalti or another program wrote it"
               : fault);
}

void EarlierOutput::refuse(const std::string& reason) {
  require(output_.overwrite, "cannot update {}: {}; to start again, pass the option overwrite",
          output_.path.native(), reason);
  rows_.reset();
  keys_.clear();
}

std::string EarlierOutput::metadata(const std::string& key) const {
  return rows_ && rows_->schema().metadata() ? rows_->schema().metadata()->Get(key).ValueOr("")
                                             : "";
}

void EarlierOutput::check(const Job& job, const Identity& identity) {
  if (!rows_) return;
  Identity other;
  try {
    other = dataset::parse_json(metadata(kJobKey)).get<Identity>();
  } catch (...) {
    dataset::rethrow_as_error(output_.path.native());
  }
  constexpr const char* kVersion = "version of Smalti";
  const bool is_same_version =
      std::exchange(other[kVersion], identity.at(kVersion)) == identity.at(kVersion);
  if (const std::string change = change_in_results(identity, other); !change.empty())
    return refuse(fmt::format(
        "the {0} changed since it was written. Give the same {0} to update it", change));
  if (job.options().limit == job.dataset().size() && job.dataset().size() < rows_->rows())
    return refuse(fmt::format("the option limit would cut its {} rows short", rows_->rows()));
  // Another version's last bits may differ, and one file should not mix the two.
  if (!is_same_version) keys_.clear();
}

Update::Update(Job& job, EarlierOutput earlier, Journal& journal) : job_(job), journal_(journal) {
  std::vector<RowKey> keys = std::move(earlier.keys_);
  const int64_t in_output = std::ssize(keys);
  dropped_ = in_output - std::ranges::count(keys, uint64_t{0}, &RowKey::checksum);
  const int64_t good = dropped_;
  arrow::RecordBatchVector stopped;
  journal.replay([&](const std::shared_ptr<arrow::RecordBatch>& results) {
    std::ranges::copy(keys_in(*results), std::back_inserter(keys));
    stopped.push_back(dataset::value_of(results->RemoveColumn(0)));
    return true;
  });
  KeyIndex known(keys);
  keys_ = keys.empty() ? std::vector<RowKey>(job.dataset().size()) : current_keys(job, known);

  std::array<std::vector<int64_t>, 3> rows;
  for (const RowKey& key : keys_) {
    const int64_t found = known.take(key.checksum);
    const Origin origin = found < 0 ? kComputed : found < in_output ? kOutput : kJournal;
    rows[origin].push_back(found < 0           ? std::ssize(origins_)
                           : origin == kOutput ? found
                                               : found - in_output);
    origins_.push_back(origin);
  }
  dropped_ -= std::ssize(rows[kOutput]);
  const std::string dataset = job.schema()->metadata()->Get(kDatasetKey).ValueOr("");
  if (good > 0 && dropped_ == good &&
      locations_in(dataset) != locations_in(earlier.metadata(kDatasetKey)))
    earlier.refuse("it was made from another dataset, and none of its images is in this one");

  const auto contents = std::make_shared<dataset::Contents>();
  contents->schema = job.result_schema();
  reuse(kOutput, earlier.rows_, std::move(rows[kOutput]));
  reuse(kJournal, dataset::open_batches(contents, std::move(stopped)), std::move(rows[kJournal]));
  job.compute_only(std::move(rows[kComputed]));
}

void Update::reuse(Origin origin, std::shared_ptr<const dataset::Source> source,
                   std::vector<int64_t> rows) {
  if (rows.empty()) return;
  // Rows that are wanted out of order cost a pass over their groups for each chunk.
  const int64_t together = std::ranges::is_sorted(rows) ? 1 : std::ssize(rows);
  dataset::GatherOptions options = {.order = dataset::Order(std::move(rows), together),
                                    .chunk_bytes = job_.pipeline_options().memory_budget / 4};
  for (const auto& field : job_.result_schema()->fields()) {
    require(source->schema().GetFieldByName(field->name()) != nullptr,
            "the output has no column \"{}\"", field->name());
    options.plain.push_back({field->name()});
  }
  reused_[origin].source = std::move(source);
  reused_[origin].gather.emplace(*reused_[origin].source, std::move(options));
}

std::shared_ptr<arrow::RecordBatch> Update::next(int64_t max_rows) {
  const int64_t total = std::ssize(origins_);
  const Origin origin = next_ < total ? origins_[next_] : kComputed;
  int64_t count = 1;
  while (count < max_rows && next_ + count < total && origins_[next_ + count] == origin) ++count;
  std::shared_ptr<arrow::RecordBatch> results;
  if (origin == kComputed) {
    results = job_.compute(count);
    if (results) journal_.append(*results);
  } else {
    Reuse& from = reused_[origin];
    if (from.ready.rows == 0) from.ready = from.gather.value().next().plain;
    count = std::min(count, from.ready.rows);
    arrow::ArrayVector columns = from.ready.slice(0, count).arrays;
    from.ready = from.ready.slice(count, from.ready.rows - count);
    columns.insert(columns.begin(), column_of(std::span(keys_).subspan(next_, count)));
    results = arrow::RecordBatch::Make(job_.keyed_schema(), count, std::move(columns));
    job_.restore(results);
  }
  if (results) next_ += results->num_rows();
  return results;
}

}  // namespace smalti::job
