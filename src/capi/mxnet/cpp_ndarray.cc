#include <algorithm>
#include <functional>

#include "base/shape.h"
#include "capi/arguments.h"
#include "capi/mxnet/cpp_state.h"

namespace mxnet::cpp {
namespace {

namespace capi = smalti::capi;
namespace files = smalti::import::mxnet;
using capi::as_mxnet;
using smalti::require;
using smalti::Tensor;
using State = NDArray::State;

smalti::Shape widened(const Shape& shape) { return {shape.data(), shape.data() + shape.ndim()}; }

template <class Source>
void load(const Source& source, std::vector<NDArray>* list, std::map<std::string, NDArray>* map) {
  for (const auto& [name, value] :
       files::read_params(std::make_shared<const smalti::MappedFile>(source))) {
    const NDArray array = value ? State::wrap({value->tensor(), Context::cpu()}) : NDArray();
    if (list != nullptr) list->push_back(array);
    if (map != nullptr && !name.empty()) (*map)[name] = array;
  }
}

NDArray view_of(const State& whole, smalti::Shape shape, size_t first_byte) {
  const auto owner = std::make_shared<const Tensor>(whole.tensor);
  const Tensor part(owner->dtype(), std::move(shape),
                    static_cast<const std::byte*>(owner->data()) + first_byte, owner);
  return State::wrap({part, whole.context, whole.writes});
}

template <class Operation>
NDArray& update(NDArray& array, float scalar, Operation operation) {
  as_mxnet([&] {
    for (float& x : State::of(array).to_write().values<float>()) x = operation(x, scalar);
  });
  return array;
}

template <class Operation>
NDArray& update(NDArray& array, const NDArray& other, Operation operation) {
  as_mxnet([&] {
    const std::span x = State::of(array).to_write().values<float>();
    const std::span y = State::of(other).tensor.values<float>();
    require(x.size() == y.size(), "the arrays have {} and {} elements", x.size(), y.size());
    std::transform(x.begin(), x.end(), y.begin(), x.begin(), operation);
  });
  return array;
}

}  // namespace

NDArray::NDArray(const Shape& shape, const Context& context, bool /*delay_alloc*/, int dtype)
    : NDArray(as_mxnet([&] {
        return State::wrap({capi::zeros(files::dtype_of_code(dtype), widened(shape)), context});
      })) {}

NDArray::NDArray(const mx_float* data, const Shape& shape, const Context& context)
    : NDArray(shape, context) {
  SyncCopyFromCPU(data, Size());
}

NDArray::NDArray(const std::vector<mx_float>& data, const Shape& shape, const Context& context)
    : NDArray(shape, context) {
  SyncCopyFromCPU(data);
}

void NDArray::Load(const std::string& path, std::vector<NDArray>* list,
                   std::map<std::string, NDArray>* map) {
  as_mxnet([&] {
    try {
      load(std::filesystem::path(path), list, map);
    } catch (const smalti::InvalidInputError&) {
      smalti::rethrow_at(path);
    }
  });
}

void NDArray::LoadFromBuffer(const void* bytes, size_t size, std::vector<NDArray>* list,
                             std::map<std::string, NDArray>* map) {
  as_mxnet([&] {
    load(capi::array_at(static_cast<const std::byte*>(bytes), size, "the buffer"), list, map);
  });
}

std::map<std::string, NDArray> NDArray::LoadToMap(const std::string& path) {
  std::map<std::string, NDArray> map;
  Load(path, nullptr, &map);
  return map;
}

std::vector<NDArray> NDArray::LoadToList(const std::string& path) {
  std::vector<NDArray> list;
  Load(path, &list);
  return list;
}

std::map<std::string, NDArray> NDArray::LoadFromBufferToMap(const void* bytes, size_t size) {
  std::map<std::string, NDArray> map;
  LoadFromBuffer(bytes, size, nullptr, &map);
  return map;
}

std::vector<NDArray> NDArray::LoadFromBufferToList(const void* bytes, size_t size) {
  std::vector<NDArray> list;
  LoadFromBuffer(bytes, size, &list);
  return list;
}

void NDArray::SyncCopyFromCPU(const mx_float* data, size_t size) {
  as_mxnet([&] { capi::copy_in(State::of(*this).to_write(), data, size, "the array"); });
}

void NDArray::SyncCopyFromCPU(const std::vector<mx_float>& data) {
  as_mxnet([&] { State::of(*this).tensor.values<float>(); });
  SyncCopyFromCPU(data.data(), data.size());
}

void NDArray::SyncCopyToCPU(mx_float* data, size_t size) const {
  as_mxnet([&] {
    capi::copy_out(State::of(*this).tensor, data, size > 0 ? size : Size(), "the array");
  });
}

void NDArray::SyncCopyToCPU(std::vector<mx_float>* data, size_t size) const {
  as_mxnet([&] {
    capi::present(data, "the vector")->resize(State::of(*this).tensor.values<float>().size());
  });
  SyncCopyToCPU(data->data(), size);
}

NDArray NDArray::CopyTo(NDArray* other) const {
  return as_mxnet([&] {
    const Tensor& from = State::of(*this).tensor;
    if (!capi::present(other, "the destination")->state_) return *other = Copy(GetContext());
    Tensor& to = other->state_->to_write();
    if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
      smalti::fail("cannot copy {} to {}", describe(from.dtype(), from.shape()),
                   describe(to.dtype(), to.shape()));
    }
    capi::copy_in(to, from.data(), from.size(), "the array");
    return *other;
  });
}

NDArray NDArray::Copy(const Context& context) const {
  return as_mxnet([&] { return State::wrap({State::of(*this).tensor.clone(), context}); });
}

NDArray NDArray::Slice(mx_uint begin, mx_uint end) const {
  return as_mxnet([&] {
    const State& whole = State::of(*this);
    smalti::Shape shape = whole.tensor.shape();
    require(!shape.empty() && begin < end && end <= shape[0], "cannot take rows {} to {} of {}",
            begin, end, smalti::to_string(shape));
    const size_t row_bytes = whole.tensor.size_bytes() / std::exchange(shape[0], end - begin);
    return view_of(whole, std::move(shape), begin * row_bytes);
  });
}

NDArray NDArray::Reshape(const Shape& shape) const {
  return as_mxnet([&] {
    const State& whole = State::of(*this);
    // As in MXNet, a smaller shape takes the first elements.
    require(smalti::element_count(widened(shape)) <= whole.tensor.size(), "cannot reshape {} to {}",
            smalti::to_string(whole.tensor.shape()), smalti::to_string(widened(shape)));
    return view_of(whole, widened(shape), 0);
  });
}

size_t NDArray::Size() const { return state_ ? state_->tensor.size() : 0; }

std::vector<mx_uint> NDArray::GetShape() const {
  return as_mxnet(
      [&] { return capi::narrowed(state_ ? state_->tensor.shape() : smalti::Shape()); });
}

int NDArray::GetDType() const { return state_ ? files::code_of(state_->tensor.dtype()) : -1; }

Context NDArray::GetContext() const { return state_ ? state_->context : Context::cpu(); }

const mx_float* NDArray::GetData() const {
  return GetDType() == 0 ? static_cast<const float*>(state_->tensor.data()) : nullptr;
}

size_t NDArray::Offset(size_t h, size_t w) const {
  const smalti::Shape& shape = State::of(*this).tensor.shape();
  return h * (shape.size() > 1 ? shape[1] : 1) + w;
}

size_t NDArray::Offset(size_t c, size_t h, size_t w) const {
  const smalti::Shape& shape = State::of(*this).tensor.shape();
  if (shape.size() < 3) throw dmlc::Error("three positions need an array of three axes");
  return (h * shape[2] + w) * shape[0] + c;
}

mx_float NDArray::At(size_t index) const {
  return as_mxnet([&] {
    const std::span values = State::of(*this).tensor.values<float>();
    require(index < values.size(), "there is no element {}; the array has {}", index,
            values.size());
    return values[index];
  });
}

NDArray NDArray::ArgmaxChannel() const {
  const std::vector<mx_uint> shape = GetShape();
  if (shape.size() != 2 || shape[1] == 0 || GetData() == nullptr) {
    throw dmlc::Error("ArgmaxChannel needs a float32 matrix");
  }
  std::vector<float> positions;
  for (const float* row = GetData(); positions.size() < shape[0]; row += shape[1]) {
    positions.push_back(static_cast<float>(std::max_element(row, row + shape[1]) - row));
  }
  return NDArray(positions);
}

NDArray& NDArray::operator=(mx_float scalar) {
  update(*this, scalar, [](float, float value) { return value; });
  return *this;
}

NDArray& NDArray::operator+=(const NDArray& other) { return update(*this, other, std::plus()); }
NDArray& NDArray::operator-=(const NDArray& other) { return update(*this, other, std::minus()); }
NDArray& NDArray::operator*=(const NDArray& other) {
  return update(*this, other, std::multiplies());
}
NDArray& NDArray::operator/=(const NDArray& other) { return update(*this, other, std::divides()); }
NDArray& NDArray::operator+=(mx_float scalar) { return update(*this, scalar, std::plus()); }
NDArray& NDArray::operator-=(mx_float scalar) { return update(*this, scalar, std::minus()); }
NDArray& NDArray::operator*=(mx_float scalar) { return update(*this, scalar, std::multiplies()); }
NDArray& NDArray::operator/=(mx_float scalar) { return update(*this, scalar, std::divides()); }

std::ostream& operator<<(std::ostream& out, const NDArray& array) {
  out << '[';
  for (size_t i = 0; i < array.Size(); ++i) out << (i > 0 ? ", " : "") << array.At(i);
  return out << ']';
}

}  // namespace mxnet::cpp
