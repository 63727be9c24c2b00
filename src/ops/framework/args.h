// A node as its operator reads it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace smalti::ops {

using graph::Floats;
using graph::Ints;

class Args {
 public:
  Args(const graph::Graph& graph, const graph::Node& node) : graph_(graph), node_(node) {}

  const graph::Node& node() const { return node_; }
  int opset() const { return node_.opset; }

  size_t count() const { return node_.inputs.size(); }
  bool has(size_t input) const { return node_.input(input) != graph::kAbsent; }
  DType dtype(size_t input) const { return value(input).dtype; }
  const Shape& shape(size_t input) const { return value(input).shape; }
  int64_t rank(size_t input) const { return std::ssize(shape(input)); }
  /// Null unless the input is present and constant.
  const graph::Constant* constant(size_t input) const {
    return has(input) ? value(input).constant.get() : nullptr;
  }

  /// The elements of a constant input.
  const Tensor& tensor(size_t input) const { return constant(input)->tensor(); }
  bool is_sequence(size_t input) const { return value(input).is_sequence; }

  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t output) const {
    return output < output_count() && node_.outputs[output] != graph::kAbsent;
  }
  const Shape& output_shape(size_t output = 0) const {
    return graph_.values[node_.outputs[output]].shape;
  }

  DType output_dtype(size_t output = 0) const { return graph_.values[node_.outputs[output]].dtype; }

  // The elements of a static input, converted.
  Ints ints(size_t input) const;
  std::vector<double> reals(size_t input) const;
  double scalar(size_t input) const;
  /// For a list that was an attribute in early opsets and is an input in later ones.
  std::optional<Ints> ints(size_t input, std::string_view attribute) const;

  const graph::Attributes& attributes() const { return node_.attributes; }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return attributes().get<int64_t>(name, otherwise);
  }
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise) != 0;
  }
  float real(std::string_view name, float otherwise) const {
    return attributes().get<float>(name, otherwise);
  }
  /// The position of a string attribute among `choices`, the first of which is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  /// The axis that an attribute names in the first input, counted from the start.
  int axis(int64_t otherwise, std::string_view name = "axis") const;
  /// The element type that an attribute names. Throws UnsupportedError if Smalti lacks it.
  DType type(std::string_view name, DType otherwise) const;

  /// Such as: Conv "stem.0" on float32[8,1,224,224], float32[64,3,7,7].
  std::string describe() const;

 protected:
  const graph::Value& value(size_t input) const { return graph_.values[node_.inputs[input]]; }

  const graph::Graph& graph_;
  const graph::Node& node_;
};

/// Counts a negative axis from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, int64_t rank);
/// The same for each, and throws on a repeat.
std::vector<int> normalize_axes(const Ints& axes, int64_t rank);

/// By NumPy's rule. Throws if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Counts a negative index from the end. Throws if it is out of range.
inline int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "index {} is out of range for an axis of size {}",
          index, length);
  return index < 0 ? index + length : index;
}

/// Throws UnsupportedError for `feature` unless `supported`.
void require_support(bool supported, std::string_view feature);

}  // namespace smalti::ops
