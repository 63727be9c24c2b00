#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include "dataset/storage/file_stream.h"
#include "dataset/write/table_writer.h"

namespace smalti::dataset {
namespace {

/// A row group is gathered in memory, so this bounds what the writer holds.
constexpr int64_t kRowGroupBytes = int64_t{8} << 20;

class ParquetWriter final : public TableWriter {
 public:
  ParquetWriter(File& file, const arrow::Schema& schema)
      : stream_(std::make_shared<FileStream>(file)) {
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(pool)->compression(arrow::Compression::SNAPPY);
    properties.set_size_statistics_level(parquet::SizeStatisticsLevel::None);
    for (const auto& field : schema.fields()) {
      const arrow::DataType& type = *field->type();
      if (!arrow::is_list(type.id()) || !arrow::is_floating(type.field(0)->type()->id())) {
        continue;
      }
      // Scores and embeddings neither repeat nor compress, and nobody filters by them.
      const std::string leaf = field->name() + ".list.element";
      properties.disable_dictionary(leaf)->disable_statistics(leaf);
      properties.compression(leaf, arrow::Compression::UNCOMPRESSED);
    }
    auto opened = parquet::arrow::FileWriter::Open(
        schema, pool, stream_, properties.build(),
        parquet::ArrowWriterProperties::Builder().store_schema()->build());
    stream_->check_written(opened.status());
    writer_ = value_of(std::move(opened));
  }

  void write(const arrow::RecordBatch& batch) override {
    if (gathered_ >= kRowGroupBytes) {
      stream_->check_written(writer_->NewBufferedRowGroup());
      gathered_ = 0;
    }
    stream_->check_written(writer_->WriteRecordBatch(batch));
    gathered_ +=
        arrow::util::ReferencedBufferSize(batch).ValueOr(arrow::util::TotalBufferSize(batch));
  }

  /// The open row group is still in memory, so these come before it.
  int64_t attach(std::string_view bytes) override {
    const int64_t offset = value_of(stream_->Tell());
    stream_->check_written(stream_->Write(bytes.data(), std::ssize(bytes)));
    return offset;
  }

  void note(const std::string& key, const std::string& value) override {
    check(writer_->AddKeyValueMetadata(arrow::key_value_metadata({key}, {value})));
  }

  void finish() override { stream_->check_written(writer_->Close()); }

 private:
  std::shared_ptr<FileStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  int64_t gathered_ = 0;
};

}  // namespace

std::unique_ptr<TableWriter> parquet_writer(File& file, const arrow::Schema& schema) {
  return std::make_unique<ParquetWriter>(file, schema);
}

}  // namespace smalti::dataset
