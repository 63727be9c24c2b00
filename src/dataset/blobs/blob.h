#pragma once

#include <arrow/type_fwd.h>

#include <functional>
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
  /// Or else, whether it is small and holds little but those of the neighbouring rows.
  bool is_among_neighbours = false;

  /// Set if the bytes are an array's elements, and not a file.
  struct Array {
    DType dtype;
    Shape shape;
  };
  std::optional<Array> array;

  /// Whether the bytes are those of none or several files, for `items_of`. It has an error too, for
  /// those that need one.
  bool is_list = false;

  /// Unless it is 0, other bytes have another, so it tells that they are as they once were.
  uint64_t stamp = 0;
  /// Set while the bytes are still in their file, so that any thread can read them. What it gives
  /// may be deferred again. It must not outlive its source.
  std::function<Blob()> load;
  /// How many it will give, if that is known.
  int64_t deferred_bytes = 0;
  /// Smaller values cost less to read at once.
  static constexpr int64_t kLeastDeferred = 16 << 10;

  int64_t size() const { return load ? deferred_bytes : std::ssize(bytes); }
  static Blob null() { return {.error = "the image is null", .is_null = true}; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

/// With its bytes read, unless `is_known` says that those with its stamp are not needed.
Blob loaded(Blob blob, const std::function<bool(uint64_t stamp)>& is_known = {});

/// The same bytes, in memory that holds little else.
Blob by_itself(Blob blob, arrow::MemoryPool* pool);

/// A blob of uninitialised bytes, and where to write them.
std::pair<Blob, std::byte*> new_blob(int64_t bytes, arrow::MemoryPool* pool);
Blob copy_to_blob(std::span<const std::byte> bytes, arrow::MemoryPool* pool);

}  // namespace smalti::dataset
