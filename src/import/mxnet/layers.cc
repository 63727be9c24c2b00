// Dense layers, activations, normalisations and the heads of classifiers.
#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

float real32(const Builder& b, std::string_view name, double otherwise) {
  return static_cast<float>(b.real(name, otherwise));
}

Results fully_connected(Builder& b) {
  const int64_t width = b.integer("num_hidden");
  const ValueId x = b.input();
  const ValueId weights = b.weight(1, {width, -1});
  const ValueId bias = b.flag("no_bias") ? kAbsent : b.weight(2, {width});
  if (b.flag("flatten", true)) {
    return b.emit("Gemm", {b.emit("Flatten", {x}), weights, bias}, {{"transB", 1}});
  }
  const ValueId product = b.emit("MatMul", {x, b.emit("Transpose", {weights})});
  return bias == kAbsent ? product : b.emit("Add", {product, bias});
}

Results activation(Builder& b) {
  b.text("act_type");
  const std::string_view kind =
      b.choice("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign"});
  return b.emit(kind == "relu"       ? "Relu"
                : kind == "sigmoid"  ? "Sigmoid"
                : kind == "tanh"     ? "Tanh"
                : kind == "softrelu" ? "Softplus"
                                     : "Softsign",
                {b.input()});
}

Results leaky_relu(Builder& b) {
  const ValueId x = b.input();
  const std::string_view kind =
      b.choice("act_type", {"leaky", "rrelu", "prelu", "elu", "selu", "gelu"});
  if (kind == "prelu") return b.emit("PRelu", {x, b.along_axis(b.input(1), x, 1)});
  if (kind == "selu") return b.emit("Selu", {x});
  if (kind == "gelu") return b.emit("Gelu", {x});
  const float slope = kind == "rrelu"
                          ? (real32(b, "lower_bound", 0.125) + real32(b, "upper_bound", 0.334)) / 2
                          : real32(b, "slope", 0.25);
  return b.emit(kind == "elu" ? "Elu" : "LeakyRelu", {x}, {{"alpha", slope}});
}

Results dropout(Builder& b) {
  if (b.real("p", 0.5) > 0) b.choice("mode", {"training"});
  return b.input();
}

/// Applies a layer that works along the axis `usual` along `axis` instead.
ValueId with_axis_at(Builder& b, int64_t axis, int64_t usual, FunctionRef<ValueId(ValueId)> layer) {
  const auto swapped = [&](ValueId x) {
    return axis == usual ? x : b.emit("mxnet::SwapAxes", {x}, {{"axes", Ints{axis, usual}}});
  };
  return swapped(layer(swapped(b.input())));
}

Results batch_norm(Builder& b) {
  if (b.flag("output_mean_var")) fail<UnsupportedError>("output_mean_var");
  return with_axis_at(b, b.integer("axis", 1), 1, [&](ValueId x) {
    // A fixed gamma is 1 whatever is stored.
    const ValueId gamma =
        b.flag("fix_gamma", true)
            ? b.emit("Expand", {b.scalar(1, b.dtype_of(x)), b.shape_of(b.weight(2, {-1}))})
            : b.weight(1, {-1});
    return b.emit("BatchNormalization",
                  {x, gamma, b.weight(2, {-1}), b.weight(3, {-1}), b.weight(4, {-1})},
                  {{"epsilon", real32(b, "eps", 1e-3)}});
  });
}

Results layer_norm(Builder& b) {
  if (b.flag("output_mean_var")) fail<UnsupportedError>("output_mean_var");
  return with_axis_at(b, b.integer("axis", -1), -1, [&](ValueId x) {
    return b.emit("LayerNormalization", {x, b.weight(1, {-1}), b.weight(2, {-1})},
                  {{"epsilon", real32(b, "eps", 1e-5)}});
  });
}

Results instance_norm(Builder& b) {
  return b.emit("InstanceNormalization", {b.input(), b.weight(1, {-1}), b.weight(2, {-1})},
                {{"epsilon", real32(b, "eps", 1e-3)}});
}

Results l2_normalization(Builder& b) {
  const ValueId x = b.input();
  const std::string_view mode = b.choice("mode", {"instance", "channel", "spatial"});
  const Ints axes = mode == "instance" ? Ints{0} : mode == "channel" ? Ints{1} : Ints{0, 1};
  const ValueId sum = b.reduce("ReduceSum", b.emit("Mul", {x, x}), axes,
                               /*others=*/mode != "channel", /*keep=*/true);
  return b.emit("Div", {x, b.emit("Sqrt", {b.with_scalar("Add", sum, b.real("eps", 1e-10))})});
}

Results lrn(Builder& b) {
  return b.emit("LRN", {b.input()},
                {{"size", b.integer("nsize")},
                 {"alpha", real32(b, "alpha", 1e-4)},
                 {"beta", real32(b, "beta", 0.75)},
                 {"bias", real32(b, "knorm", 2)}});
}

ValueId softmax_along(Builder& b, int64_t axis) {
  return b.emit("Softmax", {b.input()}, {{"axis", axis}});
}

Results softmax(Builder& b) {
  if (b.flag("use_length")) fail<UnsupportedError>("use_length");
  ValueId x = b.input();
  const double divisor = b.real("temperature", 1) * (b.node().op == "softmin" ? -1 : 1);
  if (divisor != 1) x = b.with_scalar("Div", x, divisor);
  const ValueId y = b.emit(b.node().op == "log_softmax" ? "LogSoftmax" : "Softmax", {x},
                           {{"axis", b.integer("axis", -1)}});
  return b.cast(y, b.dtype("dtype", b.dtype_of(y)));
}

Results softmax_output(Builder& b) {
  if (b.flag("multi_output")) return softmax_along(b, 1);
  if (b.flag("preserve_shape")) return softmax_along(b, -1);
  const ValueId y = softmax_along(b, 1);
  b.last_node()->opset = 11;  // whose Softmax covers all the axes from there on together
  return y;
}

Results softmax_activation(Builder& b) {
  return softmax_along(b, b.choice("mode", {"instance", "channel"}) == "channel" ? 1 : -1);
}

}  // namespace

Converters layers() {
  return {
      {"FullyConnected", fully_connected, "num_hidden no_bias flatten"},
      {"Activation", activation, "act_type", true},
      {"LeakyReLU", leaky_relu, "act_type slope lower_bound upper_bound", true},
      {"Dropout", dropout, "p mode axes", true},
      {"BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm", batch_norm,
       "axis eps fix_gamma key momentum ndev output_mean_var use_global_stats", true},
      {"LayerNorm", layer_norm, "axis eps output_mean_var", true},
      {"InstanceNorm", instance_norm, "eps", true},
      {"L2Normalization", l2_normalization, "eps mode", true},
      {"LRN", lrn, "alpha beta knorm nsize", true},
      {"softmax log_softmax softmin", softmax, "axis dtype temperature use_length", true},
      {"SoftmaxActivation", softmax_activation, "mode", true},
      {"SoftmaxOutput Softmax", softmax_output, "", true, true},
      {"LinearRegressionOutput MAERegressionOutput SVMOutput",
       [](Builder& b) -> Results { return b.input(); }, "", true, true},
      {"LogisticRegressionOutput",
       [](Builder& b) -> Results { return b.emit("Sigmoid", {b.input()}); }, "", true, true},
  };
}

}  // namespace smalti::import::mxnet
