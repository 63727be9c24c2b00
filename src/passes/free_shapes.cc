// Operators' own rules need numbers, so they serve where no free size takes part. The usual
// operators have rules here for where one does, and any other then leaves its outputs unknown.
#include "passes/free_shapes.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/shape.h"
#include "ops/framework/operator.h"
#include "passes/specialize.h"

namespace smalti::passes {
namespace {

using Dimensions = std::vector<Dimension>;

Dimensions dimensions_of(const Shape& shape) {
  Dimensions axes;
  for (const int64_t size : shape) axes.push_back({size});
  return axes;
}

std::optional<Shape> numbers_in(const FreeShape& axes) {
  Shape shape;
  for (const Dimension& axis : axes.value_or(Dimensions(1))) {
    if (!axis.size) return std::nullopt;
    shape.push_back(*axis.size);
  }
  return shape;
}

Dimensions broadcast(Dimensions a, Dimensions b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto x = a.rbegin(), y = b.rbegin(); y != b.rend(); ++x, ++y) {
    if (x->size == 1 || (!x->size && y->size.value_or(1) != 1)) {
      *x = *y;
    } else if (!x->size && !y->size && x->name != y->name) {
      *x = {};
    }
  }
  return a;
}

/// The product of `above` over that of `below`.
Dimension quotient(Dimensions above, const Dimensions& below) {
  Shape factors;
  Shape divisors;
  for (const Dimension& axis : below) {
    const auto same = std::ranges::find(above, axis.name, &Dimension::name);
    if (axis.size) {
      divisors.push_back(*axis.size);
    } else if (axis.name.empty() || same == above.end()) {
      return {};
    } else {
      above.erase(same);
    }
  }
  for (const Dimension& axis : above) factors.push_back(axis.size.value_or(1));
  std::erase_if(above, [](const Dimension& axis) { return axis.size.has_value(); });
  const int64_t product = element_count(factors);
  const int64_t divisor = element_count(divisors);
  if (above.empty() && divisor > 0) return {product / divisor};
  return above.size() == 1 && product == divisor ? above[0] : Dimension{};
}

class FreeShapes {
 public:
  FreeShapes(const graph::Graph& graph, std::vector<FreeShape> inputs)
      : graph_(graph), shapes_(graph.values.size()) {
    for (size_t id = 0; id < shapes_.size(); ++id) {
      if (graph.values[id].constant) shapes_[id] = dimensions_of(graph.values[id].shape);
    }
    for (size_t i = 0; i < inputs.size(); ++i) shapes_[graph.inputs[i]] = std::move(inputs[i]);
  }

  std::vector<FreeShape> run() {
    for (const graph::Node& node : graph_.nodes) {
      const auto is_unknown = [&](graph::ValueId id) { return id >= 0 && !shapes_[id]; };
      if (node.inputs.empty() || node.outputs[0] < 0 ||
          std::ranges::any_of(node.inputs, is_unknown)) {
        continue;
      }
      node_ = &node;
      fault_in_data([&] {  // a node that these shapes do not suit stays unknown
        if (!by_own_rule(/*for_one_image=*/false)) shapes_[node.outputs[0]] = by_free_rule();
        if (auto sizes = sizes_in_output()) elements_[node.outputs[0]] = *std::move(sizes);
      });
    }
    return shapes_;
  }

 private:
  ops::Args args() const { return {graph_, *node_}; }
  const Dimensions& in(size_t input) const { return *shapes_[node_->inputs.at(input)]; }
  int axis(int64_t otherwise) const {
    return ops::normalize_axis(args().integer("axis", otherwise), std::ssize(in(0)));
  }
  bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::find(names, node_->op) != names.end();
  }

  /// The elements of a short vector of sizes, as far as they are known.
  FreeShape elements(size_t input) const {
    constexpr int64_t kLongest = 64;
    if (!args().has(input) || args().dtype(input) != DType::kInt64) return {};
    const std::optional<Shape> shape = numbers_in(in(input));
    if (!shape || shape->size() > 1 || element_count(*shape) > kLongest) return {};
    if (args().constant(input)) return dimensions_of(args().ints(input));
    const auto found = elements_.find(node_->inputs[input]);
    return found != elements_.end() ? found->second : Dimensions(element_count(*shape));
  }

  /// A list of axes, counted from the start. Throws if it is computed.
  std::vector<int> listed_axes(size_t input, int64_t rank) const {
    require(!args().has(input) || args().constant(input), "the axes are computed");
    return ops::normalize_axes(args().ints(input, "axes").value_or(ops::Ints{}), rank);
  }

  /// For operators on images, the first axis may be free, as it only counts them.
  bool by_own_rule(bool for_one_image) {
    graph::Graph alone = {.nodes = {*node_}};
    std::vector<Shape> shapes;
    for (graph::ValueId& id : alone.nodes[0].inputs) {
      if (id == graph::kAbsent) continue;
      FreeShape axes = shapes_[id];
      if (for_one_image && id == node_->inputs[0]) axes->front() = {1};
      const std::optional<Shape> shape = numbers_in(axes);
      if (!shape) return false;
      id = alone.add_value(graph_.values[id]);
      if (alone.values[id].constant) continue;
      alone.inputs.push_back(id);
      shapes.push_back(*shape);
    }
    for (graph::ValueId& id : alone.nodes[0].outputs) {
      if (id != graph::kAbsent) alone.outputs.push_back(id = alone.add_value(graph_.values[id]));
    }
    const auto inferred = infer_shapes(alone, shapes);
    for (size_t i = 0; i < node_->outputs.size(); ++i) {
      const graph::ValueId id = alone.nodes[0].outputs[i];
      if (id == graph::kAbsent || !inferred[id]) continue;
      Dimensions& axes = shapes_[node_->outputs[i]].emplace(dimensions_of(*inferred[id]));
      if (for_one_image) axes.front() = in(0).front();
    }
    return shapes_[node_->outputs[0]].has_value();
  }

  FreeShape by_free_rule() {
    const ops::Operator& op = ops::operator_of(*node_);
    Dimensions y = in(0);
    const int64_t rank = std::ssize(y);
    if (op.infer == ops::same_shape ||
        is({"BatchNormalization", "InstanceNormalization", "GroupNormalization", "LRN", "Softmax",
            "LogSoftmax", "LpNormalization", "Dropout", "QuantizeLinear", "DequantizeLinear"})) {
      return y;
    }
    if (op.is_elementwise) {
      for (size_t input = 1; input < args().count(); ++input) y = broadcast(y, in(input));
      return y;
    }
    if (rank > 2 && (node_->op.starts_with("Global") ||
                     is({"Conv", "ConvTranspose", "MaxPool", "AveragePool"}))) {
      if (by_own_rule(/*for_one_image=*/true)) return shapes_[node_->outputs[0]];
      std::fill(y.begin() + 2, y.end(),
                node_->op.starts_with("Global") ? Dimension{1} : Dimension{});
      if (node_->op.starts_with("Conv"))
        y[1] = is({"Conv"}) && !in(1).empty() ? in(1)[0] : Dimension{};
      return y;
    }
    if (is({"Shape"})) return Dimensions{{std::ssize(sizes_in_output().value())}};
    if (is({"Expand"}) && elements(1)) return broadcast(y, *elements(1));
    if (is({"Reshape"}) && elements(1)) return reshaped(*elements(1));
    if (is({"Flatten"})) {
      const auto cut = y.begin() + (args().integer("axis", 1) == rank ? rank : axis(1));
      return Dimensions{quotient({y.begin(), cut}, {}), quotient({cut, y.end()}, {})};
    }
    if (is({"Concat"})) return joined();
    if (is({"Gather"})) {
      y.insert(y.erase(y.begin() + axis(0)), in(1).begin(), in(1).end());
      return y;
    }
    if (is({"MatMul", "Gemm"}) && rank >= 2 && in(1).size() >= 2) {
      const Dimensions& w = in(1);
      y = broadcast({y.begin(), y.end() - 2}, {w.begin(), w.end() - 2});
      y.insert(y.end(), {in(0).end()[args().flag("transA") ? -1 : -2],
                         w.end()[args().flag("transB") ? -2 : -1]});
      return y;
    }
    if (is({"Transpose"})) {
      const auto* order = args().attributes().find<ops::Ints>("perm");
      if (order == nullptr) return Dimensions(y.rbegin(), y.rend());
      y.clear();
      for (const int from : ops::normalize_axes(*order, rank)) y.push_back(in(0)[from]);
      return y;
    }
    if (node_->op.starts_with("Reduce") || is({"Squeeze", "Unsqueeze"})) return with_axes_changed();
    if (is({"Slice"}) && (args().has(3) || args().attributes().find<ops::Ints>("axes"))) {
      for (const int cut : listed_axes(3, rank)) y[cut] = {};
      return y;
    }
    return is({"Slice", "Pad", "Resize", "Upsample", "Tile"}) ? Dimensions(rank) : FreeShape();
  }

  Dimensions reshaped(Dimensions wanted) const {
    for (size_t i = 0; i < std::min(wanted.size(), in(0).size()); ++i) {
      if (wanted[i].size == 0 && !args().flag("allowzero")) wanted[i] = in(0)[i];
    }
    const auto rest = std::ranges::find(wanted, -1, &Dimension::size);
    if (rest == wanted.end()) return wanted;
    *rest = {1};
    *rest = quotient(in(0), wanted);
    return wanted;
  }

  Dimensions joined() const {
    Dimensions y = in(0);
    for (size_t input = 1; input < args().count(); ++input) {
      require(in(input).size() == y.size(), "the ranks differ");
      for (int i = 0; i < std::ssize(y); ++i) {
        const Dimension& other = in(input)[i];
        if (i == axis(0)) {
          y[i] = y[i].size && other.size ? Dimension{*y[i].size + *other.size} : Dimension{};
        } else if (other.size || (!y[i].size && y[i].name.empty())) {
          y[i] = other;
        }
      }
    }
    return y;
  }

  FreeShape with_axes_changed() const {
    Dimensions y = in(0);
    constexpr int64_t kAnyRank = 1 << 20;
    const int64_t added = is({"Unsqueeze"}) ? std::ssize(listed_axes(1, kAnyRank)) : 0;
    std::vector<int> axes = listed_axes(1, std::ssize(y) + added);
    if (axes.empty()) return {};
    std::ranges::sort(axes);
    if (added > 0) {
      for (const int at : axes) y.insert(y.begin() + at, {1});
      return y;
    }
    for (auto at = axes.rbegin(); at != axes.rend(); ++at) {
      y[*at] = {1};
      if (!args().flag("keepdims", !is({"Squeeze"}))) y.erase(y.begin() + *at);
    }
    return y;
  }

  /// For the nodes with which exporters take shapes apart and put them together.
  FreeShape sizes_in_output() const {
    if (is({"Shape"})) {
      const int64_t rank = std::ssize(in(0));
      const auto at = [&](int64_t position) {
        return in(0).begin() + std::clamp<int64_t>(position + (position < 0 ? rank : 0), 0, rank);
      };
      const auto first = at(args().integer("start", 0));
      return Dimensions(first, std::max(first, at(args().integer("end", rank))));
    }
    FreeShape sizes = elements(0);
    if (!sizes || is({"Squeeze", "Unsqueeze", "Reshape", "Identity"})) return sizes;
    if (is({"Gather"}) && args().constant(1) && elements(1)) {
      Dimensions picked;
      for (const int64_t index : args().ints(1)) {
        picked.push_back((*sizes)[ops::checked_index(index, std::ssize(*sizes))]);
      }
      return picked;
    }
    if (!is({"Concat"})) return {};
    for (size_t input = 1; input < args().count(); ++input) {
      const FreeShape more = elements(input);
      if (!more) return {};
      sizes->insert(sizes->end(), more->begin(), more->end());
    }
    return sizes;
  }

  const graph::Graph& graph_;
  const graph::Node* node_ = nullptr;
  std::vector<FreeShape> shapes_;
  std::map<graph::ValueId, Dimensions> elements_;
};

}  // namespace

std::vector<FreeShape> infer_free_shapes(const graph::Graph& graph, std::vector<FreeShape> inputs) {
  std::vector<Shape> fixed;
  for (const FreeShape& input : inputs) {
    if (const auto shape = numbers_in(input)) fixed.push_back(*shape);
  }
  if (fixed.size() < inputs.size()) return FreeShapes(graph, std::move(inputs)).run();
  std::vector<FreeShape> shapes;
  for (const auto& shape : infer_shapes(graph, fixed)) {
    shapes.push_back(shape ? dimensions_of(*shape) : FreeShape());
  }
  return shapes;
}

}  // namespace smalti::passes
