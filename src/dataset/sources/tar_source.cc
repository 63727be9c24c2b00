// WebDataset: tar archives in which a few files of one name are a row.
#include <arrow/type.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/sources/members.h"
#include "dataset/sources/tar_file.h"
#include "dataset/sources/tar_samples.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

constexpr const char* kKey = "__key__";

class TarSource;

class TarBlobs final : public BlobCursor {
 public:
  TarBlobs(const TarSource& source, std::string column, arrow::MemoryPool* pool)
      : source_(source), column_(std::move(column)), pool_(pool) {}

  Blob locate(int64_t row) override;

 private:
  const TarSource& source_;
  std::string column_;
  arrow::MemoryPool* pool_;
  int64_t block_ = -1;
  std::optional<TarFile> file_;
};

class TarColumns final : public ColumnCursor {
 public:
  TarColumns(const TarSource& source, std::vector<ColumnPath> columns)
      : source_(source), columns_(std::move(columns)) {
    for (const ColumnPath& column : columns_) {
      blobs_.push_back(
          std::make_unique<TarBlobs>(source, column.front(), arrow::system_memory_pool()));
    }
  }

  Columns at(int64_t row, int64_t max_rows) override;

 private:
  const TarSource& source_;
  std::vector<ColumnPath> columns_;
  std::vector<std::unique_ptr<TarBlobs>> blobs_;
  GrowingRuns runs_;
};

class TarSource final : public Source {
 public:
  explicit TarSource(const std::shared_ptr<Contents>& contents)
      : Source(contents), indexes_(read_samples(files(), contents->description.left_out)) {
    std::map<std::string, int64_t> counts;
    for (const TarIndex& index : indexes_) {
      const bool is_seekable = !is_gzipped(files()[contents->blocks.size()]);
      contents->blocks.push_back({contents->rows, contents->rows + index.size()});
      contents->rows = contents->blocks.back().end;
      for (const TarIndex::Layout& layout : index.layouts) {
        for (const std::string& column : layout.columns) counts[column] += layout.samples;
        contents->bytes += static_cast<double>(layout.bytes);
        if (is_seekable) contents->seekable_bytes += static_cast<double>(layout.bytes);
      }
    }
    arrow::FieldVector fields = {arrow::field(kKey, arrow::utf8(), false)};
    for (const auto& [column, count] : counts) {
      const bool nullable = count < contents->rows;
      fields.push_back(arrow::field(column, type_of_member(column), nullable));
      if (!is_image_column(column)) continue;
      contents->declared.push_back(
          {column, "uint8", Shape{kAnySize, kAnySize, 3}, "image", nullable});
    }
    contents->schema = arrow::schema(std::move(fields));
  }

  const TarIndex& index_of(int64_t block) const { return indexes_[block]; }

  const DataFile* file_of_block(int64_t block) const override { return &files()[block]; }

  std::string place_of(int64_t row) const override {
    const int64_t block = contents().block_of(row);
    row -= contents().blocks[block].begin;
    return fmt::format("{}, row {} (\"{}\")", files()[block].as_given(), row,
                       indexes_[block].at(row).key);
  }

  std::unique_ptr<BlobCursor> read_blobs(const ColumnPath& column,
                                         arrow::MemoryPool* pool) const override {
    if (type_of_member(column.front())->id() == arrow::Type::INT64)
      return array_blobs(*this, column, pool);
    return std::make_unique<TarBlobs>(*this, column.front(), pool);
  }

  std::unique_ptr<ColumnCursor> read_columns(std::vector<ColumnPath> columns) const override {
    return std::make_unique<TarColumns>(*this, std::move(columns));
  }

 private:
  std::vector<TarIndex> indexes_;
};

Blob TarBlobs::locate(int64_t row) {
  const int64_t block = source_.contents().block_of(row);
  const DataFile& listed = source_.files()[block];
  const TarIndex& index = source_.index_of(block);
  const Sample sample = index.at(row - source_.contents().blocks[block].begin);
  try {
    if (column_ == kKey) {
      const std::string key = name_to_utf8(sample.key);
      return copy_to_blob(std::as_bytes(std::span(key)), pool_);
    }
    const std::vector<std::string>& columns = index.layouts[sample.layout].columns;
    const auto found = std::ranges::find(columns, column_);
    if (found == columns.end()) return Blob::null();
    const Range bytes = sample.files[found - columns.begin()];
    check_limit(Limit::kTensorBytes, bytes.size(), "the file");
    if (bytes.size() >= Blob::kLeastDeferred && listed.is_local() && !is_gzipped(listed))
      return part_blob(listed, bytes, pool_);
    const auto [blob, out] = new_blob(bytes.size(), pool_);
    if (block != block_ || !file_) file_.emplace(listed);
    block_ = block;
    file_->read(bytes, out);
    return blob;
  } catch (...) {
    rethrow_as_error(fmt::format("{}, column \"{}\"", source_.place_of(row), column_));
  }
}

Columns TarColumns::at(int64_t row, int64_t max_rows) {
  Columns result{runs_.take(row, std::min(max_rows, source_.rows() - row))};
  for (size_t column = 0; column < columns_.size(); ++column) {
    result.arrays.push_back(member_values(source_, columns_[column].front(), *blobs_[column],
                                          {row, row + result.rows}));
  }
  return result;
}

}  // namespace

std::shared_ptr<Source> open_tars(const std::shared_ptr<Contents>& contents) {
  contents->format = "webdataset";
  return std::make_shared<TarSource>(contents);
}

}  // namespace smalti::dataset
