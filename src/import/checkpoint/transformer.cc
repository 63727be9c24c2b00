#include "import/checkpoint/transformer.h"

namespace smalti::import::checkpoint {
namespace {

/// Queries, keys or values, for `which` from 0 to 2, however the three are stored.
Features project(const Layer& layer, Features x, int64_t which, bool has_bias) {
  const auto part = [&](std::string_view weight, std::string_view bias, int64_t first) {
    return layer.linear_part(x, layer[weight], has_bias ? std::optional(layer[bias]) : std::nullopt,
                             which - first, 3 - first);
  };
  if (layer["qkv"].exists()) return part("qkv.weight", "qkv.bias", 0);
  if (layer["in_proj_weight"].exists()) return part("in_proj_weight", "in_proj_bias", 0);
  if (layer["kv"].exists() && which > 0) return part("kv.weight", "kv.bias", 1);
  constexpr std::string_view kNames[] = {"query|q_proj|q", "key|k_proj", "value|v_proj"};
  return layer["attention|self|"][kNames[which]].linear(x, has_bias);
}

Features slice(const Layer& layer, Features x, int64_t axis, int64_t first, int64_t end) {
  return layer.op("Slice", {x, layer.ints({first}), layer.ints({end}), layer.ints({axis})});
}

}  // namespace

Features attend(const Layer& layer, Features queries, Features keys, Features values,
                const Attention& options) {
  const Features mixed = layer.op("Attention",
                                  {project(layer, queries, 0, options.has_qkv_bias),
                                   project(layer, keys, 1, options.has_qkv_bias),
                                   project(layer, values, 2, options.has_qkv_bias)},
                                  {{"q_num_heads", options.heads},
                                   {"kv_num_heads", options.heads},
                                   {"is_causal", int64_t{options.is_causal}}});
  return layer["proj|out_proj|output.dense"].linear(mixed);
}

Features perceptron(const Layer& block, Features x, std::string_view activation) {
  const Layer first = block["mlp.fc1|intermediate.dense|mlp.weights_in|fc1"];
  const Layer second = block["mlp.fc2|output.dense|mlp.weights_out|fc2"];
  if (first["weight"].shape(2)[0] != 2 * second["weight"].shape(2)[1])
    return second.linear(first.activate(first.linear(x), activation));
  const auto half = [&](int64_t part) {
    return first.linear_part(x, first["weight"], first["bias"], part, 2);
  };
  const Features gate = first.activate(half(0), "silu");
  return second.linear(first.multiply(gate, half(1)));
}

Features encode(const Layer& blocks, const Config& config, Features x, bool is_causal) {
  const double epsilon = config.at("layer_norm_eps").number();
  const Attention attention = {config.count("num_attention_heads|num_heads"),
                               config.flag("qkv_bias", true), is_causal};
  for (const Layer& block : blocks.items(config.find("num_hidden_layers|depth"))) {
    const auto add = [&](Features change, const Layer& factors) {
      const bool scales = factors.exists() || config.flag("has_layer_scale");
      x = block.add(x, scales ? factors.scale(change) : change);
    };
    Features y = block["norm1|layernorm_before|layer_norm1"].layer_norm(x, epsilon);
    add(attend(block["attn|attention|self_attn"], y, y, y, attention),
        block["layer_scale1.lambda1|ls1.gamma"]);
    y = block["norm2|layernorm_after|layer_norm2"].layer_norm(x, epsilon);
    add(perceptron(block, y, config.at("hidden_act").text()),
        block["layer_scale2.lambda1|ls2.gamma"]);
  }
  return x;
}

Features pool_by_attention(const Layer& head, const Config& config, Features x) {
  x = attend(head["attention|"], learnt_tokens(head["probe|latent"], x), x, x,
             {config.count("num_attention_heads|num_heads")});
  const Features y = head["layernorm|norm"].layer_norm(x, config.at("layer_norm_eps").number());
  return token_at(head, head.add(x, perceptron(head, y, config.at("pool_act|hidden_act").text())),
                  0);
}

Features to_tokens(const Layer& layer, Features map) {
  return layer.reshape(layer.channels_last(map), {0, -1, map.width});
}

Features learnt_tokens(const Layer& weight, Features x) {
  const Features batch =
      weight.op("Concat", {weight.sizes(x, 0, 1), weight.ints({1, 1})}, {{"axis", 0}});
  return weight.op("Expand", {weight.weight(Shape{1, weight.size() / x.width, x.width}), batch});
}

Features join_tokens(const Layer& layer, const std::vector<Features>& parts) {
  return layer.op("Concat", parts, {{"axis", 1}});
}

Features token_at(const Layer& layer, Features x, int64_t index) {
  return layer.op("Flatten", {slice(layer, x, 1, index, index == -1 ? INT64_MAX : index + 1)});
}

Features tokens_from(const Layer& layer, Features x, int64_t first, int64_t end) {
  return slice(layer, x, 1, first, end);
}

}  // namespace smalti::import::checkpoint
