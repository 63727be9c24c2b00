// The parts of transformers that have operators of their own. They expand as exporters write
// them, so that the same passes fuse both.
#include <cmath>
#include <limits>

#include "ops/framework/expansion.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// From [batch, tokens, heads * size] to [batch, heads, tokens, size], unless it is so already.
Term split_heads(const Term& x, int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads >= 1 && x.size(2) % heads == 0,
          "an operand does not divide into {} heads", heads);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).move_axis(2, 1);
}

Term join_heads(const Term& x) {
  return x.move_axis(1, 2).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// For keys and values that several heads of queries share.
Term repeat_heads(const Term& x, int64_t heads) {
  if (x.size(1) == heads) return x;
  const Shape s = x.shape();
  return x.unsqueeze(2)
      .broadcast_to({s[0], s[1], heads / std::max<int64_t>(s[1], 1), s[2], s[3]})
      .reshape({s[0], heads, s[2], s[3]});
}

/// Makes the scores, then takes each change to them in turn.
class Attention {
 public:
  Attention(Expansion& op, const Term& queries, const Term& keys) : op_(op) {
    const float given = op.real("scale", 0);
    scores = queries.apply("MatMul", {repeat_heads(keys, queries.size(1)).move_axis(3, 2)}) *
             (given != 0 ? given : 1 / std::sqrt(static_cast<double>(queries.size(3))));
  }

  Term key_positions() const { return op_.count_to(scores.size(3)); }

  void mask(const Term& visible, double penalty) {
    add(scores.number(0).where(visible, scores.number(penalty)));
  }

  void add(const Term& bias) {
    scores = scores + bias;
    bias_ = bias_ ? bias_ + bias : bias;
  }

  /// Starts again from the `unmasked` scores, with no mask for the queries that see no key, whose
  /// softmax would be NaN. Returns 0 for those and 1 for the others.
  Term unmask_blind_queries(const Term& unmasked) {
    const Term is_blind = bias_.reduce("ReduceMax", {-1}).apply("Equal", {bias_.number(kNever)});
    scores = unmasked + bias_.number(0).where(is_blind, bias_);
    return bias_.number(0).where(is_blind, bias_.number(1));
  }

  /// A query sees the `past` keys, and those up to its own place among the rest.
  void mask_future(int64_t past, double penalty) {
    mask(
        key_positions() < op_.count_to(scores.size(2)).unsqueeze(1) + static_cast<double>(past + 1),
        penalty);
  }

  void mask_beyond(const Term& lengths, double penalty) {
    mask(key_positions() < lengths.cast(DType::kInt64).along(0, 4), penalty);
  }

  Term apply_to(const Term& values) {
    scores = scores.apply("Softmax");
    return scores.apply("MatMul", {repeat_heads(values.cast(scores.dtype()), scores.size(1))});
  }

  Term scores;

 private:
  Expansion& op_;
  /// The sum of the masks so far.
  Term bias_;
};

void expand_attention(Expansion& op) {
  const int64_t key_heads = op.integer("kv_num_heads", 0);
  const Term keys = op.in(4).concat(2, split_heads(op.in(1), key_heads));
  const Term values = op.in(5).concat(2, split_heads(op.in(2), key_heads));
  Attention attention(op, split_heads(op.in(0), op.integer("q_num_heads", 0)), keys);
  Term& scores = attention.scores;
  std::vector<Term> stages = {scores};
  if (const float cap = op.real("softcap", 0); cap > 0) scores = (scores / cap).apply("Tanh") * cap;
  stages.push_back(scores);

  if (const Term mask = op.in(3)) {
    const int64_t length = mask.size(-1);
    const Term padded = mask.pad(-1, 0, scores.size(3) - length);
    if (mask.dtype() == DType::kBool) {
      attention.mask(padded, kNever);
    } else {
      attention.add(padded.cast(scores.dtype()));
      if (length < scores.size(3)) attention.mask_beyond(op.list({length}), kNever);
    }
  }
  if (op.flag("is_causal")) attention.mask_future(op.has(4) ? op.in(4).size(2) : 0, kNever);
  if (op.has(6)) attention.mask_beyond(op.in(6), kNever);
  stages.push_back(scores);

  // A query that sees no key gets zeros, as in ONNX Runtime and PyTorch.
  const Term sees = op.has(3) || op.has(6) ? attention.unmask_blind_queries(stages[1]) : Term();
  Term y = attention.apply_to(values);
  if (sees) y = y * sees;
  stages.push_back(sees ? scores * sees : scores);
  op.result(op.rank(0) == 3 ? join_heads(y) : y);
  op.result(keys, 1);
  op.result(values, 2);
  op.result(stages[checked_index(op.integer("qk_matmul_output_mode", 0), 4)], 3);
}

/// What ONNX Runtime's two forms of attention share. The mask holds lengths, or ones and zeros.
Term attend(Expansion& op, const Term& queries, const Term& keys, const Term& values,
            const Term& mask, const Term& bias) {
  Attention attention(op, queries, keys);
  attention.scores = attention.scores + bias;
  const double penalty = op.real("mask_filter_value", -10000);
  if (mask && mask.rank() == 1) {
    require_support(mask.count() == queries.size(0), "a mask of starts and ends is not supported");
    attention.mask_beyond(mask, penalty);
  } else if (mask) {
    require_support(mask.rank() <= 3, "a mask of rank 4 is not supported");
    attention.mask((mask.rank() == 2 ? mask.unsqueeze(1) : mask).unsqueeze(1) > 0, penalty);
  }
  if (op.flag("unidirectional")) attention.mask_future(keys.size(2) - queries.size(2), kNever);
  return join_heads(attention.apply_to(values));
}

DType check_projected_attention(const Args& args, size_t /*output*/) {
  require_support(!args.flag("do_rotary") && !args.flag("past_present_share_buffer"),
                  "rotary positions or a shared buffer");
  return args.dtype(kBytes.contains(args.dtype(0)) ? 2 : 0);
}

/// `all` holds the queries, keys and values side by side.
void attend_to_projections(Expansion& op, const Term& all, const Term& mask, const Term& past,
                           const Term& bias) {
  const Ints sizes = op.attributes().get<Ints>("qkv_hidden_sizes", Ints(3, all.size(-1) / 3));
  require(sizes.size() == 3, "qkv_hidden_sizes must have 3 entries");
  Term parts[3];
  Range range;
  for (int64_t i = 0; i < 3; ++i) {
    require(sizes[i] >= 0 && sizes[i] <= all.size(-1), "qkv_hidden_sizes do not fit the weights");
    range = {range.end, range.end + sizes[i]};
    parts[i] = split_heads(all.slice(-1, range), op.integer("num_heads", 0));
    if (i > 0 && past) {
      parts[i] = past.apply("Gather", {op.list({i - 1}).reshape({})}).concat(2, parts[i]);
    }
  }
  op.result(attend(op, parts[0], parts[1], parts[2], mask, bias));
  if (op.has_output(1)) op.result(parts[1].unsqueeze(0).concat(0, parts[2].unsqueeze(0)), 1);
}

/// A pass may have taken the weights out, into a product of their own.
void expand_projected_attention(Expansion& op) {
  const Term all = op.has(1) ? op.in(0).apply("MatMul", {op.in(1)}) : op.in(0);
  attend_to_projections(op, all + op.in(2), op.in(3), op.in(4), op.in(5));
}

void expand_quantized_attention(Expansion& op) {
  const Term weights = op.shared("real", {op.in(1), op.in(4), op.in(7)}, [&] {
    return op.in(1).apply("DequantizeLinear", {op.in(4), op.in(7)});
  });
  const Term x = op.in(0).apply("DequantizeLinear", {op.in(3), op.in(6)});
  attend_to_projections(op, x.apply("MatMul", {weights}) + op.in(2), op.in(5), op.in(8), {});
}

void expand_multi_head_attention(Expansion& op) {
  Term parts[3];
  Range range;
  for (size_t i = 0; i < 3; ++i) {
    const Term x = op.in(i);
    range = {range.end, range.end + x.size(-1)};
    const Term biased = op.has(3) && x.rank() == 3 ? x + op.in(3).slice(0, range) : x;
    parts[i] = split_heads(biased, op.integer("num_heads", 0));
    if (i > 0) parts[i] = op.in(5 + i).concat(2, parts[i]);
  }
  op.result(attend(op, parts[0], parts[1], parts[2], op.in(4), op.in(5)));
  op.result(parts[1], 1);
  op.result(parts[2], 2);
}

void expand_rotary(Expansion& op) {
  const Term x = split_heads(op.in(0), op.integer("num_heads", 0));
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  const int64_t rotated = given > 0 ? given : x.size(3);
  const auto table = [&](size_t input) {
    return (op.has(3) ? op.in(input).apply("Gather", {op.in(3)}) : op.in(input)).unsqueeze(-3);
  };
  const Term cosines = table(1);
  const Term sines = table(2);
  const bool interleaved = op.flag("interleaved");
  const Term a = interleaved ? x.slice(3, {0, rotated}, 2) : x.slice(3, {0, rotated / 2});
  const Term b = interleaved ? x.slice(3, {1, rotated}, 2) : x.slice(3, {rotated / 2, rotated});
  const int64_t axis = interleaved ? 4 : 3;
  Term y = (cosines * a - sines * b)
               .unsqueeze(axis)
               .concat(axis, (sines * a + cosines * b).unsqueeze(axis));
  y = y.reshape({x.size(0), x.size(1), x.size(2), rotated});
  if (rotated < x.size(3)) y = y.concat(3, x.slice(3, {rotated, x.size(3)}));
  op.result(op.rank(0) == 3 ? join_heads(y) : y);
}

template <bool kIsQuantized>
void expand_embedding(Expansion& op) {
  const auto rows_of = [&](size_t input, const Term& indices = {}) {
    const Term rows = indices ? op.in(input).apply("Gather", {indices}) : op.in(input);
    return kIsQuantized ? rows.apply("DequantizeLinear", {op.in(input + 6), op.in(input + 11)})
                        : rows;
  };
  const Term tokens = op.in(0);
  const Term positions = !kIsQuantized && op.has(8) ? op.in(8) : op.count_to(tokens.size(1));
  Term sum = rows_of(2, tokens) + rows_of(3, positions);
  if (op.has(1)) sum = sum + rows_of(4, op.in(1));
  op.result(sum.apply("LayerNormalization", {rows_of(5), rows_of(6)},
                      {{"epsilon", op.real("epsilon", 1e-12F)}}));
  op.result(op.has(7) ? op.in(7).reduce("ReduceSum", {1}, false)
                      : tokens.number(0).broadcast_to({tokens.size(0)}),
            1);
  op.result(sum, 2);
}

void expand_causal_conv(Expansion& op) {
  const int64_t state = op.in(1).size(2) - 1;
  const Term padded = op.has(3) ? op.in(3).concat(2, op.in(0)) : op.in(0).pad(2, state, 0);
  const Term y = padded.apply("Conv", {op.in(1), op.in(2)}, {{"group", padded.size(1)}});
  op.result(op.choice("activation", {"none", "silu", "swish"}) == 0 ? y : y.apply("Swish"));
  op.result(padded.slice(2, {padded.size(2) - state, padded.size(2)}), 1);
}

}  // namespace

Family transformers() {
  return {
      {.name = "Attention",
       .min_inputs = 3,
       .max_inputs = 7,
       .max_outputs = 4,
       .attributes = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
                     "softmax_precision",
       .types = kReal,
       .own_types = {2, 3, 5, 6},
       .check = [](const Args& args, size_t i) { return args.dtype(i == 2 ? 2 : 0); },
       .expand = expand_attention},
      {.name = "com.microsoft.Attention",
       .min_inputs = 2,
       .max_inputs = 6,
       .max_outputs = 2,
       .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer "
                     "qkv_hidden_sizes scale unidirectional",
       .types = kFloat,
       .own_types = {3},
       .check = check_projected_attention,
       .expand = expand_projected_attention},
      {.name = "com.microsoft.QAttention",
       .min_inputs = 5,
       .max_inputs = 9,
       .max_outputs = 2,
       .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer scale "
                     "unidirectional",
       .types = kBytes,
       .own_types = SmallSet<size_t>::all(),
       .check = check_projected_attention,
       .expand = expand_quantized_attention},
      {.name = "com.microsoft.MultiHeadAttention",
       .min_inputs = 3,
       .max_inputs = 8,
       .max_outputs = 3,
       .attributes = "mask_filter_value num_heads scale unidirectional",
       .types = kFloat,
       .own_types = {4},
       .expand = expand_multi_head_attention},
      {.name = "RotaryEmbedding",
       .min_inputs = 3,
       .max_inputs = 4,
       .attributes = "interleaved num_heads rotary_embedding_dim",
       .types = kReal,
       .own_types = {3},
       .expand = expand_rotary},
      {.name = "com.microsoft.EmbedLayerNormalization",
       .max_inputs = 9,
       .max_outputs = 3,
       .attributes = "epsilon mask_index_type",
       .types = kIndices,
       .own_types = SmallSet<size_t>::all(),
       .check =
           [](const Args& args, size_t i) {
             require(args.has(2), "input 2 is missing");
             return i == 1 ? DType::kInt32 : args.dtype(2);
           },
       .expand = expand_embedding<false>},
      {.name = "com.microsoft.QEmbedLayerNormalization",
       .max_inputs = 18,
       .max_outputs = 2,
       .attributes = "epsilon",
       .types = kIndices,
       .own_types = SmallSet<size_t>::all(),
       .check = [](const Args&, size_t i) { return i == 1 ? DType::kInt32 : DType::kFloat32; },
       .expand = expand_embedding<true>},
      {.name = "CausalConvWithState",
       .min_inputs = 2,
       .max_inputs = 4,
       .max_outputs = 2,
       .attributes = "activation",
       .types = kFloat,
       .expand = expand_causal_conv},
  };
}

}  // namespace smalti::ops
