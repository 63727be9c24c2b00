// transformers' MobileNetV2 and EfficientNet, whose layers it names unlike timm.
#include <algorithm>
#include <cmath>

#include "import/checkpoint/families/families.h"

namespace smalti::import::checkpoint {

void mobilenet_v2(const Layer& model, const Config& config) {
  if (config.count("output_stride") != 32) config.at("output_stride").reject("32");
  const Padding padding = config.flag("tf_padding") ? Padding::kSame : Padding::kHalf;
  const auto unit = [&](const Layer& layer, Features x, int64_t stride, bool activates) {
    x = layer["convolution"].conv(x, {stride, padding, /*has_bias=*/false});
    x = layer["normalization"].batch_norm(x, config.at("layer_norm_eps").number());
    return activates ? layer.activate(x, config.at("hidden_act").text()) : x;
  };
  const auto block = [&](const Layer& layer, Features x, int64_t stride, bool expands) {
    if (expands) x = unit(layer["expand_1x1"], x, 1, true);
    return unit(layer["reduce_1x1"], unit(layer["conv_3x3"], x, stride, true), 1, false);
  };
  const Layer body = model["mobilenet_v2|"];
  const Layer first = body["conv_stem.first_conv"];
  Features x = unit(first, first["convolution"].pixels(), 2, true);
  x = block(body["conv_stem"], x, 1, !config.flag("first_layer_is_expansion"));
  int64_t index = 0;
  for (const int64_t stride : {2, 1, 2, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1}) {
    const Layer layer = body["layer"][index++];
    const Features y = block(layer, x, stride, true);
    x = stride == 1 && y.width == x.width ? layer.add(y, x) : y;
  }
  x = body.global_pool(unit(body["conv_1x1"], x, 1, true));
  classify(model["classifier"], model.op("Flatten", {x}));
}

void keras_efficientnet(const Layer& model, const Config& config) {
  if (config.at("pooling_type").text() != "mean") config.at("pooling_type").reject("\"mean\"");
  const std::string activation = config.at("hidden_act").text();
  const auto unit = [&](const Layer& conv, const Layer& norm, Features x, int64_t stride = 1,
                        Padding padding = Padding::kHalf) {
    return norm.batch_norm(conv.conv(x, {stride, padding, /*has_bias=*/false}),
                           config.at("batch_norm_eps").number());
  };
  const auto is_padded_evenly = [&](int64_t index) {
    return std::ranges::any_of(config.at("depthwise_padding").items(),
                               [&](const JsonValue& one) { return one.number() == index; });
  };
  const Layer body = model["efficientnet|"];
  const Layer stem = body["embeddings.convolution"];
  Features x = unit(stem, body["embeddings.batchnorm"], stem.pixels(), 2, Padding::kLessBefore);
  x = body.activate(x, activation);
  int64_t index = 0;
  for (size_t stage = 0; stage < config.at("in_channels").items().size(); ++stage) {
    const double repeats = std::ceil(config.at("depth_coefficient").number() *
                                     config.count("num_block_repeats", stage));
    for (int64_t repeat = 0; repeat < repeats; ++repeat, ++index) {
      const Layer block = body["encoder.blocks"][index];
      Features y = x;
      if (config.count("expand_ratios", stage) != 1)
        y = block.activate(unit(block["expansion.expand_conv"], block["expansion.expand_bn"], y),
                           activation);
      const int64_t stride = repeat == 0 ? config.count("strides", stage) : 1;
      y = unit(block["depthwise_conv.depthwise_conv"], block["depthwise_conv.depthwise_norm"], y,
               stride,
               stride == 1 || is_padded_evenly(index) ? Padding::kHalf : Padding::kLessBefore);
      y = squeeze_and_excite(block["squeeze_excite"], block.activate(y, activation), activation,
                             "sigmoid");
      y = unit(block["projection.project_conv"], block["projection.project_bn"], y);
      x = repeat > 0 ? block.add(y, x) : y;
    }
  }
  x = body.activate(unit(body["encoder.top_conv"], body["encoder.top_bn"], x), activation);
  classify(model["classifier"], model.op("Flatten", {body.global_pool(x)}));
}

}  // namespace smalti::import::checkpoint
