// A dataset with one file for each row.
#include <arrow/array/builder_binary.h>
#include <arrow/table.h>

#include "base/fail.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/sources/members.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

class FileCursor final : public BlobCursor {
 public:
  /// With no `places`, each row has the file of its own number.
  FileCursor(std::span<const DataFile> files, std::span<const int64_t> places,
             arrow::MemoryPool* pool)
      : files_(files), places_(places), pool_(pool) {}

  Blob locate(int64_t row) override {
    const int64_t place = places_.empty() ? row : places_[row];
    return place < 0 ? Blob::null() : file_blob(files_[place], pool_);
  }

 private:
  std::span<const DataFile> files_;
  std::span<const int64_t> places_;
  arrow::MemoryPool* pool_;
};

class ImageFiles final : public Source {
 public:
  ImageFiles(std::shared_ptr<const Contents> contents, ImageNotes notes)
      : Source(std::move(contents)), sidecars_(std::move(notes.sidecars)) {
    const auto in_memory = std::make_shared<Contents>();
    in_memory->schema = notes.columns->schema();
    notes_ = open_batches(in_memory, {value_of(notes.columns->CombineChunksToBatch())});
  }

  std::string place_of(int64_t row) const override { return files()[row].path; }

  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    const std::string& name = column.front();
    if (name == "path" || name == "image")
      return std::make_unique<FileCursor>(files(), std::span<const int64_t>(), pool);
    if (!sidecars_.contains(name)) return notes_->read_blobs(column, pool);
    if (type_of_member(name)->id() == arrow::Type::INT64) return array_blobs(*this, column, pool);
    return std::make_unique<FileCursor>(contents().companions, sidecars_.at(name), pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    for (const ColumnPath& column : columns) {
      if (column.front() == "image") {
        fail<UnsupportedError>(
            R"(of image files, the column "image" cannot be kept, but "path" can)");
      }
    }
    return std::make_unique<Plain>(*this, std::move(columns));
  }

 private:
  struct Plain final : ColumnCursor {
    Plain(const ImageFiles& of, std::vector<ColumnPath> paths)
        : source(of), columns(std::move(paths)) {}

    Columns at(int64_t row, int64_t max_rows) override {
      Columns result{std::min(source.rows() - row, max_rows)};
      for (const ColumnPath& column : columns) {
        if (!source.sidecars_.contains(column.front())) continue;
        result.rows = runs.take(row, result.rows);
        break;
      }
      for (const ColumnPath& column : columns) {
        result.arrays.push_back(source.values_of(column, {row, row + result.rows}));
      }
      return result;
    }

    const ImageFiles& source;
    std::vector<ColumnPath> columns;
    GrowingRuns runs;
  };

  std::shared_ptr<arrow::Array> values_of(const ColumnPath& column, Range rows) const {
    if (const auto sidecar = sidecars_.find(column.front()); sidecar != sidecars_.end()) {
      FileCursor blobs(contents().companions, sidecar->second, arrow::system_memory_pool());
      return member_values(*this, column.front(), blobs, rows);
    }
    if (column.front() != "path")
      return notes_->read_columns({column})->at(rows.begin, rows.size()).arrays[0];
    arrow::StringBuilder paths(arrow::system_memory_pool());
    for (int64_t row = rows.begin; row < rows.end; ++row)
      check(paths.Append(name_to_utf8(files()[row].name)));
    return value_of(paths.Finish());
  }

  std::shared_ptr<const Source> notes_;
  std::map<std::string, std::vector<int64_t>> sidecars_;
};

}  // namespace

std::shared_ptr<Source> open_image_files(const std::shared_ptr<Contents>& contents,
                                         ImageNotes notes) {
  contents->format = "images";
  contents->rows = std::ssize(contents->files);
  for (const DataFile& file : contents->files) {
    contents->bytes += static_cast<double>(file.stamp.bytes);
  }
  contents->seekable_bytes = contents->bytes;
  arrow::FieldVector fields = {arrow::field("path", arrow::utf8(), false),
                               arrow::field("image", arrow::binary(), false)};
  contents->declared.push_back({"image", "uint8", Shape{kAnySize, kAnySize, 3}, "image", false});
  for (const auto& field : notes.columns->fields()) fields.push_back(field);
  for (const auto& [name, places] : notes.sidecars) {
    require(!notes.columns->GetColumnByName(name),
            "the metadata has a column \"{}\", and the images have .{} files too; rename one", name,
            name);
    fields.push_back(arrow::field(name, type_of_member(name), std::ranges::count(places, -1) > 0));
  }
  contents->schema = arrow::schema(std::move(fields));
  return std::make_shared<ImageFiles>(contents, std::move(notes));
}

}  // namespace smalti::dataset
