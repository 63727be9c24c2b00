#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti::dataset {

/// One row's image, array or bytes, not yet decoded, or the reason why it has none.
struct Blob {
  std::span<const std::byte> bytes;
  /// Keeps `bytes` alive. Blobs from one Parquet page may share it.
  std::shared_ptr<const void> owner;
  std::string error;
  /// A null has an error too, for those that need a value.
  bool is_null = false;
  /// Whether the owner holds little but these bytes.
  bool is_alone = false;

  /// Set if the bytes are an array's elements, and not a file.
  struct Array {
    DType dtype;
    Shape shape;
  };
  std::optional<Array> array;

  static Blob null() { return {.error = "the image is null", .is_null = true}; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

/// A blob of uninitialised bytes, and where to write them.
std::pair<Blob, std::byte*> new_blob(int64_t bytes, arrow::MemoryPool* pool);
Blob copy_to_blob(std::span<const std::byte> bytes, arrow::MemoryPool* pool);

}  // namespace smalti::dataset
