#include "dataset/parquet_file.h"

#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/arrow_errors.h"

namespace smalti::dataset {
namespace {

using parquet::arrow::SchemaField;

constexpr double kBatchBytes = 4 << 20;
constexpr double kMaxBatchRows = 4096;

void add_leaves(const SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const SchemaField& child : field.children) add_leaves(child, leaves);
}

}  // namespace

ParquetFile::ParquetFile(const DataFile& file) : size_(file.stamp.bytes) {
  if (stamp_of(file.path) != file.stamp) {
    fail<FileError>("it changed after the dataset was opened; open the dataset again");
  }
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  input_ = value_of(arrow::io::ReadableFile::Open(file.path, pool));
  parquet::ReaderProperties pages(pool);
  pages.enable_buffered_stream();
  parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
  arrays.set_pre_buffer(false);
  arrays.set_arrow_extensions_enabled(true);
  reader_ = value_of(parquet::arrow::FileReader::Make(
      pool, parquet::ParquetFileReader::Open(input_, pages), arrays));
}

ParquetFile::~ParquetFile() = default;

const parquet::FileMetaData& ParquetFile::metadata() const {
  return *reader_->parquet_reader()->metadata();
}

std::shared_ptr<arrow::Schema> ParquetFile::schema() const {
  std::shared_ptr<arrow::Schema> schema;
  check(reader_->GetSchema(&schema));
  return schema;
}

int ParquetFile::row_groups() const { return reader_->num_row_groups(); }

int64_t ParquetFile::rows_in(int row_group) const {
  const int64_t rows = metadata().RowGroup(row_group)->num_rows();
  require(rows >= 0, "row group {} claims {} rows", row_group, rows);
  return rows;
}

std::vector<int> ParquetFile::leaves_of(const ColumnPath& column) const {
  const std::vector<SchemaField>* fields = &reader_->manifest().schema_fields;
  const SchemaField* found = nullptr;
  for (const std::string& name : column) {
    const auto named = std::find_if(fields->begin(), fields->end(), [&](const SchemaField& field) {
      return field.field->name() == name;
    });
    if (named == fields->end()) return {};
    found = &*named;
    fields = &found->children;
  }
  std::vector<int> leaves;
  if (found != nullptr) add_leaves(*found, leaves);
  return leaves;
}

std::unique_ptr<arrow::RecordBatchReader> ParquetFile::read(int row_group,
                                                            const std::vector<int>& leaves) {
  const auto group = metadata().RowGroup(row_group);
  double bytes = 0;
  for (const int leaf : leaves) {
    bytes += static_cast<double>(group->ColumnChunk(leaf)->total_uncompressed_size());
  }
  const double rows = kBatchBytes * static_cast<double>(group->num_rows()) / std::max(bytes, 1.0);
  reader_->set_batch_size(static_cast<int64_t>(std::clamp(rows, 1.0, kMaxBatchRows)));
  return value_of(reader_->GetRecordBatchReader({row_group}, leaves));
}

}  // namespace smalti::dataset
