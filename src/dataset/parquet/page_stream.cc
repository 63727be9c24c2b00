#include "dataset/parquet/page_stream.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/varint.h"

namespace smalti::dataset {
namespace {

/// What Parquet's PageReader reads from. It peeks at a page's header, and then reads the body; with
/// no pool, it gets a buffer that has only a size, and the body stays in the file.
class PageInput final : public arrow::io::InputStream {
 public:
  PageInput(Input& file, Range bytes, arrow::MemoryPool* pool)
      : file_(file), position_(bytes.begin), end_(bytes.end), pool_(pool) {}

  arrow::Result<std::string_view> Peek(int64_t count) override {
    peeked_.resize(at_most(count));
    file_.read(position_, std::ssize(peeked_), peeked_.data());
    return std::string_view(peeked_);
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    count = at_most(count);
    file_.read(position_, count, out);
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
  std::string_view peeked() const { return peeked_; }

 private:
  int64_t at_most(int64_t count) const { return std::min(count, end_ - position_); }

  Input& file_;
  int64_t position_;
  int64_t end_;
  arrow::MemoryPool* pool_;
  std::string peeked_;
};

/// How many of a page's first bytes are stored as they are, in a compressed column.
int64_t plain_size_of(const parquet::Page& page) {
  if (page.type() != parquet::PageType::DATA_PAGE_V2) return 0;
  const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
  const int64_t levels =
      int64_t{v2.repetition_levels_byte_length()} + v2.definition_levels_byte_length();
  return v2.is_compressed() ? std::clamp<int64_t>(levels, 0, page.size()) : page.size();
}

int64_t values_in(const parquet::Page& page) {
  return page.type() == parquet::PageType::DICTIONARY_PAGE
             ? static_cast<const parquet::DictionaryPage&>(page).num_values()
             : static_cast<const parquet::DataPage&>(page).num_values();
}

/// Parquet's Page does not tell them all. In Thrift's compact form, a header starts with integers,
/// each a tag and a varint of twice its value: a type, two sizes, and perhaps a checksum.
std::vector<int64_t> leading_integers(std::string_view header) {
  constexpr char kNextInteger = 0x15;
  std::vector<int64_t> integers;
  while (header.starts_with(kNextInteger)) {
    header.remove_prefix(1);
    integers.push_back(take_varint(header) / 2);
  }
  return integers;
}

int64_t start_of(const parquet::ColumnChunkMetaData& chunk, const ParquetFile& file) {
  int64_t start = chunk.data_page_offset();
  if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0) {
    start = std::min(start, chunk.dictionary_page_offset());
  }
  require(start >= 0 && start < file.size(), "a column starts at byte {}, but the file has {}",
          start, file.size());
  return start;
}

}  // namespace

PageStream::PageStream(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool)
    : file_(file),
      row_group_(row_group),
      leaf_(leaf),
      column_(*file.metadata()->schema()->Column(leaf)),
      chunk_(file.metadata()->RowGroup(row_group)->ColumnChunk(leaf)),
      pool_(pool),
      start_(start_of(*chunk_, file)),
      position_(start_),
      input_(file.input(), file.is_remote()
                               ? start_ + std::clamp<int64_t>(chunk_->total_compressed_size(), 0,
                                                              file.size() - start_)
                               : 0) {}

PageStream::~PageStream() = default;

RawPage PageStream::next() {
  RawPage page = read_page(position_, /*unpack=*/false);
  position_ = page.body.end;
  return page;
}

int64_t PageStream::jump_towards(int64_t row, int64_t next_row) {
  if (!index_) index_ = file_.pages_of(row_group_, leaf_);
  for (const PagePlace& page : *index_) {
    if (page.first_row <= next_row || page.first_row > row) continue;
    require(page.offset > position_ && page.offset < file_.size(), "the page index is damaged");
    position_ = page.offset;
    next_row = page.first_row;
  }
  return next_row;
}

RawPage PageStream::read_page(int64_t position, bool unpack) {
  const bool always_compressed = file_.metadata()->writer_version().VersionLt(
      parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
  const auto input =
      std::make_shared<PageInput>(input_, Range{position, file_.size()}, unpack ? pool_ : nullptr);
  parquet::ReaderProperties properties(pool_);
  properties.set_page_checksum_verification(unpack);
  // A PageReader unpacks each page over the one before, so every page gets its own.
  std::shared_ptr<parquet::Page> page =
      parquet::PageReader::Open(input, chunk_->num_values(),
                                unpack ? chunk_->compression() : arrow::Compression::UNCOMPRESSED,
                                properties, column_, always_compressed)
          ->NextPage();
  require(page != nullptr, "the column has fewer values than its row group has rows");
  const int64_t end = value_of(input->Tell());
  const std::vector<int64_t> integers = leading_integers(input->peeked());
  return {.header = page,
          .start = position,
          .body = {end - page->size(), end},
          .unpacked_size = integers.size() > 1 ? integers[1] : 0,
          .has_checksum = integers.size() > 3};
}

std::unique_ptr<PageBytes> PageStream::body_of(const RawPage& page) {
  // A dictionary's values may each be used many times, so a small one is kept.
  const arrow::Compression::type codec = chunk_->compression();
  const bool is_small_dictionary =
      page.header->type() == parquet::PageType::DICTIONARY_PAGE && page.body.size() < kSmallPage;
  const auto stored = [&](bool is_kept) {
    require(page.body.end <= file_.size(), "the file ends before byte {}", page.body.end);
    return is_kept ? kept_page(input_, page.body, pool_)
                   : page_in_pieces(input_, file_.listed(), page.body, pool_);
  };
  // No value of a page with a checksum is given before all of it has been checked.
  if (!page.has_checksum && codec == arrow::Compression::UNCOMPRESSED)
    return stored(is_small_dictionary);
  const bool has_large_values = page.body.size() >= values_in(*page.header) * Blob::kLeastDeferred;
  std::unique_ptr<PageBytes> bytes;
  if (!page.has_checksum && has_large_values && !is_small_dictionary) {
    const int64_t plain_size = plain_size_of(*page.header);
    // Going back a block would cost a request.
    if (codec == arrow::Compression::SNAPPY)
      bytes = snappy_page(stored(file_.is_remote()), plain_size, pool_);
    if (codec == arrow::Compression::ZSTD && page.unpacked_size > kSmallPage)
      bytes = zstd_page(stored(false), plain_size, page.unpacked_size, pool_);
  }
  if (bytes) return bytes;
  return page_in_memory(unpacked(page));
}

std::shared_ptr<arrow::Buffer> PageStream::unpacked(const RawPage& page) {
  if (std::exchange(unpacked_end_, page.body.end) != page.start) bytes_in_order_ = 0;
  if (!unpacked_ahead_.contains(page.start)) unpack_from(page);
  bytes_in_order_ += page.body.size();
  const auto found = unpacked_ahead_.extract(page.start);
  return found ? found.mapped() : read_page(page.start, /*unpack=*/true).header->buffer();
}

/// Small pages that are read in order are unpacked several at once.
void PageStream::unpack_from(const RawPage& page) {
  unpacked_ahead_.clear();
  if (file_.is_remote() || bytes_in_order_ < kSmallPage || page.unpacked_size > kSmallPage) return;
  constexpr int kPageThreads = 4;
  constexpr int64_t kLeastCharge = 16 << 10;
  std::vector<int64_t> starts;
  try {
    int64_t room = kPageThreads * kSmallPage / 2;
    for (RawPage next = page; room > 0 && next.unpacked_size <= kSmallPage;
         next = read_page(next.body.end, /*unpack=*/false)) {
      starts.push_back(next.start);
      unpacked_ahead_[next.start] = nullptr;
      room -= std::max(next.unpacked_size, kLeastCharge);
      if (next.body.end - start_ >= chunk_->total_compressed_size()) break;
    }
    for_each_blocking(kPageThreads, kPageThreads, [&](int64_t thread) {
      const Range own = share(std::ssize(starts), kPageThreads, thread);
      for (const int64_t start : std::span(starts).subspan(own.begin, own.size()))
        unpacked_ahead_.at(start) = read_page(start, /*unpack=*/true).header->buffer();
    });
  } catch (const std::exception&) {
    // The damage is told when its own page is wanted.
    std::erase_if(unpacked_ahead_, [](const auto& entry) { return !entry.second; });
  }
}

}  // namespace smalti::dataset
