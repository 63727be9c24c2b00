// Blobs from columns that Arrow reads: numbers, lists, tensors, lists of files, and the images of
// Spark and Daft.
#pragma once

#include <optional>

#include "dataset/source.h"

namespace smalti::dataset {

/// What a column's type and metadata say of the array in each row.
struct ArrayLayout {
  DType dtype;
  /// As stored. Flat lists may take their shape from it.
  std::optional<Shape> shape;
  /// The stored axis of each axis that is given out, if they are in another order.
  std::vector<int64_t> permutation;
  /// Whether it is meant as a tensor, and is not just a list whose length may vary.
  bool is_tensor = false;

  /// As given out.
  std::optional<Shape> logical_shape() const;
};

/// Empty unless the column holds lists or tensors of numbers.
std::optional<ArrayLayout> array_layout(const arrow::Field& column);

bool is_daft_image(const arrow::Field& column);

/// The files in a cell of a list of them.
std::vector<Blob> items_of(const Blob& cell);

std::unique_ptr<BlobCursor> array_blobs(const Source& source, const ColumnPath& column,
                                        arrow::MemoryPool* pool);

/// `shape`, with a size that may be any worked out from `count`. Empty if there is no such shape.
std::optional<Shape> shape_for(Shape shape, int64_t count);

/// Copies an array so that its axis i is the source's axis order[i].
void copy_transposed(const std::byte* from, const Shape& shape, size_t element_bytes,
                     const std::vector<int64_t>& order, std::byte* to);

}  // namespace smalti::dataset
