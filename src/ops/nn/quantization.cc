// Quantised operators. Passes take the usual ones to integer kernels. These expansions are for the
// rest, and run on the float32 kernels, with the very sums that integers would give.
#include <bit>
#include <cmath>

#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"
#include "ops/nn/quantization.h"

namespace smalti::ops {
namespace {

constexpr Types kQuantized = kBytes | Types{DType::kInt16, DType::kUint16};
constexpr auto kAllOthers = SmallSet<size_t>::all();

Term as_float(const Term& term) { return term.cast(DType::kFloat32); }

/// A scale or zero point, shaped to broadcast: a vector goes along `axis`.
Term spread(const Term& parameter, int64_t axis, int64_t rank) {
  return as_float(parameter && parameter.rank() <= 1 ? parameter.along(axis, rank) : parameter);
}

Term centred(Expansion& op, const Term& x, const Term& zero, int64_t axis) {
  return op.shared(fmt::format("centred {}", axis), {x, zero},
                   [&] { return as_float(x) - spread(zero, axis, x.rank()); });
}

Term dequantized(const Term& x, const Term& scale, const Term& zero) {
  return (as_float(x) - as_float(zero)) * as_float(scale);
}

/// For the scale and zero point from input `first` on, if all of a tensor of bytes has the same.
std::optional<graph::Attributes> one_grid(const Args& args, size_t first, DType dtype) {
  const auto is_number = [&](size_t input) {
    return args.constant(input) && args.rank(input) <= 1 && element_count(args.shape(input)) == 1;
  };
  if (!kBytes.contains(dtype) || !is_number(first) ||
      (args.has(first + 1) && !is_number(first + 1)))
    return std::nullopt;
  const auto step = static_cast<float>(args.scalar(first));
  const auto zero = static_cast<float>((args.has(first + 1) ? args.scalar(first + 1) : 0) +
                                       (dtype == DType::kInt8 ? 128 : 0));
  if (!std::isnormal(step) || step < 0 || zero < 0 || zero > 255) return std::nullopt;
  return graph::Attributes({{"step", step}, {"zero", zero}});
}

Term dequantized_input(Expansion& op, size_t first) {
  const Term x[] = {op.in(first)};
  const auto grid = x[0] ? one_grid(op, first + 1, x[0].dtype()) : std::nullopt;
  return grid ? op.add("Dequantize", x, *grid, DType::kFloat32)
              : dequantized(x[0], op.in(first + 1), op.in(first + 2));
}

View with_number(Lowering& op, const View& x, kernels::Arithmetic arithmetic, float number) {
  View y = op.temporary(DType::kFloat32, x.shape, x.order());
  emit_arithmetic(op, arithmetic, x, scalar_view(op, number), y);
  return y;
}

/// Adding this rounds all that would not saturate anyway.
constexpr float kNoFractions = 0x1.8p23F;

template <class T>
struct Level {
  int32_t operator()(float x, float step, float offset) const {
    // Near kNoFractions, floats count as their bits do, and those clip in fewer instructions.
    const float biased = x / step + kNoFractions;
    const auto zero = std::bit_cast<int32_t>(offset);
    const auto bits = std::bit_cast<int32_t>(std::isnan(biased) ? offset : biased);
    return std::min(std::max(bits, zero + lowest<T>()), zero + highest<T>()) - zero;
  }
};

struct RealOfLevel {
  float operator()(float x, float step, float offset) const {
    return (static_cast<float>(Level<uint8_t>()(x, step, offset)) + (offset - kNoFractions)) * step;
  }
};

/// Divides, rounds and saturates. `offset` is kNoFractions less the zero point. A result in floats
/// is what the level stands for.
void emit_levels(Lowering& op, const View& x, const View& step, const View& offset) {
  using enum kernels::Arithmetic;
  if (op.output_dtype() == DType::kFloat32) {
    return emit_loop(op, {}, kernels::plain_loop<RealOfLevel, float, float, float, float>,
                     elementwise_output(op), x, step, offset);
  }
  visit(op.output_dtype(), [&]<class T>(T /*zero*/) {
    if constexpr (sizeof(T) <= 2) {
      if (op.backend().is_cpu()) {
        return emit_loop(op, {}, kernels::plain_loop<Level<T>, T, float, float, float>,
                         elementwise_output(op), x, step, offset);
      }
      const AxisOrder order = x.broadcast_to(op.output_shape()).order();
      const View steps = op.temporary(DType::kFloat32, op.output_shape(), order);
      const View levels = op.temporary(DType::kFloat32, op.output_shape(), order);
      emit_arithmetic(op, kDiv, x, step, steps);
      emit_arithmetic(op, kSub, with_number(op, steps, kAdd, kNoFractions), offset, levels,
                      {kernels::Function::kClip, lowest<T>(), highest<T>()});
      op.alias(0, cast(op, levels, op.output_dtype()));
    }
  });
}

/// Where passes leave one: at a model's inputs and outputs, and on the GPU.
void lower_on_grid(Lowering& op) {
  using enum kernels::Arithmetic;
  const auto [step, zero] = grid_of(op);
  const bool is_signed = op.dtype(0) == DType::kInt8 || op.output_dtype() == DType::kInt8;
  const float stored_zero = is_signed ? zero - 128 : zero;
  if (op.dtype(0) == DType::kFloat32) {
    return emit_levels(op, op.input(0), scalar_view(op, step),
                       scalar_view(op, kNoFractions - stored_zero));
  }
  if (op.dtype(0) == DType::kUint8 && op.backend().is_cpu()) {
    View levels = op.input(0);
    levels.grid = {step, zero};
    return op.alias(0, widened(op, levels));
  }
  const View floats = cast(op, op.input(0), DType::kFloat32);
  op.alias(0, with_number(op, with_number(op, floats, kSub, stored_zero), kMul, step));
}

Operator on_grid(std::string_view name) {
  return {.name = name,
          .is_elementwise = true,
          .infer = same_shape,
          .lower = lower_on_grid,
          .internal = true};
}

/// For any scales and zero points. Without a step, `x` is in steps already.
Term quantized(Expansion& op, const Term& x, const Term& step, const Term& zero, DType dtype) {
  const Term inputs[] = {x, step ? step : x.number(1), x.number(kNoFractions) - as_float(zero)};
  return op.add("Levels", inputs, {}, dtype);
}

/// Ends an operator whose output's scale and zero point are the inputs from `first` on.
void requantize(Expansion& op, const Term& real, size_t first) {
  const auto grid = one_grid(op, first, op.output_dtype());
  op.result(grid
                ? op.add("Quantize", {&real, 1}, *grid, op.output_dtype())
                : quantized(op, real, as_float(op.in(first)), op.in(first + 1), op.output_dtype()));
}

Term parameter(Expansion& op, size_t input) {
  const int64_t block = op.integer("block_size", 0);
  if (!op.has(input) || block <= 0) return spread(op.in(input), op.integer("axis", 1), op.rank(0));
  const int axis = op.axis(1);
  const Term blocks = op.count_to(op.shape(0)[axis]) / op.list({block});
  return as_float(op.in(input)).apply("Gather", {blocks}, {{"axis", axis}});
}

template <size_t kZeroPoint>
DType check_quantized_output(const Args& args, size_t /*output*/) {
  const DType otherwise = kQuantized.contains(args.dtype(0)) ? args.dtype(0) : DType::kUint8;
  const DType dtype =
      args.type("output_dtype", args.has(kZeroPoint) ? args.dtype(kZeroPoint) : otherwise);
  require(kQuantized.contains(dtype), "it cannot quantise to {}", name_of(dtype));
  return dtype;
}

void expand_quantize(Expansion& op) {
  if (one_grid(op, 1, op.output_dtype())) return requantize(op, as_float(op.in(0)), 1);
  op.result(
      quantized(op, as_float(op.in(0)), parameter(op, 1), parameter(op, 2), op.output_dtype()));
}

void expand_dequantize(Expansion& op) {
  if (one_grid(op, 1, op.dtype(0))) return op.result(dequantized_input(op, 0));
  op.result(dequantized(op.in(0), parameter(op, 1), parameter(op, 2)));
}

/// To uint8 and back.
void expand_fake_quantize(Expansion& op) {
  const Term x = op.in(0);
  if (const auto grid = one_grid(op, 1, DType::kUint8)) {
    const Term bytes = op.add("Quantize", {&x, 1}, *grid, DType::kUint8);
    return op.result(op.add("Dequantize", {&bytes, 1}, *grid, DType::kFloat32));
  }
  op.result(quantized(op, x, parameter(op, 1), parameter(op, 2), DType::kFloat32));
}

struct Dynamic {
  Dynamic(Expansion& op, const Term& x) {
    const auto extreme = [&](std::string_view reduction, std::string_view choice) {
      return x.reduce(reduction, axes_from(0, x.rank()), false).apply(choice, {x.number(0)});
    };
    const Term least = extreme("ReduceMin", "Min");
    const Term range = extreme("ReduceMax", "Max") - least;
    scale = (range / 255).where(range > 0, x.number(1));
    zero = quantized(op, least.apply("Neg"), scale, {}, DType::kUint8);
    bytes = quantized(op, x, scale, zero, DType::kUint8);
  }

  Term scale;
  Term zero;
  Term bytes;
};

void expand_dynamic(Expansion& op) {
  const Dynamic dynamic(op, op.in(0));
  op.result(dynamic.bytes);
  op.result(dynamic.scale, 1);
  op.result(dynamic.zero, 2);
}

/// A product of centred bytes in int32. Float32 holds sums up to 2^24 exactly, so where `depth`
/// terms could pass that, the left operand is cut into smaller digits.
Term exact_product(Term left, int64_t depth, FunctionRef<Term(const Term&)> multiply) {
  double base = 256;
  while (base > 2 && base * 255 * static_cast<double>(depth) > 0x1p24) base /= 2;
  Term sum;
  for (double weight = 1;; weight *= base) {
    const bool is_last = weight * base >= 256;
    const Term rest = is_last ? Term() : (left / base).apply("Floor");
    sum = multiply(is_last ? left : left - rest * base).cast(DType::kInt32) * weight + sum;
    if (is_last) return sum;
    left = rest;
  }
}

void require_bytes(std::initializer_list<Term> operands) {
  for (const Term& operand : operands) {
    require(kBytes.contains(operand.dtype()), "an operand is {}, not of bytes",
            name_of(operand.dtype()));
  }
}

Term integer_matmul(Expansion& op, const Term& a, const Term& a_zero, const Term& b,
                    const Term& b_zero) {
  require_bytes({a, b});
  const Term left = centred(op, a, a_zero, -2);
  const int64_t depth = a.size(-1), down = b.rank() == 1 ? 0 : -2;
  require(b.size(down) == depth, "the first input has {} columns, but the second has {} rows",
          depth, b.size(down));
  // A slice of 256 terms needs only one digit.
  const int64_t slices = std::clamp<int64_t>(ceil_div(depth, 256), 1, 16);
  Term sum;
  for (int64_t i = 0; i < slices; ++i) {
    const Range terms = share(depth, slices, i);
    const Term right = op.shared(fmt::format("slice {}", i), {b, b_zero}, [&] {
      return as_float(b.slice(down, terms)) - spread(b_zero, -1, b.rank());
    });
    sum = exact_product(left.slice(-1, terms), terms.size(),
                        [&](const Term& digits) {
                          return digits.apply("MatMul", {right}, {{"exact", 1}});
                        }) +
          sum;
  }
  return sum;
}

Term integer_conv(Expansion& op, const Term& x_zero, const Term& w, const Term& w_zero) {
  require_bytes({w});
  graph::Attributes attributes = op.attributes();
  attributes.set("exact", 1);
  const Term filters = centred(op, w, w_zero, 0);
  const int64_t depth = w.count() / std::max<int64_t>(w.size(0), 1);
  return exact_product(centred(op, op.in(0), x_zero, 1), depth, [&](const Term& x) {
    const Term inputs[] = {x, filters};
    return op.add("Conv", inputs, attributes);
  });
}

Term product_scale(const Term& sums, const Term& a_scale, const Term& b_scale) {
  return spread(a_scale, -2, sums.rank()) * spread(b_scale, -1, sums.rank());
}

void expand_linear_matmul(Expansion& op) {
  // Attention's products. In floats, the values around them need not become bytes.
  if (one_grid(op, 1, op.dtype(0)) && one_grid(op, 4, op.dtype(3)) &&
      one_grid(op, 6, op.output_dtype())) {
    return requantize(op, dequantized_input(op, 0).apply("MatMul", {dequantized_input(op, 3)}), 6);
  }
  const Term sums = integer_matmul(op, op.in(0), op.in(2), op.in(3), op.in(5));
  const Term scale = product_scale(sums, op.in(1), op.in(4)) / spread(op.in(6), -2, sums.rank());
  op.result(quantized(op, as_float(sums) * scale, {}, spread(op.in(7), -2, sums.rank()),
                      op.output_dtype()));
}

void expand_linear_conv(Expansion& op) {
  const int64_t rank = op.rank(0);
  const Term sums = integer_conv(op, op.in(2), op.in(3), op.in(5)) + op.in(8).along(1, rank);
  const Term scale = as_float(op.in(1)) * spread(op.in(4), 1, rank) / as_float(op.in(6));
  op.result(quantized(op, as_float(sums) * scale, {}, op.in(7), op.output_dtype()));
}

void expand_linear_gemm(Expansion& op) {
  const auto operand = [&](size_t input, std::string_view flag) {
    return !op.flag(flag) ? op.in(input) : op.shared("transposed", {op.in(input)}, [&] {
      return op.in(input).transpose({1, 0});
    });
  };
  const Term sums =
      integer_matmul(op, operand(0, "transA"), op.in(2), operand(3, "transB"), op.in(5)) + op.in(6);
  const Term scale = product_scale(sums, op.in(1), op.in(4)) * op.real("alpha", 1);
  if (!op.has(7)) return op.result(as_float(sums) * scale);
  op.result(quantized(op, as_float(sums) * (scale / as_float(op.in(7))), {}, op.in(8),
                      op.output_dtype()));
}

void expand_matmul_to_float(Expansion& op) {
  const Term sums = integer_matmul(op, op.in(0), op.in(4), op.in(1), op.in(5));
  op.result(as_float(sums) * product_scale(sums, op.in(2), op.in(3)) + op.in(6));
}

void expand_dynamic_matmul(Expansion& op) {
  const Dynamic a(op, op.in(0));
  const Term sums = integer_matmul(op, a.bytes, a.zero, op.in(1), op.in(3));
  op.result(as_float(sums) * product_scale(sums, a.scale, op.in(2)) + op.in(4));
}

/// The numbers of `bits` bits in each row of bytes, the lowest first.
Term unpacked(Expansion& op, const Term& bytes, int64_t rows, int64_t bits) {
  const double base = std::exp2(bits);
  Ints places;
  for (int64_t shift = 0; shift < 8; shift += bits) places.push_back(1 << shift);
  const Term shifted =
      (as_float(bytes.reshape({-1, 1})) / as_float(op.list(places))).apply("Floor");
  return (shifted - (shifted / base).apply("Floor") * base).reshape({rows, -1});
}

/// Weights of a few bits, with a scale for each block of each column. They become floats.
void expand_matmul_n_bits(Expansion& op) {
  const int64_t depth = op.integer("K", 0);
  const int64_t columns = op.integer("N", 0);
  const int64_t bits = op.integer("bits", 4);
  const int64_t block = op.integer("block_size", 0);
  require_support(!op.has(4) && (bits == 2 || bits == 4 || bits == 8),
                  "g_idx, or such a width of bits");
  require(depth > 0 && columns > 0 && block > 0 && op.dtype(1) == DType::kUint8,
          "K, N and block_size must be above 0, and the weights uint8");
  const int64_t blocks = (depth - 1) / block + 1;
  const Term weights = op.shared(
      fmt::format("blocks {} {} {} {}", depth, columns, bits, block),
      {op.in(1), op.in(2), op.in(3)}, [&] {
        const Term scale = as_float(op.in(2)).reshape({columns, blocks, 1});
        Term zero = scale.number(std::exp2(bits - 1));
        if (const Term given = op.in(3)) {
          zero = given.dtype() == DType::kUint8
                     ? unpacked(op, given, columns, bits).slice(1, {0, blocks})
                     : as_float(given);
          zero = zero.reshape({columns, blocks, 1});
        }
        const Term levels = unpacked(op, op.in(1), columns, bits).reshape({columns, blocks, block});
        return ((levels - zero) * scale).reshape({columns, -1}).slice(1, {0, depth});
      });
  op.result(op.in(0).apply("MatMul", {weights}, {{"transB", 1}}) + op.in(5));
}

/// QLinearX is X between dequantising and quantising.
template <size_t kOperands>
void expand_wrapped(Expansion& op) {
  std::vector<Term> operands;
  operands.reserve(kOperands);
  for (size_t i = 0; i < kOperands; ++i) operands.push_back(dequantized_input(op, 3 * i));
  const bool channels_last = op.flag("channels_last");
  if (channels_last) operands[0] = operands[0].move_axis(-1, 1);
  const std::string name = op.node().op.substr(std::string_view("com.microsoft.QLinear").size());
  const Term y = op.add(name, operands, op.attributes());
  requantize(op, channels_last ? y.move_axis(1, -1) : y, 3 * kOperands);
}

template <size_t kOperands>
Operator wrapped(std::string_view name, std::string_view attributes = "") {
  return {.name = name,
          .max_inputs = 3 * kOperands + 2,
          .attributes = attributes,
          .types = kBytes,
          .own_types = kAllOthers,
          .expand = expand_wrapped<kOperands>};
}

void expand_linear_softmax(Expansion& op) {
  const Term x = dequantized_input(op, 0);
  const int axis = op.axis(-1);
  Shape merged = x.shape();
  if (op.integer("opset", 13) < 13) {
    merged.resize(axis);
    merged.push_back(-1);
  }
  requantize(op, x.reshape(merged).apply("Softmax", {}, {{"axis", axis}}).reshape(x.shape()), 3);
}

void expand_linear_where(Expansion& op) {
  requantize(op, dequantized_input(op, 1).where(op.in(0), dequantized_input(op, 4)), 7);
}

void expand_linear_concat(Expansion& op) {
  std::vector<Term> operands;
  for (size_t first = 2; first < op.count(); first += 3)
    operands.push_back(dequantized_input(op, first));
  requantize(op, op.add("Concat", operands, op.attributes()), 0);
}

Operator quantize(std::string_view name) {
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 3,
          .attributes = "axis block_size output_dtype precision saturate",
          .types = kFloat | Types{DType::kInt32},
          .own_types = kAllOthers,
          .check = check_quantized_output<2>,
          .expand = expand_quantize};
}

Operator dequantize(std::string_view name) {
  return {
      .name = name,
      .min_inputs = 2,
      .max_inputs = 3,
      .attributes = "axis block_size output_dtype",
      .types = kQuantized | Types{DType::kInt32},
      .own_types = kAllOthers,
      .check = [](const Args& args, size_t) { return args.type("output_dtype", args.dtype(1)); },
      .expand = expand_dequantize};
}

Operator on_bytes(std::string_view name, size_t min_inputs, size_t max_inputs,
                  DType (*check)(const Args&, size_t), void (*expand)(Expansion&),
                  std::string_view attributes = "") {
  return {.name = name,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .attributes = attributes,
          .types = kBytes,
          .own_types = kAllOthers,
          .check = check,
          .expand = expand};
}

}  // namespace

Family quantization() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  return {
      on_grid("Quantize"),
      on_grid("Dequantize"),
      {.name = "Levels",
       .min_inputs = 3,
       .is_elementwise = true,
       .infer = infer_broadcast,
       .lower = [](Lowering& op) { emit_levels(op, op.input(0), op.input(1), op.input(2)); },
       .internal = true},
      {.name = "FakeQuantize", .min_inputs = 3, .expand = expand_fake_quantize, .internal = true},
      quantize("QuantizeLinear"),
      quantize("com.microsoft.QuantizeLinear"),
      dequantize("DequantizeLinear"),
      dequantize("com.microsoft.DequantizeLinear"),
      {.name = "DynamicQuantizeLinear",
       .max_outputs = 3,
       .types = kFloat,
       .check = [](const Args&, size_t i) { return i == 1 ? DType::kFloat32 : DType::kUint8; },
       .expand = expand_dynamic},
      on_bytes("MatMulInteger", 2, 4, always<DType::kInt32>,
               [](Expansion& op) {
                 op.result(integer_matmul(op, op.in(0), op.in(2), op.in(1), op.in(3)));
               }),
      on_bytes(
          "ConvInteger", 2, 4, always<DType::kInt32>,
          [](Expansion& op) { op.result(integer_conv(op, op.in(2), op.in(1), op.in(3))); }, kConv),
      on_bytes("QLinearMatMul", 8, 8, check_quantized_output<7>, expand_linear_matmul),
      on_bytes("QLinearConv", 8, 9, check_quantized_output<7>, expand_linear_conv, kConv),
      on_bytes(
          "com.microsoft.QGemm", 6, 9,
          [](const Args& args, size_t i) {
            return args.has(7) ? check_quantized_output<8>(args, i) : DType::kFloat32;
          },
          expand_linear_gemm, "alpha transA transB"),
      on_bytes(
          "com.microsoft.MatMulIntegerToFloat", 4, 7,
          [](const Args& args, size_t) { return args.dtype(2); }, expand_matmul_to_float),
      {.name = "com.microsoft.DynamicQuantizeMatMul",
       .min_inputs = 3,
       .max_inputs = 5,
       .types = kFloat,
       .own_types = kAllOthers,
       .expand = expand_dynamic_matmul},
      {.name = "com.microsoft.MatMulNBits",
       .min_inputs = 3,
       .max_inputs = 6,
       .attributes = "K N accuracy_level bits block_size",
       .types = kFloat,
       .own_types = {1, 3, 4},
       .expand = expand_matmul_n_bits},
      wrapped<2>("com.microsoft.QLinearAdd"),
      wrapped<2>("com.microsoft.QLinearMul"),
      wrapped<1>("com.microsoft.QLinearSigmoid"),
      wrapped<1>("com.microsoft.QLinearLeakyRelu", "alpha"),
      wrapped<1>("com.microsoft.QLinearGlobalAveragePool", "channels_last"),
      wrapped<1>("com.microsoft.QLinearAveragePool",
                 "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"),
      on_bytes("com.microsoft.QLinearSoftmax", 2, 5, nullptr, expand_linear_softmax, "axis opset"),
      {.name = "com.microsoft.QLinearWhere",
       .min_inputs = 9,
       .max_inputs = 9,
       .types = kBool,
       .own_types = kAllOthers,
       .check = check_quantized_output<8>,
       .expand = expand_linear_where},
      {.name = "com.microsoft.QLinearConcat",
       .min_inputs = 5,
       .max_inputs = kUnbounded,
       .attributes = "axis",
       .types = kFloat,
       .own_types = kAllOthers,
       .check = check_quantized_output<1>,
       .expand = expand_linear_concat},
  };
}

}  // namespace smalti::ops
