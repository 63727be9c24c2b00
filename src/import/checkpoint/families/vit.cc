// ViT and DeiT, and all that timm builds from the same class, such as its DINOv2, CLIP and SigLIP.
#include "import/checkpoint/families/families.h"
#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {

void vit(const Layer& model, const Config& config) {
  const Layer body = model["vit|deit|"];
  const Layer embeddings = body["embeddings|"];
  const double epsilon = config.at("layer_norm_eps").number();
  const auto norm_if_any = [&](const Layer& norm, Features x) {
    return norm.exists() ? norm.layer_norm(x, epsilon) : x;
  };

  const Layer patches = embeddings["patch_embed.proj|patch_embeddings.projection"];
  const bool norms_first = body["norm_pre"].exists();
  Features x =
      to_tokens(patches, patches.conv(patches.pixels(config.at("image_size|img_size|input_size")),
                                      {patches["weight"].shape(4)[2], Padding::kNone,
                                       /*has_bias=*/!norms_first}));
  const std::string pool = config.at("global_pool").text();
  std::vector<Features> tokens;
  int64_t prefix = 0;
  for (const char* name : {"cls_token", "dist_token|distillation_token", "reg_token"}) {
    const Layer token = embeddings[name];
    if (!token.exists() && (pool != "token" || prefix > 0)) continue;
    tokens.push_back(learnt_tokens(token, x));
    prefix += token.size() / x.width;
  }
  const Layer positions = embeddings["pos_embed|position_embeddings"];
  const bool places_patches_alone = config.flag("no_embed_class");
  tokens.push_back(places_patches_alone ? positions.add(x, positions.weight()) : x);
  x = join_tokens(embeddings, tokens);
  if (!places_patches_alone) x = positions.add(x, positions.weight());

  x = encode(body["blocks|encoder.layer"], config, norm_if_any(body["norm_pre"], x));
  if (!body["fc_norm"].exists()) x = body["layernorm|norm"].layer_norm(x, epsilon);

  Features pooled;
  if (pool == "token") {
    pooled = token_at(body, x, 0);
  } else if (pool == "avg") {
    pooled = body.mean(tokens_from(body, x, prefix), {1});
  } else {
    if (pool != "map") config.at("global_pool").reject("token, avg or map");
    pooled = pool_by_attention(body["attn_pool"], config, tokens_from(body, x, prefix));
  }
  pooled = norm_if_any(body["fc_norm"], pooled);

  const Layer head = model["head|classifier|cls_classifier"];
  const Layer distilled = model["head_dist|distillation_classifier"];
  if (distilled.exists()) {
    const Features sum = head.add(head.linear(pooled), distilled.linear(token_at(body, x, 1)));
    head.output("logits", head.multiply(sum, head.number(0.5)));
  } else if (head.exists()) {
    head.output("logits", head.linear(pooled));
  }
  if (embeddings["dist_token"].exists())  // timm's features are the mean of the two.
    pooled = body.mean(tokens_from(body, x, 0, 2), {1});
  body.output("embedding", pooled);
  if (const Layer pooler = body["pooler.dense"]; pooler.exists())
    body.output("pooler_output",
                pooler.activate(pooler.linear(pooled), config.at("pooler_act").text()));
}

}  // namespace smalti::import::checkpoint
