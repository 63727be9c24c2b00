// Dense, row-major arrays: what models take and give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace smalti {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
};

/// Bytes in one element.
size_t size_of(DType dtype);
/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  const auto narrowest = static_cast<int>(std::is_signed_v<T> ? DType::kInt8 : DType::kUint8);
  return static_cast<DType>(narrowest + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
}

using Shape = std::vector<int64_t>;

/// A handle to an array. Copies share the elements, and keep them alive.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// Allocates uninitialised elements, aligned to 64 bytes.
  Tensor(DType dtype, Shape shape);
  /// Borrows `data`, which must be aligned for its type and live as long as `owner` does or,
  /// without an owner, as long as the tensor is used.
  Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner = nullptr);

  /// A list of tensors of one type, which some ONNX models take or give. As an array it is empty.
  static Tensor sequence(DType dtype, std::vector<Tensor> items);
  /// Null unless the tensor is a sequence.
  const std::vector<Tensor>* items() const {
    return is_sequence_ ? static_cast<const std::vector<Tensor>*>(owner_.get()) : nullptr;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t size_bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  void* data() { return data_; }
  const void* data() const { return data_; }

  /// The elements. Throws if T is not the tensor's type.
  template <class T>
  std::span<T> values() {
    expect(dtype_of<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    expect(dtype_of<T>());
    return {static_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// A tensor with its own copy of the elements.
  Tensor clone() const;

 private:
  void expect(DType dtype) const;

  DType dtype_ = DType::kFloat32;
  bool is_sequence_ = false;
  Shape shape_ = {0};
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// Such as "float32[1,3,224,224]".
std::string describe(DType dtype, const Shape& shape);

}  // namespace smalti
