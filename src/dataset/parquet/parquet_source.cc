// Opening a dataset of Parquet files: their footers, partitions and declared fields.
#include <arrow/array/array_base.h>
#include <arrow/compute/cast.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/parquet/agreement.h"
#include "dataset/parquet/parquet_cursors.h"
#include "dataset/parquet/partitions.h"
#include "dataset/petastorm/petastorm.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

std::string value_in(const ParquetFile& file, const char* key) {
  const auto& pairs = file.metadata()->key_value_metadata();
  return pairs ? pairs->Get(key).ValueOr("") : "";
}

/// The type that Petastorm gives a scalar, which may be stored as another.
std::shared_ptr<arrow::DataType> declared_type(const Field& field, const arrow::DataType& stored,
                                               bool is_partition) {
  if (!field.codec.empty() || field.shape != Shape{}) return nullptr;
  if (const auto element = field.element()) {
    return is_partition || element_of(stored) ? arrow_type_of(*element) : nullptr;
  }
  if (field.dtype == "str" && is_partition) return arrow::utf8();
  return field.dtype == "bytes" && (is_partition || is_text(stored)) ? arrow::binary() : nullptr;
}

class ParquetSource final : public Source {
 public:
  explicit ParquetSource(const std::shared_ptr<Contents>& contents)
      : Source(contents), layout_{contents} {
    if (contents->is_remote()) {
      for_each_file(
          [&](size_t index, const ParquetFile& file) {
            contents->files[index].footer = file.metadata();
          },
          kRemoteRequests);
    }
    // Files with no rows count only if all are so: their writers often did not know the types.
    Agreement agreement(contents->stated);
    const auto add_schema = [&](size_t index, const ParquetFile& file) {
      const std::string fields = value_in(file, kFieldsKey);
      const std::vector<Field>& of_folder = petastorm_fields(files()[index], *contents);
      agreement.add(files()[index].path, *file.schema(),
                    fields.empty() ? of_folder : fields_from_json(fields));
    };
    for_each_file([&](size_t index, const ParquetFile& file) {
      if (add_rows(index, file, *contents) > 0) add_schema(index, file);
    });
    if (contents->rows == 0) for_each_file(add_schema);
    contents->schema = agreement.schema();
    contents->declared = agreement.declared();
    complete_schema(*contents);
  }

  const DataFile* file_of_block(int64_t block) const override {
    return &files()[layout_.groups[block].file];
  }

  std::string place_of(int64_t row) const override { return layout_.place_of(row); }

  const DataFile* file_without(const ColumnPath& column) const override {
    if (layout_.partitions.contains(column)) return nullptr;
    for (const auto& [file, schema] : schemas_) {
      if (!field_at(*schema, column)) return file;
    }
    return nullptr;
  }

  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    const auto field = field_at(schema(), column);
    if ((holds_bytes(*field->type()) || is_text(*field->type())) &&
        !layout_.partitions.contains(column)) {
      return parquet_blobs(layout_, column, pool);
    }
    return array_blobs(*this, column, pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return parquet_columns(layout_, std::move(columns));
  }

  std::vector<Bounds> bounds(const ColumnPath& column) const override {
    std::vector<Bounds> all(layout_.groups.size());
    if (const auto found = layout_.partitions.find(column); found != layout_.partitions.end()) {
      for (size_t block = 0; block < all.size(); ++block) {
        const auto file = static_cast<int64_t>(layout_.groups[block].file);
        if (found->second->IsNull(file)) continue;
        all[block] = {Columns{0, {found->second}}.take({file, file}).arrays.front(), false};
      }
      return all;
    }
    const auto type = field_at(schema(), column)->type();
    size_t block = 0;
    const auto add_bounds = [&](size_t /*index*/, const ParquetFile& file) {
      const std::vector<int> leaves = file.leaves_of(column);
      for (int group = 0; group < file.row_groups(); ++group, ++block) {
        if (leaves.size() == 1) all.at(block) = file.bounds_of(group, leaves.front(), type);
      }
    };
    for_each_file(add_bounds);
    return all;
  }

 private:
  void for_each_file(FunctionRef<void(size_t, const ParquetFile&)> visit, int threads = 1) const {
    for_each_blocking(std::ssize(files()), threads, [&](int64_t index) {
      Interruption::check();
      try {
        visit(index, ParquetFile(files()[index]));
      } catch (...) {
        rethrow_as_error(files()[index].path.native());
      }
    });
  }

  /// Returns how many the file has.
  int64_t add_rows(size_t index, const ParquetFile& file, Contents& contents) {
    const std::shared_ptr<arrow::Schema> schema = file.schema();
    const int64_t first_row = contents.rows;
    for (int group = 0; group < file.row_groups(); ++group) {
      const int64_t begin = contents.rows;
      require(!__builtin_add_overflow(begin, file.rows_in(group), &contents.rows),
              "it claims too many rows");
      layout_.groups.push_back({index, group, begin - first_row});
      contents.blocks.push_back({begin, contents.rows});
      measure(*file.metadata()->RowGroup(group), contents);
    }
    if (contents.rows > first_row &&
        (schemas_.empty() || !schemas_.back().second->Equals(*schema))) {
      schemas_.emplace_back(&files()[index], schema);
    }
    return contents.rows - first_row;
  }

  static void measure(const parquet::RowGroupMetaData& group, Contents& contents) {
    // Dictionaries and runs make columns look smaller than they are in memory.
    constexpr double kLeastValueBytes = 4;
    for (int leaf = 0; leaf < group.num_columns(); ++leaf) {
      const auto chunk = group.ColumnChunk(leaf);
      const int64_t bytes = chunk->total_uncompressed_size();
      contents.bytes += std::max({static_cast<double>(bytes), 0.0,
                                  kLeastValueBytes * static_cast<double>(chunk->num_values())});
      if (chunk->compression() != arrow::Compression::UNCOMPRESSED) {
        contents.page_bytes = std::max(contents.page_bytes, bytes);
        if (chunk->compression() != arrow::Compression::SNAPPY)
          contents.packed_bytes += static_cast<double>(bytes);
      } else if (chunk->type() == parquet::Type::BYTE_ARRAY) {
        contents.seekable_bytes += static_cast<double>(bytes);
      }
    }
  }

  /// From the _common_metadata of a file's folder. The first that is found gives the pickles.
  const std::vector<Field>& petastorm_fields(const DataFile& part, Contents& contents) {
    const std::filesystem::path path = folder_above_partitions(part) / kCommonMetadata;
    const auto [known, is_new] = folder_fields_.try_emplace(path);
    const auto found = is_new ? part.find(path) : std::nullopt;
    if (!found) return known->second;
    try {
      const ParquetFile file(*found);
      const std::string unischema = value_in(file, kUnischemaKey);
      if (contents.unischema.empty()) contents.unischema = unischema;
      if (folder_fields_.size() == 1) contents.row_group_indexes = value_in(file, kIndexesKey);
      if (!unischema.empty()) known->second = fields_of_unischema(unischema);
    } catch (...) {
      rethrow_as_error(found->path.native());
    }
    return known->second;
  }

  void complete_schema(Contents& contents) {
    arrow::FieldVector fields = contents.schema->fields();
    for (const Partition& partition : partitions_of(files())) {
      if (contents.schema->GetFieldByName(partition.field->name())) continue;
      fields.push_back(partition.field);
      layout_.partitions[{partition.field->name()}] = partition.values;
    }
    for (auto& field : fields) {
      const auto partition = layout_.partitions.find({field->name()});
      const bool is_partition = partition != layout_.partitions.end();
      const auto declared = std::ranges::find(contents.declared, field->name(), &Field::name);
      if (declared != contents.declared.end()) {
        const auto type = declared_type(*declared, *field->type(), is_partition);
        if (type) field = field->WithType(type);
      }
      if (!is_partition) continue;
      try {
        partition->second = value_of(arrow::compute::Cast(*partition->second, field->type()));
      } catch (...) {
        rethrow_as_error(fmt::format("the folders of partition \"{}\"", field->name()));
      }
    }
    contents.schema = arrow::schema(std::move(fields), contents.schema->metadata());
  }

  ParquetLayout layout_;
  std::map<std::filesystem::path, std::vector<Field>> folder_fields_;
  /// The files whose own schema differs from that of the one before.
  std::vector<std::pair<const DataFile*, std::shared_ptr<arrow::Schema>>> schemas_;
};

}  // namespace

std::shared_ptr<Source> open_parquet(const std::shared_ptr<Contents>& contents) {
  contents->format = "parquet";
  return std::make_shared<ParquetSource>(contents);
}

}  // namespace smalti::dataset
