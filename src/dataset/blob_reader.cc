#include "dataset/blob_reader.h"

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
using parquet::Encoding;
using parquet::Int32Type;
using parquet::PageType;
using Bytes = std::span<const uint8_t>;

/// The bytes that follow a 32-bit length at `offset`, which moves past them.
Bytes take_sized(PageBytes& page, int64_t& offset) {
  uint32_t length = 0;
  std::memcpy(&length, page.view(offset, sizeof length).data(), sizeof length);
  offset += static_cast<int64_t>(sizeof length) + length;
  return page.view(offset - length, length);
}

/// Starts `levels` on a data page's definition levels, and returns the offset of its values.
int64_t start_levels(const RawPage& page, int16_t max_level, parquet::LevelDecoder& levels) {
  if (page.header->type() == PageType::DATA_PAGE) {
    if (max_level == 0) return 0;
    const auto& v1 = static_cast<const parquet::DataPageV1&>(*page.header);
    const Encoding::type encoding = v1.definition_level_encoding();
    int64_t end = encoding == Encoding::RLE ? 0 : page.bytes->size();
    if (encoding == Encoding::RLE) take_sized(*page.bytes, end);
    return levels.SetData(encoding, max_level, v1.num_values(), page.bytes->view(0, end).data(),
                          static_cast<int32_t>(end));
  }
  const auto& v2 = static_cast<const parquet::DataPageV2&>(*page.header);
  const int64_t offset = v2.repetition_levels_byte_length();
  const int32_t size = v2.definition_levels_byte_length();
  const Bytes bytes = page.bytes->view(offset, size);
  if (max_level > 0) levels.SetDataV2(size, max_level, v2.num_values(), bytes.data());
  return offset + size;
}

/// A decoder of dictionary indices below `count`: its dictionary maps each to itself.
std::unique_ptr<parquet::TypedDecoder<Int32Type>> index_decoder(int count) {
  std::vector<int32_t> identity(count);
  std::iota(identity.begin(), identity.end(), 0);
  const auto plain = parquet::MakeTypedDecoder<Int32Type>(Encoding::PLAIN);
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
  explicit Dictionary(const RawPage& page) : bytes_(page.bytes) {
    require(page.header->type() == PageType::DICTIONARY_PAGE,
            "a page refers to a dictionary that is absent");
    size_ = static_cast<const parquet::DictionaryPage&>(*page.header).num_values();
    require(size_ >= 0 && size_ <= bytes_->size() / static_cast<int>(sizeof(uint32_t)),
            "a dictionary of {} bytes claims {} values", bytes_->size(), size_);
  }

  int32_t size() const { return size_; }

  Bytes at(int32_t index) {
    while (std::ssize(found_) <= index) found_.push_back(take_sized(*bytes_, offset_));
    return found_.at(index);
  }

 private:
  std::shared_ptr<PageBytes> bytes_;
  int32_t size_;
  std::vector<Bytes> found_;
  int64_t offset_ = 0;
};

struct BlobReader::DataPage {
  std::shared_ptr<PageBytes> bytes;
  int32_t rows_left = 0;
  parquet::LevelDecoder levels;
  /// Plain values follow one another from here. The other encodings have a decoder.
  int64_t offset = 0;
  std::unique_ptr<parquet::TypedDecoder<ByteArrayType>> deltas;
  std::unique_ptr<parquet::TypedDecoder<Int32Type>> indices;
  std::shared_ptr<Dictionary> dictionary;
};

BlobReader::BlobReader(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool)
    : pages_(file, row_group, leaf, pool), pool_(pool) {
  const parquet::ColumnDescriptor& column = pages_.column();
  require(column.physical_type() == parquet::Type::BYTE_ARRAY && column.max_repetition_level() == 0,
          "column \"{}\" should hold one string of bytes in each row",
          column.path()->ToDotString());
}

BlobReader::~BlobReader() = default;

void BlobReader::load_page() {
  auto page = std::make_unique<DataPage>();
  std::shared_ptr<Dictionary> dictionary;
  RawPage raw;
  while (page->rows_left <= 0) {
    raw = pages_.next();
    if (raw.header->type() == PageType::DICTIONARY_PAGE) {
      dictionary_ = dictionary = std::make_shared<Dictionary>(raw);
    } else {
      page->rows_left = static_cast<const parquet::DataPage&>(*raw.header).num_values();
    }
  }
  page->bytes = raw.bytes;
  page->offset = start_levels(raw, pages_.column().max_definition_level(), page->levels);

  const auto start = [&](parquet::Decoder& decoder) {
    const Bytes values = page->bytes->view(page->offset, page->bytes->size() - page->offset);
    decoder.SetData(page->rows_left, values.data(), static_cast<int>(values.size()));
  };
  const Encoding::type encoding = static_cast<const parquet::DataPage&>(*raw.header).encoding();
  if (encoding == Encoding::RLE_DICTIONARY || encoding == Encoding::PLAIN_DICTIONARY) {
    page->dictionary = dictionary_.lock();
    if (!page->dictionary) {
      dictionary_ = page->dictionary = std::make_shared<Dictionary>(pages_.first());
    }
    page->indices = index_decoder(page->dictionary->size());
    start(*page->indices);
  } else if (encoding != Encoding::PLAIN) {
    page->deltas = parquet::MakeTypedDecoder<ByteArrayType>(encoding, &pages_.column(), pool_);
    start(*page->deltas);
  }
  page_ = std::move(page);
}

Cell BlobReader::decode_value() {
  if (page_->indices) {
    int32_t index = 0;
    require(page_->indices->Decode(&index, 1) == 1, "a page of indices ends early");
    return {std::as_bytes(page_->dictionary->at(index)), page_->dictionary};
  }
  if (!page_->deltas)
    return {std::as_bytes(take_sized(*page_->bytes, page_->offset)), page_->bytes};
  // This value may lie in the decoder's own buffer, which the next one overwrites.
  parquet::ByteArray value;
  require(page_->deltas->Decode(&value, 1) == 1, "a page ends early");
  return copy_to_cell(std::as_bytes(std::span(value.ptr, value.len)), pool_);
}

Cell BlobReader::next() {
  if (!page_) load_page();
  const int16_t present = pages_.column().max_definition_level();
  int16_t level = present;
  require(present == 0 || page_->levels.Decode(1, &level) == 1, "a page's levels end early");
  Cell cell = level == present ? decode_value() : Cell{};
  if (--page_->rows_left == 0) page_.reset();
  return cell;
}

}  // namespace smalti::dataset
