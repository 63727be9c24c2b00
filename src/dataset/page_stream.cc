#include "dataset/page_stream.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/arrow_errors.h"

namespace smalti::dataset {
namespace {

/// What Parquet's PageReader reads from. It peeks at a page's header, and then reads the body; with
/// no pool, it gets a buffer that has only a size, and the body stays in the file.
class PageInput final : public arrow::io::InputStream {
 public:
  PageInput(const ParquetFile& file, int64_t position, arrow::MemoryPool* pool)
      : file_(file), position_(position), pool_(pool) {}

  arrow::Result<std::string_view> Peek(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(peeked_, file_.input()->ReadAt(position_, at_most(count)));
    return std::string_view(*peeked_);
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    ARROW_ASSIGN_OR_RAISE(count, file_.input()->ReadAt(position_, at_most(count), out));
    position_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    count = at_most(count);
    if (pool_ == nullptr) {
      position_ += count;
      return std::make_shared<arrow::Buffer>(nullptr, count);
    }
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr buffer, arrow::AllocateBuffer(count, pool_));
    ARROW_ASSIGN_OR_RAISE(count, Read(count, buffer->mutable_data()));
    return arrow::SliceBuffer(std::move(buffer), 0, count);
  }

  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  int64_t at_most(int64_t count) const { return std::min(count, file_.size() - position_); }

  const ParquetFile& file_;
  int64_t position_;
  arrow::MemoryPool* pool_;
  std::shared_ptr<arrow::Buffer> peeked_;
};

/// How many of a page's first bytes are stored as they are, in a compressed column.
int64_t plain_size_of(const parquet::Page& page) {
  if (page.type() != parquet::PageType::DATA_PAGE_V2) return 0;
  const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
  const int64_t levels =
      int64_t{v2.repetition_levels_byte_length()} + v2.definition_levels_byte_length();
  return v2.is_compressed() ? std::clamp<int64_t>(levels, 0, page.size()) : page.size();
}

}  // namespace

PageStream::PageStream(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool)
    : file_(file),
      column_(*file.metadata().schema()->Column(leaf)),
      chunk_(file.metadata().RowGroup(row_group)->ColumnChunk(leaf)),
      pool_(pool),
      start_(chunk_->data_page_offset()) {
  if (chunk_->has_dictionary_page() && chunk_->dictionary_page_offset() > 0) {
    start_ = std::min(start_, chunk_->dictionary_page_offset());
  }
  require(start_ >= 0 && start_ < file.size(), "a column starts at byte {}, but the file has {}",
          start_, file.size());
  position_ = start_;
}

PageStream::~PageStream() = default;

RawPage PageStream::first() const {
  int64_t position = start_;
  return read_at(position);
}

RawPage PageStream::read_at(int64_t& position) const {
  using arrow::Compression;
  const Compression::type codec = chunk_->compression();
  const bool gradual = codec == Compression::UNCOMPRESSED || codec == Compression::SNAPPY;
  const bool always_compressed = file_.metadata().writer_version().VersionLt(
      parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
  const auto input = std::make_shared<PageInput>(file_, position, gradual ? nullptr : pool_);
  // A PageReader unpacks each page over the one before, so every page gets its own.
  const std::shared_ptr<parquet::Page> page =
      parquet::PageReader::Open(input, chunk_->num_values(),
                                gradual ? Compression::UNCOMPRESSED : codec,
                                parquet::ReaderProperties(pool_), column_, always_compressed)
          ->NextPage();
  require(page != nullptr, "the column has fewer values than its row group has rows");
  position = value_of(input->Tell());
  if (!gradual) return {page, std::make_shared<PageBytes>(page->buffer())};
  const int64_t plain_size = codec == Compression::SNAPPY ? plain_size_of(*page) : page->size();
  return {page, std::make_shared<PageBytes>(file_.input(), Range{position - page->size(), position},
                                            plain_size, pool_)};
}

}  // namespace smalti::dataset
