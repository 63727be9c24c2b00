// DETR. Each image comes at its own size, so there is no padding to mask.
#include <cmath>
#include <numbers>

#include "import/checkpoint/families/families.h"
#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {
namespace {

constexpr double kDetrEpsilon = 1e-5;

/// [height * width, features]: waves down the map in the first half, and across it in the second.
Features sine_positions(const Layer& layer, Features map) {
  const int64_t half = map.width / 2;
  require(map.width % 4 == 0, "the model's width must be a multiple of 4, but is {}", map.width);
  const auto angles_along = [&](int64_t axis) {
    std::vector<float> rates(map.width);
    for (int64_t i = 0; i < half; ++i) {
      rates[(axis - 2) * half + i] =
          2 * std::numbers::pi / std::pow(10000.0, static_cast<double>(i - i % 2) / half);
    }
    const Features ones = layer.op("Expand", {layer.floats({1}), layer.sizes(map, axis, axis + 1)});
    const Features places = layer.op("CumSum", {ones, layer.reshape(layer.ints({0}), {})});
    const Features length = layer.add(layer.op("ReduceSum", {ones}), layer.number(1e-6));
    const Features shares = layer.op("Div", {places, length});
    return layer.multiply(layer.reshape(shares, axis == 2 ? Ints{-1, 1, 1} : Ints{-1, 1}),
                          layer.floats(rates));
  };
  std::vector<float> phases(map.width);  // Every second wave is a cosine.
  for (int64_t i = 1; i < map.width; i += 2) phases[i] = std::numbers::pi / 2;
  const Features down = layer.add(angles_along(2), layer.floats(phases));
  return layer.reshape(layer.op("Sin", {layer.add(down, angles_along(3))}), {-1, map.width});
}

Features detr_backbone(const Layer& layer, const Config& config) {
  config.refuse("dilation");
  const Config backbone = config.part("backbone_config");
  const std::string kind = backbone.at("model_type").text();
  if (kind == "resnet") return resnet_backbone(layer, backbone);
  const auto name = config.find("backbone");
  const auto stride = backbone.find("output_stride");
  if (kind != "timm_backbone" || (stride && stride->number() != 32))
    fail<UnsupportedError>("the backbone \"{}\" is not supported, or not at this stride", kind);
  return resnet_backbone(layer, timm_backbone((name ? *name : backbone.at("backbone")).text()));
}

}  // namespace

void detr(const Layer& model, const Config& config) {
  if (const JsonValue kind = config.at("position_embedding_type"); kind.text() != "sine")
    kind.reject("\"sine\"");
  const Layer body = model["model"];
  const Features map =
      body["input_projection"].conv(detr_backbone(body["backbone.conv_encoder.model"], config));
  const Features positions = sine_positions(body["backbone"], map);

  const auto attend_and_norm = [](const Layer& block, const std::string& name, int64_t heads,
                                  Features x, Features queries, Features keys, Features values) {
    const Features change = attend(block[name], queries, keys, values, {heads});
    return block[name + "_layer_norm"].layer_norm(block.add(x, change), kDetrEpsilon);
  };
  const auto finish = [&](const Layer& block, Features x) {
    const Features change = perceptron(block, x, config.at("activation_function").text());
    return block["final_layer_norm"].layer_norm(block.add(x, change), kDetrEpsilon);
  };

  Features memory = to_tokens(body, map);
  int64_t heads = config.count("encoder_attention_heads");
  for (const Layer& block : body["encoder.layers"].items(config.at("encoder_layers"))) {
    const Features placed = block.add(memory, positions);
    memory =
        finish(block, attend_and_norm(block, "self_attn", heads, memory, placed, placed, memory));
  }

  const Layer learnt = body["query_position_embeddings.weight"];
  const Features queries = learnt_tokens(learnt, memory);
  const Features keys = body.add(memory, positions);
  Features x = body.multiply(queries, body.number(0));
  heads = config.count("decoder_attention_heads");
  for (const Layer& block : body["decoder.layers"].items(config.at("decoder_layers"))) {
    const Features placed = block.add(x, queries);
    x = attend_and_norm(block, "self_attn", heads, x, placed, placed, x);
    x = attend_and_norm(block, "encoder_attn", heads, x, block.add(x, queries), keys, memory);
    x = finish(block, x);
  }
  x = body["decoder.layernorm"].layer_norm(x, kDetrEpsilon);

  const Dimension count = {learnt.shape(2)[0]};
  const Features logits = model["class_labels_classifier"].linear(x);
  model.output("logits", logits, {count, {logits.width}});
  const Layer boxes = model["bbox_predictor.layers"];
  for (const int64_t i : {0, 1, 2})
    x = boxes.activate(boxes[i].linear(x), i < 2 ? "relu" : "sigmoid");
  model.output("pred_boxes", x, {count, {x.width}});
}

}  // namespace smalti::import::checkpoint
