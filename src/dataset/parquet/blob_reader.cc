#include "dataset/parquet/blob_reader.h"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>

#include <cstring>
#include <numeric>

#include "base/fail.h"

namespace smalti::dataset {
namespace {

using parquet::ByteArrayType;
using parquet::Int32Type;
using parquet::PageType;

const uint8_t* data_of(const Blob& blob) {
  return reinterpret_cast<const uint8_t*>(blob.bytes.data());
}

/// Where the bytes lie that follow a 32-bit length at `offset`, which moves past them.
Range pass_sized(PageBytes& page, int64_t& offset) {
  uint32_t length = 0;
  std::memcpy(&length, data_of(page.view(offset, sizeof length)), sizeof length);
  offset += static_cast<int64_t>(sizeof length) + length;
  return {offset - length, offset};
}

Blob view(PageBytes& page, Range bytes) { return page.view(bytes.begin, bytes.size()); }

Blob take_sized(PageBytes& page, int64_t& offset) {
  const Range bytes = pass_sized(page, offset);
  return page.locate(bytes.begin, bytes.size());
}

int64_t start_of_value(PageBytes& page, std::vector<uint32_t>& starts, int64_t first,
                       int64_t index) {
  if (starts.empty()) starts.push_back(first);
  for (int64_t offset = starts.back(); std::ssize(starts) <= index; starts.push_back(offset)) {
    pass_sized(page, offset);
    require(offset <= page.size(), "a page of {} bytes has a value ending at {}", page.size(),
            offset);
  }
  return starts.at(index);
}

/// A decoder of dictionary indices below `count`: its dictionary maps each to itself.
std::unique_ptr<parquet::TypedDecoder<Int32Type>> index_decoder(int count) {
  std::vector<int32_t> identity(count);
  std::iota(identity.begin(), identity.end(), 0);
  const auto plain = parquet::MakeTypedDecoder<Int32Type>(parquet::Encoding::PLAIN);
  plain->SetData(count, reinterpret_cast<const uint8_t*>(identity.data()),
                 count * static_cast<int>(sizeof(int32_t)));
  auto decoder = parquet::MakeDictDecoder<Int32Type>(nullptr, arrow::system_memory_pool());
  decoder->SetDict(plain.get());
  return decoder;
}

}  // namespace

/// Its values are found as they are first asked for, which is in order if no image repeats.
class BlobReader::Dictionary {
 public:
  Dictionary(PageStream& pages, ValueStarts& starts) : all_starts_(starts) {
    const RawPage page = pages.first();
    place_ = page.start;
    require(page.header->type() == PageType::DICTIONARY_PAGE,
            "a page refers to a dictionary that is absent");
    bytes_ = pages.body_of(page);
    size_ = static_cast<const parquet::DictionaryPage&>(*page.header).num_values();
    require(size_ >= 0 && size_ <= bytes_->size() / static_cast<int>(sizeof(uint32_t)),
            "a dictionary of {} bytes claims {} values", bytes_->size(), size_);
  }

  int32_t size() const { return size_; }

  Blob at(int32_t index) {
    if (index != at_offset_) offset_ = start_of_value(*bytes_, all_starts_[place_], 0, index);
    at_offset_ = index + 1;
    Blob value = take_sized(*bytes_, offset_);
    if (at_offset_ == size_) bytes_->check_rest();
    return value;
  }

 private:
  std::unique_ptr<PageBytes> bytes_;
  int32_t size_;
  ValueStarts& all_starts_;
  int64_t place_;
  int32_t at_offset_ = 0;
  int64_t offset_ = 0;
};

struct BlobReader::DataPage {
  /// Starts on the definition levels, and moves `offset` to the values.
  void start_levels(const parquet::Page& header, int16_t max_level) {
    if (header.type() == PageType::DATA_PAGE) {
      if (max_level == 0) return;
      const auto& v1 = static_cast<const parquet::DataPageV1&>(header);
      const parquet::Encoding::type encoding = v1.definition_level_encoding();
      int64_t end = encoding == parquet::Encoding::RLE ? 0 : bytes->size();
      if (encoding == parquet::Encoding::RLE) pass_sized(*bytes, end);
      level_bytes = bytes->view(0, end);
      offset = levels.SetData(encoding, max_level, v1.num_values(), data_of(level_bytes),
                              static_cast<int32_t>(end));
      return;
    }
    const auto& v2 = static_cast<const parquet::DataPageV2&>(header);
    const int32_t size = v2.definition_levels_byte_length();
    level_bytes = bytes->view(v2.repetition_levels_byte_length(), size);
    if (max_level > 0) levels.SetDataV2(size, max_level, v2.num_values(), data_of(level_bytes));
    offset = int64_t{v2.repetition_levels_byte_length()} + size;
  }

  void start(parquet::Decoder& decoder, int32_t rows) {
    value_bytes = view(*bytes, {offset, bytes->size()});
    decoder.SetData(rows, data_of(value_bytes), static_cast<int>(value_bytes.bytes.size()));
  }

  std::unique_ptr<PageBytes> bytes;
  int64_t end_row = 0;
  Blob level_bytes;
  parquet::LevelDecoder levels;
  /// Plain values follow one another from here. The other encodings have a decoder.
  int64_t offset = 0;
  /// The page's place in its file, where its first value starts, the number of the one at
  /// `offset`, and how many have been given or skipped.
  int64_t place = 0;
  int64_t first_offset = 0;
  int64_t at_offset = 0;
  int64_t passed = 0;
  Blob value_bytes;
  std::unique_ptr<parquet::TypedDecoder<ByteArrayType>> deltas;
  std::unique_ptr<parquet::TypedDecoder<Int32Type>> indices;
};

BlobReader::BlobReader(const ParquetFile& file, int row_group, int leaf, ValueStarts& starts,
                       arrow::MemoryPool* pool)
    : pages_(file, row_group, leaf, pool), starts_(starts), pool_(pool) {
  const parquet::ColumnDescriptor& column = pages_.column();
  require(column.physical_type() == parquet::Type::BYTE_ARRAY && column.max_repetition_level() == 0,
          "column \"{}\" should hold one string of bytes in each row",
          column.path()->ToDotString());
}

BlobReader::~BlobReader() = default;

void BlobReader::find_page(int64_t row) {
  if (page_) row_ = page_->end_row;
  page_.reset();  // first, so that a page is freed before the next is read
  if (row > row_) row_ = pages_.jump_towards(row, row_);
  while (!page_) {
    const RawPage raw = pages_.next();
    if (raw.header->type() == PageType::DICTIONARY_PAGE) continue;
    const int32_t rows = static_cast<const parquet::DataPage&>(*raw.header).num_values();
    if (row < row_ + rows) return load_page(raw);
    row_ += std::max(rows, 0);
  }
}

void BlobReader::load_page(const RawPage& raw) {
  const auto& header = static_cast<const parquet::DataPage&>(*raw.header);
  const parquet::Encoding::type encoding = header.encoding();
  const bool has_indices = encoding == parquet::Encoding::RLE_DICTIONARY ||
                           encoding == parquet::Encoding::PLAIN_DICTIONARY;
  if (!has_indices) dictionary_.reset();

  auto page = std::make_unique<DataPage>();
  page->bytes = pages_.body_of(raw);
  page->end_row = row_ + header.num_values();
  page->start_levels(header, pages_.column().max_definition_level());
  page->place = raw.start;
  page->first_offset = page->offset;
  if (has_indices) {
    if (!dictionary_) dictionary_ = std::make_unique<Dictionary>(pages_, starts_);
    page->indices = index_decoder(dictionary_->size());
    page->start(*page->indices, header.num_values());
  } else if (encoding != parquet::Encoding::PLAIN) {
    page->deltas = parquet::MakeTypedDecoder<ByteArrayType>(encoding, &pages_.column(), pool_);
    page->start(*page->deltas, header.num_values());
  }
  page_ = std::move(page);
}

Blob BlobReader::take_value(bool wanted) {
  ++row_;
  const int16_t present = pages_.column().max_definition_level();
  int16_t level = present;
  require(present == 0 || page_->levels.Decode(1, &level) == 1, "a page's levels end early");
  if (level != present) return wanted ? Blob::null() : Blob{};
  if (page_->indices) {
    int32_t index = 0;
    require(page_->indices->Decode(&index, 1) == 1, "a page of indices ends early");
    return wanted ? dictionary_->at(index) : Blob{};
  }
  if (!page_->deltas) {
    const int64_t index = page_->passed++;
    return wanted ? plain_value(index) : Blob{};
  }
  // This value may lie in the decoder's own buffer, which the next one overwrites.
  parquet::ByteArray value;
  require(page_->deltas->Decode(&value, 1) == 1, "a page ends early");
  return wanted ? copy_to_blob(std::as_bytes(std::span(value.ptr, value.len)), pool_) : Blob{};
}

Blob BlobReader::plain_value(int64_t index) {
  DataPage& page = *page_;
  if (index != page.at_offset)
    page.offset = start_of_value(*page.bytes, starts_[page.place], page.first_offset, index);
  page.at_offset = index + 1;
  return take_sized(*page.bytes, page.offset);
}

Blob BlobReader::at(int64_t row) {
  if (!page_ || row >= page_->end_row) find_page(row);
  while (row_ < row) take_value(/*wanted=*/false);
  Blob value = take_value(/*wanted=*/true);
  if (row_ == page_->end_row) page_->bytes->check_rest();
  return value;
}

}  // namespace smalti::dataset
