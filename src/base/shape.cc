#include "base/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/limits.h"

namespace smalti {

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMost = (int64_t{1} << 60) - 1;  // so that a count of bytes cannot overflow
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kMost)) {
      fail<LimitError>("the shape {} has too many elements", to_string(shape));
    }
  }
  return empty ? 0 : product;
}

size_t checked_bytes(DType dtype, const Shape& shape) {
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(dtype));
  if (bytes > limit_of(Limit::kTensorBytes)) {
    check_limit(Limit::kTensorBytes, bytes, "the tensor " + describe(dtype, shape));
  }
  return static_cast<size_t>(bytes);
}

std::string to_string(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ","));
}

}  // namespace smalti
