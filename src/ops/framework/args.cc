#include "ops/framework/args.h"

#include <algorithm>

#include "base/shape.h"
#include "graph/element_types.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

template <class To>
std::vector<To> converted(const Tensor& tensor) {
  return visit(tensor.dtype(), [&]<class T>(T /*zero*/) {
    const T* elements = static_cast<const T*>(tensor.data());
    std::vector<To> result(tensor.size());
    std::transform(elements, elements + tensor.size(), result.begin(), convert<To, T>);
    return result;
  });
}

}  // namespace

Ints Args::ints(size_t input) const { return converted<int64_t>(constant(input)->tensor()); }

std::vector<double> Args::reals(size_t input) const {
  return converted<double>(constant(input)->tensor());
}

double Args::scalar(size_t input) const {
  require(element_count(shape(input)) == 1, "input {} must hold exactly one number", input);
  return reals(input)[0];
}

std::optional<Ints> Args::ints(size_t input, std::string_view attribute) const {
  if (has(input)) return ints(input);
  if (const Ints* listed = attributes().find<Ints>(attribute)) return *listed;
  return std::nullopt;
}

size_t Args::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string* text = attributes().find<std::string>(name);
  if (text == nullptr || text->empty()) return 0;
  const auto* found = std::find(choices.begin(), choices.end(), *text);
  if (found == choices.end()) fail<UnsupportedError>("{}=\"{}\"", name, *text);
  return found - choices.begin();
}

int Args::axis(int64_t otherwise, std::string_view name) const {
  return normalize_axis(integer(name, otherwise), rank(0));
}

DType Args::type(std::string_view name, DType otherwise) const {
  if (integer(name, 0) == 0) return otherwise;
  const std::string wanted = graph::element_type_name(integer(name, 0));
  const std::optional<DType> dtype = dtype_named(wanted);
  if (!dtype) fail<UnsupportedError>("the element type {}", wanted);
  return *dtype;
}

std::string Args::describe() const {
  std::string text = graph::describe(node_.origins[0]);
  const char* separator = " on ";
  for (size_t input = 0; input < count(); ++input) {
    if (!has(input)) continue;
    text += separator +
            (is_sequence(input) ? "a sequence" : smalti::describe(dtype(input), shape(input)));
    separator = ", ";
  }
  return text;
}

int normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> normalize_axes(const Ints& axes, int64_t rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    const int normal = normalize_axis(axis, rank);
    require(std::count(result.begin(), result.end(), normal) == 0, "axis {} is repeated", axis);
    result.push_back(normal);
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

void require_support(bool supported, std::string_view feature) {
  if (!supported) fail<UnsupportedError>("{}", feature);
}

}  // namespace smalti::ops
