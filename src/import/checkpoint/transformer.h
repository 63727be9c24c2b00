// The layers that transformers of all families share. Tokens are [batch, tokens, width].
#pragma once

#include "import/checkpoint/layer.h"

namespace smalti::import::checkpoint {

struct Attention {
  int64_t heads = 1;
  bool has_qkv_bias = true;
  bool is_causal = false;
};

/// Projects each of the three, attends, and projects the result.
Features attend(const Layer& layer, Features queries, Features keys, Features values,
                const Attention& options);

/// The two layers of a block's perceptron. The first may also hold a gate.
Features perceptron(const Layer& block, Features x, std::string_view activation);

/// Blocks that normalise before their attention and their perceptron, as ViT's do.
Features encode(const Layer& blocks, const Config& config, Features x, bool is_causal = false);

/// A head that lets one learnt query attend to all tokens. Gives [batch, width].
Features pool_by_attention(const Layer& head, const Config& config, Features x);

/// A map with its channels first, as tokens.
Features to_tokens(const Layer& layer, Features map);
/// A weight of tokens, once for each row of `x`.
Features learnt_tokens(const Layer& weight, Features x);
Features join_tokens(const Layer& layer, const std::vector<Features>& parts);
/// Gives [batch, width]. A negative index counts from the end.
Features token_at(const Layer& layer, Features x, int64_t index);
Features tokens_from(const Layer& layer, Features x, int64_t first, int64_t end = INT64_MAX);

}  // namespace smalti::import::checkpoint
