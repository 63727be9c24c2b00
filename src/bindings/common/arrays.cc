#include "bindings/common/arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "bindings/common/gil.h"

#include "base/dtype.h"

namespace smalti::bindings {
namespace {

using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::kBool                         ? Code::Bool
                    : is_real(dtype)                              ? Code::Float
                    : facts_of(dtype).kind == NumberKind::kSigned ? Code::Int
                                                                  : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(size_of(dtype) * 8), 1};
}

std::optional<Tensor> borrow(nb::handle object) {
  DenseArray array;
  if (!nb::try_cast(object, array, /*convert=*/false)) return std::nullopt;
  for (const DTypeFacts& facts : kDTypeFacts) {
    const DType dtype = facts.dtype;
    if (to_dlpack(dtype) != array.dtype()) continue;
    if (reinterpret_cast<uintptr_t>(array.data()) % size_of(dtype) != 0) break;
    // nanobind takes the GIL when the last reference goes, so any thread may drop the tensor.
    return Tensor(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data(),
                  std::make_shared<DenseArray>(array));
  }
  return std::nullopt;
}

}  // namespace

nb::object to_numpy(Tensor tensor) {
  auto* kept = new Tensor(std::move(tensor));
  const nb::capsule owner(kept, [](void* erased) noexcept { delete static_cast<Tensor*>(erased); });
  const std::vector<size_t> shape(kept->shape().begin(), kept->shape().end());
  return nb::ndarray<nb::numpy>(kept->data(), shape.size(), shape.data(), owner, nullptr,
                                to_dlpack(kept->dtype()))
      .cast();
}

Tensor to_tensor(nb::handle array) {
  if (auto tensor = borrow(array)) return *std::move(tensor);
  const bool only_dlpack = nb::hasattr(array, "__dlpack__") && !nb::hasattr(array, "__array__");
  nb::object dtype;
  nb::object dense;
  enter_python([&] {  // NumPy gives up the GIL while it copies
    const nb::object any =
        nb::module_::import_("numpy").attr(only_dlpack ? "from_dlpack" : "asarray")(array);
    dtype = any.attr("dtype");
    dense = any.attr("astype")(dtype.attr("newbyteorder")("="), "C");
  });
  if (auto tensor = borrow(dense)) return *std::move(tensor);
  fail("expected an array of real numbers, but got {} of {}", nb::inst_name(array).c_str(),
       nb::str(dtype).c_str());
}

}  // namespace smalti::bindings
