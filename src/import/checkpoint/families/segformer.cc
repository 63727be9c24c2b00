// SegFormer: four stages of attention at falling sizes, and a head that joins them.
#include "import/checkpoint/families/families.h"
#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {
namespace {

/// transformers passes over the config's layer_norm_eps.
constexpr double kSegformerEpsilon = 1e-5;

/// Tokens as a map with its channels first, of the same height and width as `like`.
Features to_map(const Layer& layer, Features tokens, Features like) {
  const Features shape =
      layer.op("Concat", {layer.ints({0}), layer.sizes(like, 2, 4), layer.ints({tokens.width})},
               {{"axis", 0}});
  return layer.channels_first(layer.op("Reshape", {tokens, shape}));
}

Features mixing_block(const Layer& block, const Config& config, size_t stage, Features x,
                      Features map) {
  Features y = block["layer_norm_1"].layer_norm(x, kSegformerEpsilon);
  Features fewer = y;
  if (const int64_t ratio = config.count("sr_ratios", stage); ratio > 1) {
    const Layer self = block["attention.self"];
    fewer = to_tokens(self, self["sr"].conv(to_map(self, y, map), {ratio, Padding::kNone}));
    fewer = self["layer_norm"].layer_norm(fewer, kSegformerEpsilon);
  }
  x = block.add(
      x, attend(block["attention"], y, fewer, fewer, {config.count("num_attention_heads", stage)}));

  const Layer mlp = block["mlp"];
  y = mlp["dense1"].linear(block["layer_norm_2"].layer_norm(x, kSegformerEpsilon));
  y = mlp.activate(mlp["dwconv.dwconv"].conv(to_map(mlp, y, map)), config.at("hidden_act").text());
  return block.add(x, mlp["dense2"].linear(to_tokens(mlp, y)));
}

}  // namespace

void segformer(const Layer& model, const Config& config) {
  const Layer encoder = model["segformer|"]["encoder"];
  const Layer head = model["decode_head"];
  Features map = encoder["patch_embeddings.0.proj"].pixels();
  Features x;
  std::vector<Features> projected;  // the smallest first
  for (int64_t stage = 0; stage < config.count("num_encoder_blocks"); ++stage) {
    const Layer patches = encoder["patch_embeddings"][stage];
    map = patches["proj"].conv(map, {.stride = config.count("strides", stage)});
    x = patches["layer_norm"].layer_norm(to_tokens(patches, map), kSegformerEpsilon);
    for (const Layer& block : encoder["block"][stage].items(config.item("depths", stage)))
      x = mixing_block(block, config, stage, x, map);
    x = encoder["layer_norm"][stage].layer_norm(x, kSegformerEpsilon);
    map = to_map(encoder, x, map);
    if (!head.exists()) continue;
    Features y = to_map(head, head["linear_c"][stage]["proj"].linear(x), map);
    if (stage > 0) {
      y = head.op("Resize", {y, {}, {}, head.sizes(projected.back(), 2, 4)},
                  {{"mode", "linear"}, {"axes", Ints{2, 3}}});
    }
    projected.insert(projected.begin(), y);
  }
  if (!head.exists()) return classify(model["classifier"], model.mean(x, {1}));

  x = head.op("Concat", projected, {{"axis", 1}});
  x = head["linear_fuse"].conv({x.id, x.width * std::ssize(projected)}, {.has_bias = false});
  x = head["classifier"].conv(head.activate(head["batch_norm"].batch_norm(x, 1e-5), "relu"));
  model.output("logits", x, {{x.width}, {.name = "map_height"}, {.name = "map_width"}});
}

}  // namespace smalti::import::checkpoint
