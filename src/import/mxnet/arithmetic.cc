// Operators on one element at a time, reductions and products.
#include <algorithm>
#include <cmath>
#include <string>

#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

/// An ONNX operator, and MXNet's names for it.
struct Spelling {
  std::string_view op;
  std::string_view names;
};

constexpr Spelling kUnary[] = {
    {"Identity", "_copy identity BlockGrad stop_gradient MakeLoss make_loss"},
    {"Abs", "abs"},
    {"Acos", "arccos"},
    {"Acosh", "arccosh"},
    {"Asin", "arcsin"},
    {"Asinh", "arcsinh"},
    {"Atan", "arctan"},
    {"Atanh", "arctanh"},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Cosh", "cosh"},
    {"Erf", "erf"},
    {"Exp", "exp"},
    {"Floor", "floor"},
    {"Log", "log"},
    {"Neg", "negative"},
    {"Reciprocal", "reciprocal"},
    {"Relu", "relu"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign"},
    {"Sin", "sin"},
    {"Sinh", "sinh"},
    {"Softsign", "softsign"},
    {"Sqrt", "sqrt"},
    {"Tan", "tan"},
    {"Tanh", "tanh"},
};

/// Those that end in "scalar" take an attribute in place of one operand.
constexpr Spelling kBinary[] = {
    {"Add", "elemwise_add _Plus _plus _add _grad_add"},
    {"Add", "broadcast_add broadcast_plus"},
    {"Add", "_plus_scalar _PlusScalar"},
    {"Sub", "elemwise_sub _Minus _minus _sub"},
    {"Sub", "broadcast_sub broadcast_minus"},
    {"Sub", "_minus_scalar _MinusScalar _rminus_scalar _RMinusScalar"},
    {"Mul", "elemwise_mul _Mul _mul"},
    {"Mul", "broadcast_mul"},
    {"Mul", "_mul_scalar _MulScalar"},
    {"Div", "elemwise_div _Div _div"},
    {"Div", "broadcast_div"},
    {"Div", "_div_scalar _DivScalar _rdiv_scalar _RDivScalar"},
    {"Mod", "_mod _Mod broadcast_mod _mod_scalar _ModScalar _rmod_scalar _RModScalar"},
    {"Pow",
     "_power _Power broadcast_power _power_scalar _PowerScalar _rpower_scalar _RPowerScalar"},
    {"Max", "_maximum _Maximum broadcast_maximum"},
    {"Min", "_minimum _Minimum broadcast_minimum"},
    {"Equal", "_equal broadcast_equal _equal_scalar"},
    {"NotEqual", "_not_equal broadcast_not_equal _not_equal_scalar"},
    {"Greater", "_greater broadcast_greater _greater_scalar"},
    {"GreaterOrEqual", "_greater_equal broadcast_greater_equal _greater_equal_scalar"},
    {"Less", "_lesser broadcast_lesser _lesser_scalar"},
    {"LessOrEqual", "_lesser_equal broadcast_lesser_equal _lesser_equal_scalar"},
    {"And", "_logical_and broadcast_logical_and _logical_and_scalar"},
    {"Or", "_logical_or broadcast_logical_or _logical_or_scalar"},
    {"Xor", "_logical_xor broadcast_logical_xor _logical_xor_scalar"},
};

constexpr Spelling kReductions[] = {{"ReduceSum", "sum sum_axis"},
                                    {"ReduceMean", "mean"},
                                    {"ReduceProd", "prod"},
                                    {"ReduceMax", "max max_axis"},
                                    {"ReduceMin", "min min_axis"}};

std::string_view onnx_name(const Builder& b, std::span<const Spelling> spellings) {
  const auto fits = [&](const Spelling& one) { return is_among(b.node().op, one.names); };
  return std::find_if(spellings.begin(), spellings.end(), fits)->op;
}

Results unary(Builder& b) { return b.emit(onnx_name(b, kUnary), {b.input()}); }

ValueId predicate(Builder& b, std::string_view op, const Values& operands) {
  return b.emit(op, operands, {}, {DType::kBool})[0];
}

/// Takes the divisor's sign, and is 0 where the divisor is.
ValueId modulo(Builder& b, ValueId x, ValueId y) {
  const ValueId zero = b.scalar(0, b.dtype_of(x));
  const auto unless_zero = [&](ValueId value, ValueId otherwise) {
    const ValueId is_zero = predicate(b, "Equal", {y, zero});
    return b.emit("Where", {is_zero, otherwise, value}, {}, {b.dtype_of(x)})[0];
  };
  return unless_zero(b.emit("Mod", {x, unless_zero(y, b.scalar(1, b.dtype_of(x)))}), zero);
}

Results binary(Builder& b) {
  const std::string& name = b.node().op;
  const std::string_view op = onnx_name(b, kBinary);
  ValueId x = b.input();
  const DType type = b.dtype_of(x);
  ValueId y = name.ends_with("calar") ? b.scalar(b.real("scalar"), type) : b.input(1);
  if (name.starts_with("_r") || name.starts_with("_R")) std::swap(x, y);

  if (op == "Mod") return modulo(b, x, y);
  if (is_among(op, "Add Sub Mul Div Pow Max Min")) return b.emit(op, {x, y});
  // Truth values have the operands' type.
  if (is_among(op, "And Or Xor")) {
    return b.cast(predicate(b, op, {b.cast(x, DType::kBool), b.cast(y, DType::kBool)}), type);
  }
  if (op == "NotEqual") return b.cast(b.emit("Not", {predicate(b, "Equal", {x, y})}), type);
  return b.cast(predicate(b, op, {x, y}), type);
}

Results maximum_scalar(Builder& b) { return b.with_scalar("Clip", b.input(), b.real("scalar")); }

Results minimum_scalar(Builder& b) {
  Values operands = {b.input(), kAbsent};
  // ReLU6 is often a maximum and then a minimum. As one Clip, it fuses with its convolution.
  if (const graph::Node* last = b.last_node(); last != nullptr && last->op == "Clip" &&
                                               last->outputs[0] == operands[0] &&
                                               last->inputs.size() == 2) {
    operands = last->inputs;
  }
  operands.push_back(b.scalar(b.real("scalar"), b.dtype_of(operands[0])));
  return b.emit("Clip", operands);
}

Results clip(Builder& b) {
  const ValueId x = b.input();
  return b.emit("Clip", {x, b.scalar(b.real("a_min"), b.dtype_of(x)),
                         b.scalar(b.real("a_max"), b.dtype_of(x))});
}

/// Halves go away from zero, where ONNX's Round takes them to the even side.
Results round(Builder& b) {
  const ValueId size = b.emit("Abs", {b.input()});
  const ValueId whole = b.emit("Floor", {size});
  const DType type = b.dtype_of(size);
  const ValueId goes_up =
      predicate(b, "GreaterOrEqual", {b.emit("Sub", {size, whole}), b.scalar(0.5, type)});
  return b.emit("Mul",
                {b.emit("Add", {whole, b.cast(goes_up, type)}), b.emit("Sign", {b.input()})});
}

Results logical_not(Builder& b) {
  return b.cast(b.emit("Not", {b.cast(b.input(), DType::kBool)}), b.dtype_of(b.input()));
}

Results hard_sigmoid(Builder& b) {
  return b.emit("HardSigmoid", {b.input()},
                {{"alpha", static_cast<float>(b.real("alpha", 0.2))},
                 {"beta", static_cast<float>(b.real("beta", 0.5))}});
}

Results where(Builder& b) {
  const ValueId x = b.input(1);
  const ValueId condition = b.along_axis(b.cast(b.input(0), DType::kBool), x, 0);
  return b.emit("Where", {condition, x, b.input(2)}, {}, {b.dtype_of(x)});
}

ValueId reduce_as_asked(Builder& b, std::string_view op, ValueId x) {
  const Ints axes = b.ints("axis");
  return b.at_least_1d(
      b.reduce(op, x, axes, axes.empty() || b.flag("exclude"), b.flag("keepdims")));
}

Results reduction(Builder& b) { return reduce_as_asked(b, onnx_name(b, kReductions), b.input()); }

Results norm(Builder& b) {
  const ValueId x = b.input();
  if (b.choice("ord", {"2", "1"}) == "1") {
    return reduce_as_asked(b, "ReduceSum", b.emit("Abs", {x}));
  }
  return b.emit("Sqrt", {reduce_as_asked(b, "ReduceSum", b.emit("Mul", {x, x}))});
}

Results batch_dot(Builder& b) {
  const auto operand = [&](size_t index, std::string_view transposed) {
    if (!b.flag(transposed)) return b.input(index);
    return b.emit("mxnet::SwapAxes", {b.input(index)}, {{"axes", Ints{-2, -1}}});
  };
  return b.emit("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")});
}

}  // namespace

Converters arithmetic() {
  Converters all = {
      {"_maximum_scalar _MaximumScalar", maximum_scalar, "scalar is_int", true},
      {"_minimum_scalar _MinimumScalar", minimum_scalar, "scalar is_int", true},
      {"clip", clip, "a_min a_max", true},
      {"hard_sigmoid", hard_sigmoid, "alpha beta", true},
      {"logical_not", logical_not, "", true},
      {"round", round, "", true},
      {"square", [](Builder& b) -> Results { return b.with_scalar("Pow", b.input(), 2); }, "",
       true},
      {"rsqrt",
       [](Builder& b) -> Results { return b.emit("Reciprocal", {b.emit("Sqrt", {b.input()})}); },
       "", true},
      {"Cast cast", [](Builder& b) -> Results { return b.cast(b.input(), b.dtype("dtype")); },
       "dtype", true},
      {"add_n ElementWiseSum", [](Builder& b) -> Results { return b.emit("Sum", b.inputs()); },
       "num_args", true},
      {"where", where},
      {"norm", norm, "ord axis keepdims"},
      {"batch_dot", batch_dot, "transpose_a transpose_b"},
  };
  for (const Spelling& one : kUnary) all.push_back({one.names, unary, "", true});
  for (const Spelling& one : kBinary) {
    all.push_back({one.names, binary, "", one.names.find("broadcast") == std::string_view::npos});
  }
  for (const Spelling& one : kReductions) {
    all.push_back({one.names, reduction, "axis keepdims exclude"});
  }
  return all;
}

}  // namespace smalti::import::mxnet
