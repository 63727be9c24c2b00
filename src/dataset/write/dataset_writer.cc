#include "dataset/write/dataset_writer.h"

#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>
#include <parquet/metadata.h>

#include <set>

#include "base/fail.h"
#include "dataset/blobs/blob_encoder.h"
#include "dataset/json.h"
#include "dataset/opening/survey.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/petastorm/petastorm.h"
#include "dataset/storage/file_stream.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kPageBytes = int64_t{8} << 20;
constexpr int64_t kFileBytes = int64_t{1} << 30;

bool is_plain(const Field& field) { return field.kind() == Field::Kind::kPlain; }

std::shared_ptr<arrow::Schema> schema_for(const std::vector<Field>& fields,
                                          const arrow::Schema& plain, int64_t levels_below_source) {
  require(!fields.empty(), "a dataset needs at least one field");
  arrow::FieldVector columns;
  std::set<std::string_view> names;
  for (int next = 0; const Field& field : fields) {
    try {
      require(names.insert(field.name).second, "it is named twice");
      check_writable(field);
    } catch (const Error&) {
      rethrow_at(fmt::format("field \"{}\"", field.name));
    }
    columns.push_back(arrow::field(field.name,
                                   is_plain(field) ? plain.field(next++)->type() : arrow::binary(),
                                   field.nullable));
  }
  const auto pairs = arrow::key_value_metadata({kFieldsKey}, {to_json(fields)});
  if (levels_below_source > 0) pairs->Append(kPackedFromKey, std::to_string(levels_below_source));
  return arrow::schema(std::move(columns), pairs);
}

std::shared_ptr<parquet::WriterProperties> properties_for(const std::vector<Field>& blobs) {
  parquet::WriterProperties::Builder properties;
  properties.memory_pool(arrow::system_memory_pool())->compression(arrow::Compression::SNAPPY);
  properties.data_pagesize(kPageBytes)->enable_write_page_index();
  properties.set_size_statistics_level(parquet::SizeStatisticsLevel::None);
  for (const Field& field : blobs) {
    properties.disable_dictionary(field.name)->disable_statistics(field.name);
    properties.compression(field.name, arrow::Compression::UNCOMPRESSED);
    properties.write_batch_size(1);  // a page can end only between batches
  }
  return properties.build();
}

/// Whether the _common_metadata beside it says that Smalti wrote this file.
bool is_own_part(const std::filesystem::path& entry) {
  try {
    const auto found = DataFile{}.find(entry.parent_path() / kCommonMetadata);
    const auto pairs = found ? ParquetFile(*found).metadata()->key_value_metadata() : nullptr;
    if (!pairs || !pairs->Contains(kFieldsKey) || !is_regular_file(entry)) return false;
    return entry.filename() == kCommonMetadata ||
           parse_json(pairs->Get(kRowGroupsKey).ValueOr("{}")).contains(entry.filename().native());
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

OutputPath dataset_output(const std::filesystem::path& path, bool overwrite) {
  const std::string local = without_file_scheme(path);
  if (is_uri(local)) {
    fail<UnsupportedError>(
        "a dataset is written to a local folder, where it can appear atomically; "
        "write it here and then copy it");
  }
  return {local, {.overwrite = overwrite, .wrote = is_own_part}};
}

/// One Parquet file. Its current row group is gathered in memory.
class DatasetWriter::Part {
 public:
  Part(const DatasetWriter& dataset, std::string file_name)
      : name(std::move(file_name)),
        file_(dataset.folder_.path() / name, File::Mode::kAppend),
        stream_(std::make_shared<FileStream>(file_)) {
    auto opened = parquet::arrow::FileWriter::Open(
        *dataset.schema_, arrow::system_memory_pool(), stream_,
        properties_for(dataset.blob_fields_),
        parquet::ArrowWriterProperties::Builder().store_schema()->build());
    stream_->check_written(opened.status());
    writer_ = value_of(std::move(opened));
  }

  void start_row_group() {
    stream_->check_written(writer_->NewBufferedRowGroup());
    group_bytes = 0;
  }

  void write(const arrow::RecordBatch& rows, int64_t size) {
    stream_->check_written(writer_->WriteRecordBatch(rows));
    group_bytes += size;
    bytes += size;
  }

  void add_metadata(const char* key, const std::string& value) {
    check(writer_->AddKeyValueMetadata(arrow::key_value_metadata({key}, {value})));
  }

  /// Returns the number of row groups.
  int close() {
    stream_->check_written(writer_->Close());
    file_.sync();
    return writer_->metadata()->num_row_groups();
  }

  const std::string name;
  int64_t bytes = 0;
  int64_t group_bytes = 0;

 private:
  File file_;
  std::shared_ptr<FileStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

DatasetWriter::DatasetWriter(const std::filesystem::path& path, std::vector<Field> fields,
                             const arrow::Schema& plain, const WriteOptions& options)
    : fields_(std::move(fields)),
      blob_fields_(fields_),
      options_{options.overwrite, options.row_group_bytes,
               threads::resolve_threads(options.threads)},
      schema_(schema_for(fields_, plain, options.levels_below_source)),
      folder_(dataset_output(path, options.overwrite)) {
  require(options.row_group_bytes > 0 && options.row_group_bytes <= kFileBytes,
          "a row group must have 1 to {} bytes, but {} were asked for", kFileBytes,
          options.row_group_bytes);
  std::erase_if(blob_fields_, is_plain);
  part_ = std::make_unique<Part>(*this, "part-00000.parquet");
}

DatasetWriter::~DatasetWriter() = default;

void DatasetWriter::write(const arrow::RecordBatch& plain, std::span<const Blob> blobs) {
  const int64_t columns = std::ssize(blob_fields_);
  require(std::ssize(blobs) == plain.num_rows() * columns, "expected {} cells, but got {}",
          plain.num_rows() * columns, blobs.size());
  std::vector<Tensor> encoded(blobs.size());
  std::vector<std::exception_ptr> failures(blobs.size());
  threads::parallel_for(std::ssize(blobs), options_.threads, [&](int64_t index, int /*slot*/) {
    const Field& field = blob_fields_[index % columns];
    const Blob& blob = blobs[index];
    try {
      if (blob.array) field.check_value(name_of(blob.array->dtype), blob.array->shape);
      encoded[index] = encode_blob(field, blob);
    } catch (const Error&) {
      failures[index] = std::current_exception();
    }
  });
  for (int64_t index = 0; index < std::ssize(blobs); ++index) {
    try {
      if (failures[index]) std::rethrow_exception(failures[index]);
    } catch (const Error&) {
      rethrow_at(fmt::format("row {}, field \"{}\"", rows_ + index / columns,
                             blob_fields_[index % columns].name));
    }
  }
  write_encoded(plain, encoded);
}

void DatasetWriter::write_encoded(const arrow::RecordBatch& plain, std::span<const Tensor> blobs) {
  const int64_t rows = plain.num_rows();
  const int64_t columns = std::ssize(blob_fields_);
  const int64_t plain_row_bytes =
      arrow::util::ReferencedBufferSize(plain).ValueOr(0) / std::max<int64_t>(rows, 1) + 1;
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    if (part_->group_bytes >= options_.row_group_bytes && part_->bytes >= kFileBytes) {
      finish_part();
      part_ = std::make_unique<Part>(*this, fmt::format("part-{:05}.parquet", row_groups_.size()));
    } else if (part_->group_bytes >= options_.row_group_bytes) {
      part_->start_row_group();
    }
    const int64_t room = std::min(options_.row_group_bytes - part_->group_bytes, kPageBytes);
    int64_t bytes = 0;
    for (; end < rows && bytes < room; ++end) {
      bytes += plain_row_bytes;
      for (const Tensor& blob : blobs.subspan(end * columns, columns)) bytes += blob.size();
    }

    arrow::ArrayVector arrays;
    for (int next_plain = 0, column = 0; const Field& field : fields_) {
      if (is_plain(field)) {
        arrays.push_back(plain.column(next_plain++)->Slice(first, end - first));
        continue;
      }
      arrow::BinaryBuilder values(arrow::system_memory_pool());
      for (int64_t row = first; row < end; ++row) {
        const Tensor& blob = blobs[row * columns + column];
        const auto* data = static_cast<const uint8_t*>(blob.data());
        check(data != nullptr ? values.Append(data, static_cast<int32_t>(blob.size()))
                              : values.AppendNull());
      }
      arrays.push_back(value_of(values.Finish()));
      ++column;
    }
    part_->write(*arrow::RecordBatch::Make(schema_, end - first, std::move(arrays)), bytes);
  }
  rows_ += rows;
}

void DatasetWriter::finish_part() { row_groups_[part_->name] = part_->close(); }

void DatasetWriter::commit() {
  finish_part();
  Part common(*this, kCommonMetadata);
  common.add_metadata(kUnischemaKey, pickle_unischema(fields_));
  common.add_metadata(kRowGroupsKey, Json(row_groups_).dump());
  common.close();
  folder_.commit();
}

}  // namespace smalti::dataset
