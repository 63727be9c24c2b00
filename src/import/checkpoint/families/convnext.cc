// ConvNeXt and ConvNeXt V2. Channels come last, but for the convolutions.
#include "import/checkpoint/families/families.h"

namespace smalti::import::checkpoint {
namespace {

Features conv_last(const Layer& conv, Features x, const Convolution& options) {
  return conv.channels_last(conv.conv(conv.channels_first(x), options));
}

Convolution by_patches(const Layer& conv) { return {conv["weight"].shape(4)[2], Padding::kNone}; }

/// Global response normalisation: x + weight * x * n + bias, where n is each channel's length
/// over the mean of those.
Features normalize_response(const Layer& layer, Features x) {
  const Features lengths = layer.op("ReduceL2", {x, layer.ints({1, 2})});
  const Features mean = layer.op("ReduceMean", {lengths, layer.ints({3})});
  const Features shares = layer.op("Div", {lengths, layer.add(mean, layer.number(1e-6))});
  const Features factors = layer.add(layer["weight"].scale(shares), layer.number(1));
  return layer.add(layer.multiply(x, factors), layer["bias"].weight(Shape{x.width}));
}

Features convnext_block(const Layer& block, const Config& config, Features x, double epsilon) {
  Features y =
      block["norm|layernorm"].layer_norm(conv_last(block["conv_dw|dwconv"], x, {}), epsilon);
  y = block.activate(block["mlp.fc1|pwconv1"].linear(y), config.at("hidden_act").text());
  if (const Layer response = block["mlp.grn|grn"]; response.exists())
    y = normalize_response(response, y);
  y = block["mlp.fc2|pwconv2"].linear(y);
  const Layer factors = block["layer_scale_parameter|gamma"];
  const auto initial = config.find("layer_scale_init_value");
  return block.add(x,
                   factors.exists() || (initial && initial->number() > 0) ? factors.scale(y) : y);
}

}  // namespace

void convnext(const Layer& model, const Config& config) {
  const Layer body = model["convnext|convnextv2|"];
  const double epsilon = config.at("block_norm_eps").number();
  const Layer first = body["stem.0|embeddings.patch_embeddings"];
  Features x = first.pixels();
  if (body["stem.2"].exists()) {
    x = body["stem.1"].conv(first.conv(x, {.stride = 2}), {.stride = 2});
  } else {
    x = first.conv(x, by_patches(first));
  }
  x = body["stem.2|stem.1|embeddings.layernorm"].layer_norm(body.channels_last(x), epsilon);

  const std::vector<JsonValue> depths = config.at("depths").items();
  for (int64_t index = 0; index < std::ssize(depths); ++index) {
    const Layer stage = body["stages|encoder.stages"][index];
    if (const Layer down = stage["downsample|downsampling_layer"]; index > 0)
      x = conv_last(down[1], down[0].layer_norm(x, epsilon), by_patches(down[1]));
    for (const Layer& block : stage["blocks|layers"].items(depths[index]))
      x = convnext_block(block, config, x, epsilon);
  }

  const bool norms_first = body["norm_pre"].exists();
  const auto norm = [&](Features y) {
    return body["norm_pre|head.norm|layernorm"].layer_norm(y, config.at("layer_norm_eps").number());
  };
  x = norms_first ? body.mean(norm(x), {1, 2}) : norm(body.mean(x, {1, 2}));
  if (const Layer hidden = body["head.pre_logits.fc"]; hidden.exists())
    x = hidden.activate(hidden.linear(x), "gelu");
  classify(model["head.fc|classifier"], x);
}

}  // namespace smalti::import::checkpoint
