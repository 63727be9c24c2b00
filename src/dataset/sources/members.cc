#include "dataset/sources/members.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/type.h>

#include <charconv>

#include "base/blocking.h"
#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {

std::shared_ptr<arrow::DataType> type_of_member(const std::string& column) {
  const std::string last = column.substr(column.rfind('.') + 1);
  if (last == "cls" || last == "cls2" || last == "index" || last == "id") return arrow::int64();
  const bool is_text = last == "txt" || last == "text" || last == "json" || last == "transcript";
  return is_text ? arrow::utf8() : arrow::binary();
}

std::shared_ptr<arrow::Array> member_values(const Source& source, const std::string& column,
                                            BlobCursor& blobs, Range rows) {
  const arrow::Type::type type = source.schema().GetFieldByName(column)->type()->id();
  arrow::Int64Builder numbers(arrow::system_memory_pool());
  arrow::StringBuilder texts(arrow::system_memory_pool());
  arrow::BinaryBuilder binaries(arrow::system_memory_pool());
  arrow::ArrayBuilder& values = type == arrow::Type::INT64
                                    ? static_cast<arrow::ArrayBuilder&>(numbers)
                                : type == arrow::Type::STRING ? texts
                                                              : binaries;
  std::vector<Blob> all;
  int deferred = 0;
  for (int64_t row = rows.begin; row < rows.end; ++row)
    deferred += all.emplace_back(blobs.locate(row)).load ? 1 : 0;
  for_each_blocking(rows.size(), threads_to_wait_for(deferred),
                    [&](int64_t index) { all[index] = loaded(std::move(all[index])); });
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Blob blob = std::move(all[row - rows.begin]);
    if (blob.is_null) {
      check(values.AppendNull());
    } else if (!blob.error.empty()) {
      fail<FileError>("{}, column \"{}\": {}", source.place_of(row), column, blob.error);
    } else if (type == arrow::Type::INT64) {
      const std::string_view text = trimmed(blob.text());
      int64_t number = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      if (error != std::errc() || end != text.end()) {
        fail("{}, column \"{}\": expected a whole number, but got \"{}\"", source.place_of(row),
             column, text.substr(0, 40));
      }
      check(numbers.Append(number));
    } else {
      check(type == arrow::Type::STRING ? texts.Append(to_utf8(blob.text()))
                                        : binaries.Append(blob.text()));
    }
  }
  return value_of(values.Finish());
}

}  // namespace smalti::dataset
