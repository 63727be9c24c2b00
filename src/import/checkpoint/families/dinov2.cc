// DINOv2 as transformers has it, with registers or without. It takes images of any size.
#include <cmath>

#include "import/checkpoint/families/families.h"
#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {
namespace {

/// The patches' positions, stretched from their square to the map's size as PyTorch's bicubic does.
Features positions_for(const Layer& layer, Features all, Features map, bool antialiases) {
  const int64_t side = std::llround(std::sqrt(layer.shape(3)[1] - 1));
  const Features square = layer.reshape(tokens_from(layer, all, 1), {1, side, side, map.width});
  const Features resized =
      layer.op("Resize", {layer.channels_first(square), {}, {}, layer.sizes(map, 2, 4)},
               {{"mode", "cubic"},
                {"axes", Ints{2, 3}},
                {"antialias", int64_t{antialiases}},
                {"exclude_outside", int64_t{antialiases}},
                {"cubic_coeff_a", antialiases ? -0.5F : -0.75F}});
  return to_tokens(layer, resized);
}

}  // namespace

void dinov2(const Layer& model, const Config& config) {
  const Layer body = model["dinov2|dinov2_with_registers|"];
  const Layer embeddings = body["embeddings"];
  embeddings["mask_token"].ignore();
  const Layer patches = embeddings["patch_embeddings.projection"];
  const Features map =
      patches.conv(patches.pixels(), {patches["weight"].shape(4)[2], Padding::kNone});

  const auto stated = config.find("num_register_tokens");
  const int64_t registers = stated ? stated->integer(0, 1 << 20) : 0;
  const Layer positions = embeddings["position_embeddings"];
  const Features all = positions.weight();
  std::vector tokens = {
      body.add(learnt_tokens(embeddings["cls_token"], map), tokens_from(positions, all, 0, 1))};
  if (registers > 0) tokens.push_back(learnt_tokens(embeddings["register_tokens"], map));
  tokens.push_back(
      body.add(to_tokens(patches, map), positions_for(positions, all, map, stated.has_value())));

  Features x = encode(body["encoder.layer"], config, join_tokens(embeddings, tokens));
  x = body["layernorm"].layer_norm(x, config.at("layer_norm_eps").number());
  const Features first = token_at(body, x, 0);
  if (const Layer head = model["classifier"]; head.exists()) {
    const Features rest = head.mean(tokens_from(head, x, 1 + registers), {1});
    head.output("logits", head.linear({join_tokens(head, {first, rest}).id, 2 * x.width}));
  }
  body.output("embedding", first);
}

}  // namespace smalti::import::checkpoint
