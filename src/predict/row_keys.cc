#include "predict/row_keys.h"

#include <arrow/array/array_binary.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/metadata.h>

#include "base/fail.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/checksum.h"

namespace smalti::job {
namespace {

/// A JSON list of each piece's offset, number of rows and checksum.
constexpr const char* kKeysKey = "smalti.row_keys.v1";
constexpr size_t kKeysInAPiece = 1 << 16;

std::string_view bytes_of(std::span<const RowKey> keys) {
  return {reinterpret_cast<const char*>(keys.data()), keys.size_bytes()};
}

}  // namespace

std::shared_ptr<arrow::Schema> with_keys(const arrow::Schema& results) {
  return dataset::value_of(
      results.AddField(0, arrow::field("", arrow::fixed_size_binary(sizeof(RowKey)), false)));
}

std::shared_ptr<arrow::Array> column_of(std::span<const RowKey> keys) {
  return std::make_shared<arrow::FixedSizeBinaryArray>(
      arrow::fixed_size_binary(sizeof(RowKey)), std::ssize(keys),
      arrow::Buffer::FromString(std::string(bytes_of(keys))));
}

std::span<const RowKey> keys_in(const arrow::RecordBatch& results) {
  return {results.column_data(0)->GetValues<RowKey>(1), static_cast<size_t>(results.num_rows())};
}

void KeyWriter::write(std::span<const RowKey> keys) {
  unwritten_.insert(unwritten_.end(), keys.begin(), keys.end());
  if (unwritten_.size() >= kKeysInAPiece) flush();
}

void KeyWriter::flush() {
  const std::string_view bytes = bytes_of(unwritten_);
  pieces_.push_back({table_.attach(bytes), unwritten_.size(), dataset::checksum_of(bytes)});
  unwritten_.clear();
}

void KeyWriter::finish() {
  flush();
  table_.note(kKeysKey, pieces_.dump());
}

std::optional<std::vector<RowKey>> read_keys(const dataset::DataFile& file) {
  const dataset::ParquetFile table(file);
  const auto& notes = table.metadata()->key_value_metadata();
  if (!notes || !notes->Contains(kKeysKey)) return std::nullopt;
  std::vector<RowKey> keys;
  for (const dataset::Json& piece : dataset::parse_json(dataset::value_of(notes->Get(kKeysKey)))) {
    const size_t first = keys.size(), rows = piece.at(1);
    require(rows <= file.stamp.bytes / sizeof(RowKey) - first, "its record of the rows is damaged");
    keys.resize(first + rows);
    const std::span own = std::span(keys).subspan(first);
    dataset::value_of(table.input()->ReadAt(piece.at(0), std::ssize(bytes_of(own)), own.data()));
    require(dataset::checksum_of(bytes_of(own)) == piece.at(2).get<uint64_t>(),
            "its record of the rows is damaged");
  }
  require(std::ssize(keys) == table.metadata()->num_rows(), "its record of the rows is damaged");
  return keys;
}

}  // namespace smalti::job
