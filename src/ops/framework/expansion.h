// Expanding an operator into others, as the standard's function bodies do, but with every
// shape at hand:
//
//   void expand_softsign(Expansion& op) { op.result(op.in(0) / (op.in(0).apply("Abs") + 1)); }
//
// The parts are folded, fused and planned as any other nodes are. Shapes follow at once, so a part
// whose shape would depend on data cannot be used.
#pragma once

#include <initializer_list>
#include <utility>

#include "base/arithmetic.h"
#include "base/function_ref.h"
#include "ops/framework/args.h"

namespace smalti::ops {

class Expansion;

/// A value within an expansion, or an absent one. Axes may count from the end.
class Term {
 public:
  Term() = default;
  explicit operator bool() const { return id_ != graph::kAbsent; }

  DType dtype() const;
  Shape shape() const;
  int64_t rank() const;
  int64_t size(int64_t axis) const;
  /// The number of elements.
  int64_t count() const;

  /// The operator on this and then `others`.
  Term apply(std::string_view op, std::initializer_list<Term> others = {},
             graph::Attributes attributes = {}) const;
  /// A scalar of this one's type.
  Term number(double value) const;

  Term cast(DType to) const;
  /// One size may be -1. A size of 0 means 0.
  Term reshape(const Shape& shape) const;
  Term transpose(Ints permutation) const;
  /// Takes an axis out and puts it in so that it becomes axis `to`.
  Term move_axis(int64_t from, int64_t to) const;
  Term unsqueeze(int64_t axis) const;
  Term broadcast_to(const Shape& shape) const;
  /// A vector or scalar, shaped so that it broadcasts along `axis` of a tensor of that rank.
  Term along(int64_t axis, int64_t rank) const;
  Term slice(int64_t axis, Range range, int64_t step = 1) const;
  /// With zeros. Negative amounts crop.
  Term pad(int64_t axis, int64_t before, int64_t after) const;
  Term concat(int64_t axis, const Term& after) const;
  /// With no axes, nothing is reduced.
  Term reduce(std::string_view op, const Ints& axes, bool keep_axes = true) const;
  /// This where `condition` holds, and elsewhere `otherwise`.
  Term where(const Term& condition, const Term& otherwise) const;

  // Adding or subtracting an absent term, or multiplying by one, changes nothing.
  Term operator+(const Term& other) const { return other ? apply("Add", {other}) : *this; }
  Term operator-(const Term& other) const { return other ? apply("Sub", {other}) : *this; }
  Term operator*(const Term& other) const { return other ? apply("Mul", {other}) : *this; }
  Term operator/(const Term& other) const { return apply("Div", {other}); }
  Term operator+(double other) const { return other == 0 ? *this : *this + number(other); }
  Term operator-(double other) const { return *this + -other; }
  Term operator*(double other) const { return other == 1 ? *this : *this * number(other); }
  Term operator/(double other) const { return other == 1 ? *this : *this / number(other); }
  Term operator<(const Term& other) const { return apply("Less", {other}); }
  Term operator>(const Term& other) const { return apply("Greater", {other}); }
  Term operator<(double other) const { return *this < number(other); }
  Term operator>(double other) const { return *this > number(other); }

 private:
  friend class Expansion;
  Term(Expansion* owner, graph::ValueId id) : owner_(owner), id_(id) {}
  const graph::Value& value() const;

  Expansion* owner_ = nullptr;
  graph::ValueId id_ = graph::kAbsent;
};

/// What an operator's `expand` works with.
class Expansion : public Args {
 public:
  Expansion(graph::Graph& graph, const graph::Node& node) : Args(graph, node), target_(graph) {}

  /// By value, since values move as parts are added.
  Shape shape(size_t input) const { return Args::shape(input); }

  Term in(size_t index) { return {this, node_.input(index)}; }
  /// Does nothing for an output that is not asked for.
  void result(const Term& term, size_t output = 0);

  Term tensor_term(Tensor tensor);
  Term list(const Ints& values);
  /// 0, 1, 2 and so on, in int64.
  Term count_to(int64_t end);

  /// A node of the current opset.
  Term add(std::string_view op, std::span<const Term> inputs, graph::Attributes attributes = {});
  /// The same for an operator that takes its output's type from an attribute.
  Term add(std::string_view op, std::span<const Term> inputs, graph::Attributes attributes,
           DType dtype);

  /// What `make` computes from `sources` alone. Where those are weights, it is computed once for
  /// all plans that use the same `key`.
  Term shared(const std::string& key, std::initializer_list<Term> sources,
              FunctionRef<Term()> make);

  std::vector<graph::Node> nodes() &&;

 private:
  friend class Term;
  Term add_node(std::string_view op, std::span<const Term> inputs, graph::Attributes attributes,
                std::optional<DType> dtype);

  graph::Graph& target_;
  std::vector<graph::Node> parts_;
};

/// The axes [first, end).
Ints axes_from(int64_t first, int64_t end);

}  // namespace smalti::ops
