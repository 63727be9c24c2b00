#include "dataset/parquet/parquet_file.h"

#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/page_index.h>
#include <parquet/statistics.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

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

ParquetFile::ParquetFile(const DataFile& file) : listed_(file), input_(file.open()) {
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  parquet::ReaderProperties pages(pool);
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  if (is_remote()) pages.set_buffer_size(static_cast<int64_t>(kBatchBytes));
  parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
  arrays.set_pre_buffer(false);
  arrays.set_arrow_extensions_enabled(true);
  try {
    reader_ = value_of(parquet::arrow::FileReader::Make(
        pool, parquet::ParquetFileReader::Open(input_, pages, file.footer), arrays));
  } catch (const parquet::ParquetInvalidOrCorruptedFileException& error) {
    const std::string start = file.start(24);
    require(start.starts_with("PAR"),
            "expected a Parquet file, but it has {} bytes that begin \"{}\"", size(), shown(start));
    require(std::string_view(error.what()).find("magic bytes") == std::string_view::npos,
            "the Parquet file has no footer; it is cut off, or still being written");
    throw;
  }
  footer_ = reader_->parquet_reader()->metadata();
}

ParquetFile::~ParquetFile() = default;

std::shared_ptr<arrow::Schema> ParquetFile::schema() const {
  std::shared_ptr<arrow::Schema> schema;
  check(reader_->GetSchema(&schema));
  return schema;
}

std::shared_ptr<arrow::Table> ParquetFile::read_all() {
  const auto table = value_of(reader_->ReadTable());
  check(table->ValidateFull());
  return table;
}

int ParquetFile::row_groups() const { return reader_->num_row_groups(); }

int64_t ParquetFile::rows_in(int row_group) const {
  const int64_t rows = footer_->RowGroup(row_group)->num_rows();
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

std::vector<PagePlace> ParquetFile::pages_of(int row_group, int leaf) const {
  const auto file = reader_->parquet_reader()->GetPageIndexReader();
  const auto group = file ? file->RowGroup(row_group) : nullptr;
  std::vector<PagePlace> places;
  if (const auto index = group ? group->GetOffsetIndex(leaf) : nullptr) {
    for (const parquet::PageLocation& page : index->page_locations()) {
      places.push_back({page.offset, page.first_row_index});
    }
  }
  return places;
}

Bounds ParquetFile::bounds_of(int row_group, int leaf,
                              const std::shared_ptr<arrow::DataType>& type) const {
  const auto statistics = footer_->RowGroup(row_group)->ColumnChunk(leaf)->statistics();
  std::shared_ptr<arrow::Scalar> least;
  std::shared_ptr<arrow::Scalar> greatest;
  if (!statistics || !statistics->HasMinMax() ||
      !parquet::arrow::StatisticsAsScalars(*statistics, &least, &greatest).ok()) {
    return {};
  }
  const auto both =
      value_of(arrow::Concatenate({value_of(arrow::MakeArrayFromScalar(*least, 1)),
                                   value_of(arrow::MakeArrayFromScalar(*greatest, 1))}));
  return {arrow::compute::Cast(*both, type).ValueOr(nullptr),
          !statistics->HasNullCount() || statistics->null_count() > 0};
}

std::unique_ptr<arrow::RecordBatchReader> ParquetFile::read(int row_group,
                                                            const std::vector<int>& leaves) {
  const auto group = footer_->RowGroup(row_group);
  double bytes = 0;
  for (const int leaf : leaves) {
    bytes += static_cast<double>(group->ColumnChunk(leaf)->total_uncompressed_size());
  }
  if (is_remote() && bytes < kBatchBytes) {
    // Small columns would otherwise wait for a request each, one after another.
    reader_->parquet_reader()->PreBuffer({row_group}, leaves,
                                         arrow::io::IOContext(arrow::system_memory_pool()),
                                         arrow::io::CacheOptions::Defaults());
  }
  const double rows = kBatchBytes * static_cast<double>(group->num_rows()) / std::max(bytes, 1.0);
  reader_->set_batch_size(static_cast<int64_t>(std::clamp(rows, 1.0, kMaxBatchRows)));
  return value_of(reader_->GetRecordBatchReader({row_group}, leaves));
}

}  // namespace smalti::dataset
