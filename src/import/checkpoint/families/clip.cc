// CLIP and SigLIP: a tower for images and one for text, or the first alone.
#include "import/checkpoint/families/families.h"
#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {
namespace {

Features final_norm(const Layer& norm, const Config& config, Features x) {
  return norm.layer_norm(x, config.at("layer_norm_eps").number());
}

Features image_tokens(const Layer& tower, const Config& config, bool is_clip) {
  const Layer embeddings = tower["embeddings"];
  embeddings["position_ids"].ignore();
  const Layer patches = embeddings["patch_embedding"];
  Features x = to_tokens(patches, patches.conv(patches.pixels(config.at("image_size")),
                                               {patches["weight"].shape(4)[2], Padding::kNone,
                                                /*has_bias=*/!is_clip}));
  if (is_clip) x = join_tokens(embeddings, {learnt_tokens(embeddings["class_embedding"], x), x});
  x = embeddings.add(x, embeddings["position_embedding.weight"].weight());
  if (is_clip) x = final_norm(tower["pre_layrnorm"], config, x);
  x = encode(tower["encoder.layers"], config, x);
  return is_clip ? x : final_norm(tower["post_layernorm"], config, x);
}

/// SigLIP's text is padded to its full length, and CLIP's may have any.
Features text_tower(const Layer& tower, const Config& config, bool is_clip) {
  const Layer embeddings = tower["embeddings"];
  embeddings["position_ids"].ignore();
  const Layer positions = embeddings["position_embedding.weight"];
  const Dimension length = is_clip ? Dimension{.name = "tokens"} : Dimension{positions.shape(2)[0]};
  const Features ids = tower.input("input_ids", DType::kInt64, {{.name = "batch"}, length});
  Features x = embeddings.op("Gather", {embeddings["token_embedding.weight"].weight(), ids});
  x = embeddings.add(
      x, positions.op("Slice", {positions.weight(), tower.ints({0}), tower.sizes(ids, 1, 2)}));
  x = encode(tower["encoder.layers"], config, x, /*is_causal=*/is_clip);
  x = final_norm(tower["final_layer_norm"], config, x);
  if (!is_clip) return tower["head"].linear(token_at(tower, x, -1));

  // The first token that ends the text. Older configs misname it, and it is then the highest.
  const int64_t last = config.at("eos_token_id").integer(0, 1 << 30);
  const Features distances = tower.op("Abs", {tower.op("Sub", {ids, tower.ints({last})})});
  const Features place = last == 2 ? tower.op("ArgMax", {ids}, {{"axis", 1}})
                                   : tower.op("ArgMin", {distances}, {{"axis", 1}});
  return tower.op("GatherND", {x, place}, {{"batch_dims", 1}});
}

void towers(const Layer& model, const Config& config, bool is_clip) {
  const bool has_text = config.find("text_config").has_value();
  const Layer tower = model["vision_model|"];
  const Config vision = has_text ? config.part("vision_config") : config;
  const Features tokens = image_tokens(tower, vision, is_clip);
  Features image = is_clip ? final_norm(tower["post_layernorm"], vision, token_at(tower, tokens, 0))
                           : pool_by_attention(tower["head"], vision, tokens);
  // A classifier keeps the tower's own pooling among its weights, but takes the patches' mean.
  if (const Layer head = model["classifier"]; head.exists())
    return classify(head, tower.mean(tokens_from(tower, tokens, is_clip ? 1 : 0), {1}));
  if (const Layer projection = model["visual_projection"];
      is_clip && (has_text || projection.exists()))
    image = projection.linear(image, /*has_bias=*/false);
  model.output("embedding", image);
  if (!has_text) return;

  Features text = text_tower(model["text_model"], config.part("text_config"), is_clip);
  if (is_clip) text = model["text_projection"].linear(text, /*has_bias=*/false);
  model.output("text_embedding", text);
  // A class's logit is the cosine of the two embeddings, times the first of these, plus the second.
  const Features scale = model.op("Exp", {model["logit_scale"].weight(Shape{1})});
  const Features bias = is_clip ? model.floats({0}) : model["logit_bias"].weight(Shape{1});
  const Features both = model.op("Concat", {scale, bias}, {{"axis", 0}});
  const Features shape =
      model.op("Concat", {model.sizes(text, 0, 1), model.ints({2})}, {{"axis", 0}});
  model.output("text_scale_and_bias", model.op("Expand", {both, shape}), {{2}});
}

}  // namespace

void clip(const Layer& model, const Config& config) { towers(model, config, /*is_clip=*/true); }
void siglip(const Layer& model, const Config& config) { towers(model, config, /*is_clip=*/false); }

}  // namespace smalti::import::checkpoint
