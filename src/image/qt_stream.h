// What MosaicMagnifique's files are made of: big-endian numbers, and bytes that follow their
// lengths.
#pragma once

#include "base/fail.h"
#include "image/bytes.h"

namespace smalti::image {

class QtStream {
 public:
  /// `kind` names the file in messages, and `what` each field.
  QtStream(std::string_view bytes, std::string_view kind) : left_(bytes), kind_(kind) {}

  std::string_view take(size_t bytes, std::string_view what) {
    require(bytes <= left_.size(), "truncated {} file: expected {} bytes of its {}, but got {}",
            kind_, bytes, what, left_.size());
    left_.remove_prefix(bytes);
    return {left_.data() - bytes, bytes};
  }

  uint32_t number(std::string_view what) { return read_unsigned(take(4, what)); }

  std::string_view string(std::string_view what) {
    constexpr uint32_t kNull = 0xFFFFFFFF;
    const uint32_t length = number(what);
    return take(length == kNull ? 0 : length, what);
  }

  /// The rows' number comes before the columns'.
  std::pair<int64_t, int64_t> rows_and_columns(std::string_view what) {
    return {static_cast<int32_t>(number(what)), static_cast<int32_t>(number(what))};
  }

  /// One of OpenCV's, which is grey or BGR.
  Tensor matrix(int64_t channels, std::string_view what) {
    const uint32_t type = number(what);
    const auto [rows, columns] = rows_and_columns(what);
    const std::string_view bytes = string(what);
    require(type == (channels - 1) * 8, "damaged {} file: expected a {} {}, but its type is {}",
            kind_, channels == 1 ? "grey" : "colour", what, type);
    require(rows > 0 && columns > 0 && rows * columns <= std::ssize(bytes) &&
                rows * columns * channels == std::ssize(bytes),
            "damaged {} file: a {} of {}x{} has {} bytes", kind_, what, columns, rows,
            bytes.size());
    return Tensor(DType::kUint8,
                  channels == 1 ? Shape{rows, columns} : Shape{rows, columns, channels},
                  bytes.data())
        .clone();
  }

 private:
  std::string_view left_;
  std::string_view kind_;
};

}  // namespace smalti::image
