#include "dataset/source.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>

#include <algorithm>

#include "base/limits.h"
#include "dataset/arrow_errors.h"
#include "smalti/error.h"

namespace smalti::dataset {

Columns Columns::slice(int64_t first, int64_t count) const {
  Columns part{count};
  for (const auto& array : arrays) part.arrays.push_back(array->Slice(first, count));
  return part;
}

Cell copy_to_cell(std::span<const std::byte> bytes, arrow::MemoryPool* pool) {
  std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(std::ssize(bytes), pool));
  const std::span copy = buffer->mutable_span_as<std::byte>();
  std::copy(bytes.begin(), bytes.end(), copy.begin());
  return {copy, std::move(buffer)};
}

Cell read_image_file(const std::filesystem::path& path, arrow::MemoryPool* pool) {
  try {
    const File file(path);
    const int64_t size = file.size();
    check_limit(Limit::kTensorBytes, size, "the file");
    std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(size, pool));
    const std::span bytes = buffer->mutable_span_as<std::byte>();
    file.read_at(0, bytes);
    return {bytes, std::move(buffer)};
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

}  // namespace smalti::dataset
