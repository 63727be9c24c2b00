#include "dataset/read/epoch_reader.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "dataset/exchange.h"
#include "dataset/schema/columns.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

/// One part in so many of the budget is for blocks that wait to be reused.
constexpr int64_t kSpareShare = 6;

bool is_plain_output(const Output& output) {
  return !output.recipe && output.field.kind() == Field::Kind::kPlain;
}

std::vector<Output> those(const std::vector<Output>& outputs, bool plain) {
  std::vector<Output> chosen = outputs;
  std::erase_if(chosen, [&](const Output& output) { return is_plain_output(output) != plain; });
  return chosen;
}

std::vector<ColumnPath> paths_of(const std::vector<Output>& outputs, const Source& source) {
  std::vector<ColumnPath> paths;
  paths.reserve(outputs.size());
  for (const Output& output : outputs) {
    paths.push_back(find_column(source.schema(), output.field.name));
  }
  return paths;
}

std::shared_ptr<arrow::Schema> schema_of(const std::vector<Output>& outputs, const Source& source) {
  arrow::FieldVector fields;
  for (const ColumnPath& path : paths_of(outputs, source)) {
    fields.push_back(unique_field_at(source.schema(), path)->RemoveMetadata());
  }
  return arrow::schema(std::move(fields));
}

EpochOptions checked(EpochOptions options) {
  require(options.position >= 0 && options.position <= options.order.size(),
          "cannot start at row {} of {}", options.position, options.order.size());
  options.threads = threads::resolve_threads(options.threads);
  return options;
}

}  // namespace

int64_t default_shuffle_window(const Source& source) {
  constexpr double kWindowBytes = 96 << 20;
  constexpr double kRowOverhead = 256;
  const Contents& contents = source.contents();
  if (contents.blocks.empty()) return std::max<int64_t>(source.rows(), 1);
  return static_cast<int64_t>(kWindowBytes / (contents.row_bytes() + kRowOverhead)) + 1;
}

bool is_seekable(const Source& source) {
  const Contents& contents = source.contents();
  return contents.blocks.empty() ||
         (!contents.is_remote() && 2 * contents.seekable_bytes >= contents.bytes);
}

EpochReader::EpochReader(std::shared_ptr<const Source> source, EpochOptions options)
    : source_(std::move(source)),
      options_(checked(std::move(options))),
      plain_schema_(schema_of(those(options_.outputs, /*plain=*/true), *source_)),
      budget_(memory_budget_for(options_.memory_budget, options_.threads)),
      pool_(budget_ / kSpareShare),
      processor_(*source_, pool_,
                 {those(options_.outputs, /*plain=*/false), options_.order, options_.seed,
                  options_.epoch, options_.position, options_.batch_size}),
      pipeline_(*source_, processor_, clock_,
                {.blobs = paths_of(processor_.outputs(), *source_),
                 .plain = paths_of(those(options_.outputs, /*plain=*/true), *source_),
                 .order = options_.order,
                 .first_position = options_.position,
                 .workers = options_.threads,
                 .memory_budget = budget_ - budget_ / kSpareShare,
                 .least_rows_ahead = options_.batch_size}),
      position_(options_.position) {}

void EpochReader::collect() {
  constexpr int64_t kRowsAtOnce = 512;
  // The first row is not kept waiting for company.
  const int64_t wanted = options_.batch_size > 0
                             ? options_.batch_size - std::ssize(batch_.positions)
                             : std::min(position_ - options_.position + 1, kRowsAtOnce);
  std::vector<Row> rows = pipeline_.take(wanted);
  std::vector<int64_t> good;
  for (int64_t index = 0; index < std::ssize(rows) && failure_.empty(); ++index, ++position_) {
    Row& row = rows[index];
    if (!row.error.empty()) {
      (options_.skip_bad_rows ? batch_.skipped.emplace_back() : failure_) =
          fmt::format("{}, {}", source_->place_of(options_.order.row_at(position_)), row.error);
      continue;
    }
    good.push_back(index);
    batch_.positions.push_back(position_);
    for (size_t column = 0; column < row.values.size(); ++column) {
      batch_.decoded[column].rows.push_back(std::move(row.values[column]));
    }
  }
  if (rows.empty() || plain_schema_->num_fields() == 0) return;
  const Columns plain = pipeline_.take_plain(std::ssize(rows));
  plain_.push_back(good.size() == rows.size() ? plain : plain.take(good));
}

Tensor EpochReader::stack(const Output& output, const std::vector<Tensor>& rows) const {
  Shape shape = output.shape();
  shape.insert(shape.begin(), std::ssize(rows));
  const int64_t first = batch_.positions.front();
  // Unless a row was null or has been skipped, they were decoded into one batch already.
  if ((first - options_.position) % options_.batch_size == 0 &&
      batch_.positions.back() - first + 1 == std::ssize(rows) &&
      std::ranges::none_of(rows, is_null)) {
    return {output.dtype(), std::move(shape), rows.front().data(),
            std::make_shared<Tensor>(rows.front())};
  }
  Tensor all = pool_.tensor(output.dtype(), std::move(shape));
  const size_t bytes = all.size_bytes() / rows.size();
  for (auto* out = static_cast<std::byte*>(all.data()); const Tensor& row : rows) {
    is_null(row) ? std::memset(out, 0, bytes) : std::memcpy(out, row.data(), bytes);
    out += bytes;
  }
  return all;
}

PlacedBatch EpochReader::next() {
  require(!pipeline_.is_inherited(),
          "an iterator cannot be carried across fork; make it in the process that uses it");
  for (size_t column = batch_.decoded.size(); column < processor_.outputs().size(); ++column) {
    const auto& [field, recipe] = processor_.outputs()[column];
    batch_.decoded.push_back({field.name, !recipe && field.kind() == Field::Kind::kBytes});
  }
  const auto is_full = [&] {
    return std::ssize(batch_.positions) >= std::max<int64_t>(options_.batch_size, 1);
  };
  while (!is_full() && failure_.empty() && position_ < options_.order.size()) {
    if (options_.on_wait) options_.on_wait();
    collect();
  }
  if (position_ == options_.order.size()) source_->contents().named_files->check_present();
  if (!is_full() && !failure_.empty()) throw InvalidInputError(failure_);
  batch_.rows = std::ssize(batch_.positions);
  if (batch_.rows > 0) {
    for (size_t column = 0; options_.batch_size > 0 && column < batch_.decoded.size(); ++column) {
      const Output& output = processor_.outputs()[column];
      DecodedColumn& values = batch_.decoded[column];
      if (output.is_fixed()) values.stacked = stack(output, values.rows);
    }
    if (!plain_.empty()) {
      batch_.plain = export_batch(
          *arrow::RecordBatch::Make(plain_schema_, batch_.rows, Columns::join(plain_).arrays));
    }
  }
  plain_.clear();
  return std::exchange(batch_, {});
}

}  // namespace smalti::dataset
