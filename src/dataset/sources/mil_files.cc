#include "dataset/sources/mil_files.h"

#include <arrow/array/builder_binary.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/utf8.h>

#include "base/interruption.h"
#include "dataset/source.h"
#include "dataset/storage/arrow_errors.h"
#include "image/codecs/encoder.h"
#include "image/qt_stream.h"

namespace smalti::dataset {
namespace {

std::string png_of_bgr(Tensor pixels) {
  const std::span<uint8_t> values = pixels.values<uint8_t>();
  for (size_t at = 0; at < values.size(); at += 3) std::swap(values[at], values[at + 2]);
  return image::encode(pixels);
}

std::string from_utf16(std::string_view big_endian) {
  std::u16string units;
  for (; big_endian.size() >= 2; big_endian.remove_prefix(2))
    units += static_cast<char16_t>(image::read_unsigned(big_endian.substr(0, 2)));
  return arrow::util::UTF16StringToUTF8(units).ValueOr("");
}

}  // namespace

std::shared_ptr<arrow::RecordBatch> read_mil(std::string_view file) {
  require(file.starts_with(kMilMagic), "expected a library of MosaicMagnifique's");
  image::QtStream fields(file.substr(kMilMagic.size()), ".mil");
  const uint32_t version = fields.number("version");
  if (version < 4 || version > 6)
    fail<UnsupportedError>("expected a .mil file of version 4, 5 or 6, but got version {}",
                           version);
  fields.number("size");
  arrow::StringBuilder names(arrow::system_memory_pool());
  arrow::BinaryBuilder images(arrow::system_memory_pool());
  for (uint32_t left = fields.number("count"); left > 0; --left) {
    Interruption::check();
    check(version == 6 ? images.Append(fields.string("photo"))
                       : images.Append(png_of_bgr(fields.matrix(3, "photo"))));
    check(names.Append(from_utf16(fields.string("name"))));
  }
  const int64_t rows = names.length();
  return arrow::RecordBatch::Make(
      arrow::schema({arrow::field("name", arrow::utf8()), arrow::field("image", arrow::binary())}),
      rows, {value_of(names.Finish()), value_of(images.Finish())});
}

std::shared_ptr<Source> open_mil_files(const std::shared_ptr<Contents>& contents) {
  arrow::RecordBatchVector batches;
  std::vector<size_t> files;
  for (const DataFile& file : contents->files) {
    try {
      const auto input = file.open();
      files.push_back(batches.size());
      batches.push_back(
          read_mil(std::string_view(*value_of(input->ReadAt(0, value_of(input->GetSize()))))));
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  }
  contents->schema = batches.front()->schema();
  return open_batches(contents, std::move(batches), std::move(files));
}

}  // namespace smalti::dataset
