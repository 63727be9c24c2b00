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
constexpr int64_t kMostRowsAtOnce = 256;

class TarSource;

class TarBlobs final : public BlobCursor {
 public:
  TarBlobs(const TarSource& source, std::string column, arrow::MemoryPool* pool)
      : source_(source), column_(std::move(column)), pool_(pool) {}

  Blob at(int64_t row) override;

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
  int64_t next_row_ = 0;
  int64_t next_rows_ = 1;
};

class TarSource final : public Source {
 public:
  explicit TarSource(const std::shared_ptr<Contents>& contents) : Source(contents) {
    std::map<std::string, int64_t> counts;
    for (std::vector<Sample>& samples : read_samples(files(), contents->description.left_out)) {
      const bool is_seekable = !lower_case(files()[contents->blocks.size()].path).ends_with("gz");
      contents->blocks.push_back({contents->rows, contents->rows + std::ssize(samples)});
      contents->rows = contents->blocks.back().end;
      for (Sample& sample : samples) {
        for (const auto& [column, bytes] : sample.members) {
          ++counts[column];
          contents->bytes += static_cast<double>(bytes.size());
          if (is_seekable) contents->seekable_bytes += static_cast<double>(bytes.size());
        }
        samples_.push_back(std::move(sample));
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

  const Sample& sample(int64_t row) const { return samples_[row]; }

  const DataFile* file_of_block(int64_t block) const override { return &files()[block]; }

  std::string place_of(int64_t row) const override {
    const int64_t block = contents().block_of(row);
    return fmt::format("{}, row {} (\"{}\")", files()[block].as_given(),
                       row - contents().blocks[block].begin, samples_[row].key);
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
  std::vector<Sample> samples_;
};

Blob TarBlobs::at(int64_t row) {
  const Sample& sample = source_.sample(row);
  if (column_ == kKey) {
    const std::string key = name_to_utf8(sample.key);
    return copy_to_blob(std::as_bytes(std::span(key)), pool_);
  }
  const Range* bytes = sample.find(column_);
  if (bytes == nullptr) return Blob::null();
  try {
    if (const int64_t block = source_.contents().block_of(row); block != block_) {
      file_.emplace(source_.files()[block]);
      block_ = block;
    }
    check_limit(Limit::kTensorBytes, bytes->size(), "the file");
    const auto [blob, out] = new_blob(bytes->size(), pool_);
    file_->read(*bytes, out);
    return blob;
  } catch (...) {
    rethrow_as_error(fmt::format("{}, column \"{}\"", source_.place_of(row), column_));
  }
}

Columns TarColumns::at(int64_t row, int64_t max_rows) {
  // Each row costs a read, and a shuffled reader picks only some of those that it is given.
  next_rows_ = row == next_row_ ? std::min(2 * next_rows_, kMostRowsAtOnce) : 1;
  Columns result{std::min({max_rows, next_rows_, source_.rows() - row})};
  next_row_ = row + result.rows;
  for (size_t column = 0; column < columns_.size(); ++column) {
    result.arrays.push_back(
        member_values(source_, columns_[column].front(), *blobs_[column], {row, next_row_}));
  }
  return result;
}

}  // namespace

std::shared_ptr<Source> open_tars(const std::shared_ptr<Contents>& contents) {
  contents->format = "webdataset";
  return std::make_shared<TarSource>(contents);
}

}  // namespace smalti::dataset
