#include "dataset/blob_reader.h"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "dataset/arrow_errors.h"

namespace smalti::dataset {
namespace {

using parquet::ByteArray;
using parquet::ByteArrayType;
using parquet::Encoding;
using parquet::Int32Type;
using parquet::PageType;

Cell cell_of(ByteArray value, std::shared_ptr<const void> owner) {
  return {std::as_bytes(std::span(value.ptr, value.len)), std::move(owner)};
}

/// Starts `levels` on a data page's definition levels, and returns the bytes of its values.
std::span<const uint8_t> split_levels(const parquet::DataPage& page, int16_t max_level,
                                      parquet::LevelDecoder& levels) {
  const std::span bytes(page.data(), static_cast<size_t>(page.size()));
  if (page.type() == PageType::DATA_PAGE) {
    if (max_level == 0) return bytes;
    const auto encoding = static_cast<const parquet::DataPageV1&>(page).definition_level_encoding();
    return bytes.subspan(
        levels.SetData(encoding, max_level, page.num_values(), page.data(), page.size()));
  }
  const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
  const int64_t repetition = v2.repetition_levels_byte_length();
  const int32_t definition = v2.definition_levels_byte_length();
  require(repetition >= 0 && definition >= 0 && repetition + definition <= page.size(),
          "a page of {} bytes claims {} bytes of levels", page.size(), repetition + definition);
  if (max_level > 0) {
    levels.SetDataV2(definition, max_level, page.num_values(), page.data() + repetition);
  }
  return bytes.subspan(repetition + definition);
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

struct BlobReader::Dictionary {
  std::shared_ptr<parquet::Page> raw;
  std::vector<ByteArray> values;
};

struct BlobReader::Page {
  std::shared_ptr<parquet::Page> raw;
  int32_t rows_left = 0;
  parquet::LevelDecoder levels;
  /// Either the values themselves, or indices into a dictionary.
  std::unique_ptr<parquet::TypedDecoder<ByteArrayType>> values;
  std::unique_ptr<parquet::TypedDecoder<Int32Type>> indices;
  std::shared_ptr<Dictionary> dictionary;
};

BlobReader::BlobReader(const ParquetFile& file, int row_group, int leaf, arrow::MemoryPool* pool)
    : file_(file),
      column_(*file.metadata().schema()->Column(leaf)),
      chunk_(file.metadata().RowGroup(row_group)->ColumnChunk(leaf)),
      pool_(pool),
      start_(chunk_->data_page_offset()) {
  require(
      column_.physical_type() == parquet::Type::BYTE_ARRAY && column_.max_repetition_level() == 0,
      "column \"{}\" should hold one string of bytes in each row", column_.path()->ToDotString());
  if (chunk_->has_dictionary_page() && chunk_->dictionary_page_offset() > 0) {
    start_ = std::min(start_, chunk_->dictionary_page_offset());
  }
  stream_ = file.stream_from(start_, pool);
}

BlobReader::~BlobReader() = default;

std::shared_ptr<parquet::Page> BlobReader::read_page(
    const std::shared_ptr<arrow::io::InputStream>& from) {
  parquet::ReaderProperties properties(pool_);
  properties.set_page_checksum_verification(true);
  const bool always_compressed = file_.metadata().writer_version().VersionLt(
      parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
  // A PageReader decompresses each page over the one before, so every page gets its own.
  std::shared_ptr<parquet::Page> page =
      parquet::PageReader::Open(from, chunk_->num_values(), chunk_->compression(), properties,
                                column_, always_compressed)
          ->NextPage();
  require(page != nullptr, "the column has fewer values than its row group has rows");
  return page;
}

std::shared_ptr<BlobReader::Dictionary> BlobReader::parse_dictionary(
    std::shared_ptr<parquet::Page> raw) {
  require(raw->type() == PageType::DICTIONARY_PAGE, "a page refers to a dictionary that is absent");
  const int32_t count = static_cast<const parquet::DictionaryPage&>(*raw).num_values();
  require(count >= 0 && count <= raw->size() / static_cast<int>(sizeof(uint32_t)),
          "a dictionary of {} bytes claims {} values", raw->size(), count);
  auto dictionary = std::make_shared<Dictionary>();
  dictionary->values.resize(count);
  const auto decoder = parquet::MakeTypedDecoder<ByteArrayType>(Encoding::PLAIN, &column_);
  decoder->SetData(count, raw->data(), raw->size());
  require(decoder->Decode(dictionary->values.data(), count) == count, "a dictionary ends early");
  dictionary->raw = std::move(raw);
  dictionary_ = dictionary;
  return dictionary;
}

void BlobReader::load_page() {
  auto page = std::make_unique<Page>();
  std::shared_ptr<Dictionary> dictionary;
  while (page->rows_left <= 0) {
    page->raw = read_page(stream_);
    if (page->raw->type() == PageType::DICTIONARY_PAGE) {
      dictionary = parse_dictionary(std::move(page->raw));
    } else {
      page->rows_left = static_cast<const parquet::DataPage&>(*page->raw).num_values();
    }
  }

  const auto& data = static_cast<const parquet::DataPage&>(*page->raw);
  const auto bytes = split_levels(data, column_.max_definition_level(), page->levels);
  parquet::Decoder* decoder = nullptr;
  if (data.encoding() == Encoding::RLE_DICTIONARY ||
      data.encoding() == Encoding::PLAIN_DICTIONARY) {
    page->dictionary = dictionary_.lock();
    if (!page->dictionary) {
      page->dictionary = parse_dictionary(read_page(file_.stream_from(start_, pool_)));
    }
    page->indices = index_decoder(static_cast<int>(page->dictionary->values.size()));
    decoder = page->indices.get();
  } else {
    page->values = parquet::MakeTypedDecoder<ByteArrayType>(data.encoding(), &column_, pool_);
    decoder = page->values.get();
  }
  decoder->SetData(page->rows_left, bytes.data(), static_cast<int>(bytes.size()));
  page_ = std::move(page);
}

Cell BlobReader::decode_value() {
  if (page_->indices) {
    int32_t index = 0;
    require(page_->indices->Decode(&index, 1) == 1, "a page of indices ends early");
    return cell_of(page_->dictionary->values.at(index), page_->dictionary);
  }
  ByteArray value;
  require(page_->values->Decode(&value, 1) == 1, "a page ends early");
  if (page_->values->encoding() == Encoding::PLAIN) return cell_of(value, page_->raw);
  // The delta encodings build a value in the decoder's own buffer.
  std::shared_ptr<arrow::Buffer> copy = value_of(arrow::AllocateBuffer(value.len, pool_));
  std::copy_n(value.ptr, value.len, copy->mutable_data());
  return cell_of({value.len, copy->data()}, copy);
}

Cell BlobReader::next() {
  if (!page_) load_page();
  const int16_t present = column_.max_definition_level();
  int16_t level = present;
  require(present == 0 || page_->levels.Decode(1, &level) == 1, "a page's levels end early");
  Cell cell = level == present ? decode_value() : Cell{};
  if (--page_->rows_left == 0) page_.reset();
  return cell;
}

}  // namespace smalti::dataset
