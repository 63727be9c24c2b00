// ResNet and ResNeXt, with timm's deep stems, pooled shortcuts and channel attention.
#include "import/checkpoint/families/families.h"

namespace smalti::import::checkpoint {
namespace {

Features conv_and_norm(const Layer& conv, const Layer& norm, Features x, int64_t stride) {
  return norm.batch_norm(conv.conv(x, {.stride = stride, .has_bias = false}), 1e-5);
}

Features resnet_stem(const Layer& model, std::string_view activation) {
  const Layer first = model["conv1|embedder.embedder.convolution"];
  const Layer norm = model["bn1|embedder.embedder.normalization"];
  const auto unit = [&](const Layer& conv, const Layer& its_norm, Features x, int64_t stride) {
    return conv.activate(conv_and_norm(conv, its_norm, x, stride), activation);
  };
  Features x;
  if (first[0].exists()) {
    x = unit(first[0], first[1], first[0].pixels(), 2);
    x = unit(first[6], norm, unit(first[3], first[4], x, 1), 1);
  } else {
    x = unit(first, norm, first.pixels(), 2);
  }
  const Layer pool = model["maxpool"];
  if (pool.exists()) return unit(pool[0], pool[1], x, 2);
  return pool.op("MaxPool", {x},
                 {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints(4, 1)}});
}

Features shortcut(const Layer& layer, Features x, int64_t stride) {
  if (!layer.exists()) return x;
  if (!layer[2].exists())
    return conv_and_norm(layer["0|convolution"], layer["1|normalization"], x, stride);
  if (stride > 1) {
    x = layer.op("AveragePool", {x},
                 {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"ceil_mode", 1}});
  }
  return conv_and_norm(layer[1], layer[2], x, 1);
}

/// Efficient channel attention: a convolution along the channels' means.
Features attend_to_channels(const Layer& layer, Features x) {
  const Layer filter = layer["conv.weight"];
  const Features means = layer.reshape(layer.global_pool(x), {0, 1, x.width});
  const Features weights =
      layer.op("Conv", {means, filter.weight()}, {{"pads", Ints(2, filter.shape(3)[2] / 2)}});
  return layer.multiply(x, layer.reshape(layer.activate(weights, "sigmoid"), {0, x.width, 1, 1}));
}

Features residual_block(const Layer& block, const Config& config, Features x, int64_t stride) {
  const std::string activation = config.at("hidden_act").text();
  const int count = block["conv3|layer.2"].exists() ? 3 : 2;
  const int strided = count == 3 && !config.flag("downsample_in_bottleneck") ? 1 : 0;
  Features y = x;
  for (int i = 0; i < count; ++i) {
    if (i > 0) y = block.activate(y, activation);
    y = conv_and_norm(block[fmt::format("conv{}|layer.{}.convolution", i + 1, i)],
                      block[fmt::format("bn{}|layer.{}.normalization", i + 1, i)], y,
                      i == strided ? stride : 1);
  }
  if (block["se.conv"].exists()) {
    y = attend_to_channels(block["se"], y);
  } else if (block["se"].exists()) {
    y = squeeze_and_excite(block["se"], y, "relu", "sigmoid");
  }
  return block.activate(block.add(y, shortcut(block["downsample|shortcut"], x, stride)),
                        activation);
}

}  // namespace

Features resnet_backbone(const Layer& model, const Config& config) {
  Features x = resnet_stem(model, config.at("hidden_act").text());
  const std::vector<JsonValue> depths = config.at("depths|layers").items();
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    int64_t stride = stage > 0 || config.flag("downsample_in_first_stage") ? 2 : 1;
    const Layer blocks = model[fmt::format("layer{}|encoder.stages.{}.layers", stage + 1, stage)];
    for (const Layer& block : blocks.items(depths[stage]))
      x = residual_block(block, config, x, std::exchange(stride, 1));
  }
  return x;
}

void resnet(const Layer& model, const Config& config) {
  const Features map = resnet_backbone(model["resnet|"], config);
  classify(model["fc|classifier.1"], model.op("Flatten", {model.global_pool(map)}));
}

}  // namespace smalti::import::checkpoint
