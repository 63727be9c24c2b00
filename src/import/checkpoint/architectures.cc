#include "import/checkpoint/architectures.h"

#include <algorithm>

namespace smalti::import::checkpoint {
namespace {

struct Entry {
  std::string_view name;
  Family family;
  /// transformers leaves a key out if it has its default, and timm gives only the name.
  std::string defaults;
};

/// The members of an object, and of those that they are added to.
std::string object(std::string_view members, std::string_view more = "") {
  return fmt::format("{{{}{}{}}}", members, more.empty() ? "" : ", ", more);
}

std::vector<Entry> transformers_entries() {
  constexpr std::string_view kResNet = R"("hidden_act": "relu", "depths": [3, 4, 6, 3])";
  constexpr std::string_view kConvNext = R"("hidden_act": "gelu", "depths": [3, 3, 9, 3],
      "layer_norm_eps": 1e-12, "block_norm_eps": 1e-6)";
  constexpr std::string_view kVit = R"("hidden_act": "gelu", "layer_norm_eps": 1e-12,
      "num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224, "global_pool": "token",
      "pooler_act": "tanh")";
  constexpr std::string_view kDino = R"("hidden_act": "gelu", "layer_norm_eps": 1e-6,
      "num_hidden_layers": 12, "num_attention_heads": 12, "has_layer_scale": true)";
  constexpr std::string_view kClip =
      R"("hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "num_hidden_layers": 12)";
  constexpr std::string_view kSiglip =
      R"("hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6, "num_hidden_layers": 12)";
  constexpr std::string_view kImages = R"("num_attention_heads": 12, "image_size": 224)";
  const auto both = [&](std::string_view shared, std::string_view text) {
    return fmt::format(R"({{"vision_config": {}, "text_config": {}}})", object(shared, kImages),
                       object(shared, text));
  };
  return {
      {"resnet", resnet, object(kResNet)},
      {"mobilenet_v2", mobilenet_v2,
       object(R"("hidden_act": "relu6", "layer_norm_eps": 1e-3, "output_stride": 32,
           "tf_padding": true, "first_layer_is_expansion": true)")},
      {"efficientnet", keras_efficientnet,
       object(R"("hidden_act": "swish", "batch_norm_eps": 1e-3, "pooling_type": "mean",
           "depth_coefficient": 3.1, "depthwise_padding": [], "strides": [1, 2, 2, 2, 1, 2, 1],
           "in_channels": [32, 16, 24, 40, 80, 112, 192], "expand_ratios": [1, 6, 6, 6, 6, 6, 6],
           "num_block_repeats": [1, 2, 2, 3, 3, 4, 1])")},
      {"convnext", convnext, object(kConvNext, R"("layer_scale_init_value": 1e-6)")},
      {"convnextv2", convnext, object(kConvNext)},
      {"vit", vit, object(kVit)},
      {"deit", vit, object(kVit)},
      {"dinov2", dinov2, object(kDino)},
      {"dinov2_with_registers", dinov2, object(kDino, R"("num_register_tokens": 4)")},
      {"clip", clip, both(kClip, R"("num_attention_heads": 8, "eos_token_id": 49407)")},
      {"clip_vision_model", clip, object(kClip, kImages)},
      {"siglip", siglip, both(kSiglip, R"("num_attention_heads": 12)")},
      {"siglip_vision_model", siglip, object(kSiglip, kImages)},
      {"detr", detr,
       object(R"("activation_function": "relu", "position_embedding_type": "sine",
           "encoder_layers": 6, "decoder_layers": 6, "encoder_attention_heads": 8,
           "decoder_attention_heads": 8)",
              R"("backbone_config": )" +
                  object(kResNet, R"("model_type": "timm_backbone", "backbone": "resnet50")"))},
      {"segformer", segformer,
       object(R"("hidden_act": "gelu", "num_encoder_blocks": 4, "depths": [2, 2, 2, 2],
           "strides": [4, 2, 2, 2], "sr_ratios": [8, 4, 2, 1], "num_attention_heads": [1, 2, 5, 8])")},
  };
}

std::optional<Entry> timm_entry(std::string_view name) {
  struct Row {
    std::string_view name;
    Family family;
    std::string_view facts;
  };
  static constexpr Row kRows[] = {
#include "import/checkpoint/timm_architectures.inc"
  };
  const Row* row = std::ranges::find(kRows, name, &Row::name);
  if (row == std::end(kRows)) return std::nullopt;
  return Entry{row->name, row->family, std::string(row->facts)};
}

std::optional<Entry> entry_of(const JsonValue& config) {
  const std::string name = architecture_name(config);
  if (is_from_timm(config)) return timm_entry(name);
  const std::vector<Entry> entries = transformers_entries();
  const auto found = std::ranges::find(entries, name, &Entry::name);
  return found != entries.end() ? std::optional(*found) : std::nullopt;
}

bool is_among(const std::string& key, std::string_view names) {
  return std::ranges::count(alternatives(names), key) > 0;
}

Architecture from_timm(const Entry& entry, const JsonValue& config) {
  // These change only the weights' values or shapes, or only how the model is trained.
  constexpr std::string_view kHarmless =
      "num_classes|in_chans|img_size|embed_dim|patch_size|mlp_ratio|dims|base_width|cardinality|"
      "stem_width|num_heads|dynamic_img_size|zero_init_last|weight_init|bn_momentum";
  constexpr std::string_view kChangeLayers = "depth|depths|layers|global_pool|qkv_bias|init_values";
  const JsonValue facts = JsonValue::parse_object(entry.defaults);
  const JsonValue arguments = config.find("model_args").value_or(JsonValue::parse_object("{}"));
  const JsonValue card = config.find("pretrained_cfg").value_or(config);
  Architecture architecture = {entry.family, Config({arguments, facts, card}),
                               facts.at("weights").integer(0, 1 << 20)};
  for (const std::string& key : arguments.keys()) {
    if (is_among(key, kHarmless) || key.starts_with("drop_") || key.ends_with("_drop_rate"))
      continue;
    if (!is_among(key, kChangeLayers))
      fail<UnsupportedError>("the config's model_args.{} is not supported", key);
    const bool is_usual = key == "global_pool" && arguments.has(key) &&
                          arguments.at(key).text() == facts.at(key).text();
    if (!is_usual) architecture.weights.reset();
  }
  const std::string pool = architecture.config.at("global_pool").text();
  const auto saved = config.find("global_pool");
  if (saved && saved->text() != pool) saved->reject(fmt::format("\"{}\", as timm builds it", pool));
  if (entry.family != vit && pool != "avg") architecture.config.at("global_pool").reject("\"avg\"");
  return architecture;
}

}  // namespace

bool is_from_timm(const JsonValue& config) { return config.has("architecture"); }

std::string architecture_name(const JsonValue& config) {
  return config.at(is_from_timm(config) ? "architecture" : "model_type").text();
}

bool is_known(const JsonValue& config) { return entry_of(config).has_value(); }

Config timm_backbone(const std::string& name) {
  const std::optional<Entry> entry = timm_entry(name.substr(0, name.find('.')));
  if (!entry || entry->family != resnet)
    fail<UnsupportedError>("the backbone \"{}\" is not supported", name);
  return Config({JsonValue::parse_object(entry->defaults)});
}

Architecture architecture_of(const JsonValue& config) {
  if (config.has("auto_map"))
    fail<UnsupportedError>("the config's auto_map names code of its own, which is never run");
  // transformers' models pass over any key that their family does not know, but for these.
  for (const char* key : {"quantization_config", "pruned_heads", "backbone_kwargs"}) {
    const std::optional<JsonValue> value = config.find(key);
    for (const std::string& member : value ? value->keys() : std::vector<std::string>()) {
      if (member != "in_chans" && member != "out_indices")
        fail<UnsupportedError>("the config's \"{}\" is not supported", key);
    }
  }
  const Entry entry = entry_of(config).value();
  if (is_from_timm(config)) return from_timm(entry, config);
  return {entry.family, Config({config, JsonValue::parse_object(entry.defaults)})};
}

}  // namespace smalti::import::checkpoint
