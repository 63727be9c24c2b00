#include "smalti/tensor.h"

#include <algorithm>
#include "base/dtype.h"

#include "base/fail.h"
#include "base/os/memory.h"
#include "base/shape.h"

namespace smalti {
size_t size_of(DType dtype) { return facts_of(dtype).size; }

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (facts.name == name) return facts.dtype;
  }
  return std::nullopt;
}

std::string describe(DType dtype, const Shape& shape) {
  return fmt::format("{}{}", name_of(dtype), to_string(shape));
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  auto memory = std::make_shared<Memory>(checked_bytes(dtype_, shape_));
  data_ = memory->data();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {}

Tensor Tensor::sequence(DType dtype, std::vector<Tensor> items) {
  for (const Tensor& item : items) {
    require(!item.is_sequence_, "a sequence cannot hold another");
    item.expect(dtype);
  }
  Tensor list(dtype, {0}, nullptr, std::make_shared<std::vector<Tensor>>(std::move(items)));
  list.is_sequence_ = true;
  return list;
}

Tensor Tensor::clone() const {
  if (is_sequence_) {
    std::vector<Tensor> copies = *items();
    for (Tensor& item : copies) item = item.clone();
    return sequence(dtype_, std::move(copies));
  }
  Tensor copy(dtype_, shape_);
  std::copy_n(static_cast<const std::byte*>(data_), size_bytes(),
              static_cast<std::byte*>(copy.data_));
  return copy;
}

void Tensor::expect(DType dtype) const {
  if (dtype != dtype_) fail("expected {}, but got {}", name_of(dtype), describe(dtype_, shape_));
}

}  // namespace smalti
