#include "dataset/source.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/exec.h>

#include <algorithm>

#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
Columns Columns::slice(int64_t first, int64_t count) const {
  Columns part{count};
  for (const auto& array : arrays) part.arrays.push_back(array->Slice(first, count));
  return part;
}

Columns Columns::take(const std::vector<int64_t>& indices) const {
  Columns taken{std::ssize(indices)};
  const arrow::Int64Array positions(taken.rows, arrow::Buffer::Wrap(indices));
  arrow::compute::ExecContext context(arrow::system_memory_pool());
  for (const auto& array : arrays) {
    auto result = arrow::compute::Take(*array, positions, arrow::compute::TakeOptions(), &context);
    if (result.status().IsNotImplemented()) {  // as for views of strings
      arrow::ArrayVector rows_taken;
      for (const int64_t index : indices) rows_taken.push_back(array->Slice(index, 1));
      result = arrow::Concatenate(rows_taken, context.memory_pool());
    }
    taken.arrays.push_back(value_of(std::move(result)));
  }
  return taken;
}

Columns Columns::join(std::span<const Columns> parts) {
  if (parts.size() == 1) return parts.front();
  Columns joined;
  for (const Columns& part : parts) joined.rows += part.rows;
  for (size_t column = 0; column < parts.front().arrays.size(); ++column) {
    arrow::ArrayVector pieces;
    for (const Columns& part : parts) pieces.push_back(part.arrays[column]);
    joined.arrays.push_back(value_of(arrow::Concatenate(pieces, arrow::system_memory_pool())));
  }
  return joined;
}

bool Contents::is_remote() const {
  return std::ranges::any_of(files, [](const DataFile& file) { return file.remote != nullptr; });
}

int64_t Contents::block_of(int64_t row) const {
  if (blocks.empty()) return row;
  return std::ranges::upper_bound(blocks, row, {}, &Range::end) - blocks.begin();
}

}  // namespace smalti::dataset
