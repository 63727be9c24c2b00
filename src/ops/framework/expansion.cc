#include "ops/framework/expansion.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"
#include "graph/builder.h"
#include "ops/framework/evaluate.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

constexpr int kCurrentOpset = 27;

}  // namespace

Ints axes_from(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

const graph::Value& Term::value() const {
  require(id_ != graph::kAbsent, "an input that this case needs is missing");
  return owner_->target_.values[id_];
}

DType Term::dtype() const { return value().dtype; }
Shape Term::shape() const { return value().shape; }
int64_t Term::rank() const { return std::ssize(value().shape); }
int64_t Term::size(int64_t axis) const { return value().shape[normalize_axis(axis, rank())]; }
int64_t Term::count() const { return element_count(value().shape); }

Term Term::apply(std::string_view op, std::initializer_list<Term> others,
                 graph::Attributes attributes) const {
  value();
  std::vector<Term> inputs = {*this};
  inputs.insert(inputs.end(), others);
  return owner_->add(op, inputs, std::move(attributes));
}

Term Term::number(double value) const {
  Tensor scalar(dtype(), {});
  visit(dtype(), [&]<class T>(T /*zero*/) { *static_cast<T*>(scalar.data()) = convert<T>(value); });
  return owner_->tensor_term(std::move(scalar));
}

Term Term::cast(DType to) const {
  return !*this || dtype() == to ? *this : owner_->add("Cast", {this, 1}, {}, to);
}

Term Term::reshape(const Shape& shape) const {
  return shape == value().shape ? *this
                                : apply("Reshape", {owner_->list(shape)}, {{"allowzero", 1}});
}

Term Term::transpose(Ints permutation) const {
  if (permutation == axes_from(0, rank())) return *this;
  return apply("Transpose", {}, {{"perm", std::move(permutation)}});
}

Term Term::move_axis(int64_t from, int64_t to) const {
  Ints permutation = axes_from(0, rank());
  from = normalize_axis(from, rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalize_axis(to, rank()), from);
  return transpose(std::move(permutation));
}

Term Term::unsqueeze(int64_t axis) const {
  Shape sizes = shape();
  sizes.insert(sizes.begin() + normalize_axis(axis, rank() + 1), 1);
  return reshape(sizes);
}

Term Term::broadcast_to(const Shape& shape) const {
  return shape == value().shape ? *this : apply("Expand", {owner_->list(shape)});
}

Term Term::along(int64_t axis, int64_t rank) const {
  if (!*this) return *this;
  if (count() == 1) return reshape({});
  Shape sizes(rank - normalize_axis(axis, rank), 1);
  sizes[0] = count();
  return reshape(sizes);
}

Term Term::slice(int64_t axis, Range range, int64_t step) const {
  if (range.begin == 0 && range.end == size(axis) && step == 1) return *this;
  return apply("Slice", {owner_->list({range.begin}), owner_->list({range.end}),
                         owner_->list({axis}), owner_->list({step})});
}

Term Term::pad(int64_t axis, int64_t before, int64_t after) const {
  if (before == 0 && after == 0) return *this;
  value();
  return apply("Pad", {owner_->list({before, after}), {}, owner_->list({axis})});
}

Term Term::concat(int64_t axis, const Term& after) const {
  return *this ? apply("Concat", {after}, {{"axis", axis}}) : after;
}

Term Term::reduce(std::string_view op, const Ints& axes, bool keep_axes) const {
  return axes.empty() ? *this : apply(op, {}, {{"axes", axes}, {"keepdims", int64_t{keep_axes}}});
}

Term Term::where(const Term& condition, const Term& otherwise) const {
  return condition.apply("Where", {*this, otherwise});
}

void Expansion::result(const Term& term, size_t output) {
  if (!has_output(output)) return;
  const Term typed = term.cast(output_dtype(output));
  typed.value();
  parts_.push_back(graph::identity(target_, typed.id_, node_.outputs[output]));
}

Term Expansion::tensor_term(Tensor tensor) {
  return {this, target_.add_constant(graph::make_constant(std::move(tensor)))};
}

Term Expansion::list(const Ints& values) {
  return tensor_term(Tensor(DType::kInt64, {std::ssize(values)}, values.data()).clone());
}

Term Expansion::count_to(int64_t end) {
  Tensor numbers(DType::kInt64, {end});
  std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), int64_t{0});
  return tensor_term(std::move(numbers));
}

Term Expansion::add(std::string_view op, std::span<const Term> inputs,
                    graph::Attributes attributes) {
  return add_node(op, inputs, std::move(attributes), std::nullopt);
}

Term Expansion::add(std::string_view op, std::span<const Term> inputs, graph::Attributes attributes,
                    DType dtype) {
  return add_node(op, inputs, std::move(attributes), dtype);
}

Term Expansion::add_node(std::string_view op, std::span<const Term> inputs,
                         graph::Attributes attributes, std::optional<DType> dtype) {
  graph::Values ids;
  for (const Term& input : inputs) ids.push_back(input.id_);
  graph::Node part =
      graph::Builder(target_, kCurrentOpset, {std::string(op), node_.origins[0].name})
          .make_node(op, std::move(ids), std::move(attributes), {DType::kFloat32});
  const graph::ValueId id = part.outputs[0];

  // A model's operands reach the parts as they are, so the parts are held to their entries too.
  const Args args(target_, part);
  const Operator& entry = operator_of(part);
  for (size_t input = 0; input < entry.min_inputs; ++input) {
    require(args.has(input), "an input that this case needs is missing");
  }
  // Only a pass can have given a Conv a file's bytes.
  if (op != "Conv" || !args.has(kWeightZero)) check_input_types(args, entry);
  target_.values[id].dtype = dtype ? *dtype : entry.check ? entry.check(args, 0) : args.dtype(0);
  if (is_foldable(args)) {
    evaluate(target_, part);
  } else if (expands(args)) {
    std::vector<graph::Node> inner = expand(target_, part);
    const graph::ValueId source = inner.back().inputs[0];
    parts_.insert(parts_.end(), std::make_move_iterator(inner.begin()),
                  std::make_move_iterator(inner.end() - 1));
    return {this, source};
  } else {
    infer(target_, part);
    parts_.push_back(std::move(part));
  }
  return {this, id};
}

Term Expansion::shared(const std::string& key, std::initializer_list<Term> sources,
                       FunctionRef<Term()> make) {
  std::string full_key = key;
  for (const Term& source : sources) {
    if (source && !source.value().constant) return make();
    full_key += fmt::format(" {}", source ? source.value().constant->id() : 0);
  }
  const graph::ConstantPtr first = sources.begin()->value().constant;
  const graph::ConstantPtr made = first->derived(full_key, [&] {
    graph::ConstantPtr constant = make().value().constant;
    return constant == first ? nullptr : constant;  // it must not keep itself alive
  });
  return made ? Term(this, target_.add_constant(made)) : *sources.begin();
}

std::vector<graph::Node> Expansion::nodes() && {
  for (graph::Node& part : parts_) part.origins = node_.origins;
  return std::move(parts_);
}

}  // namespace smalti::ops
