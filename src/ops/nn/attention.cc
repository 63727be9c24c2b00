// Attention as one step, which a pass makes from its parts. Heads are read and written by stride.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/os/memory.h"
#include "base/shape.h"
#include "kernels/arithmetic.h"
#include "kernels/low_precision/attention_weights.h"
#include "kernels/low_precision/product.h"
#include "kernels/reduction.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

using kernels::Arithmetic;

enum AttentionOperand : size_t { kQueries, kKeys, kValues, kResult };

/// A product with a head's keys or values, which are packed for it.
class HeadProduct {
 public:
  /// If C `has_padding` to whole vectors, that is written too, which is faster.
  HeadProduct(const kernels::Panels& layout,
              const std::optional<kernels::Quantization>& quantization, bool has_padding)
      : layout_(layout),
        written_(layout.depth(), has_padding ? layout.padded_columns() : layout.columns()) {
    if (quantization) low_.emplace(layout, *quantization);
  }

  bool is_bfloat16() const { return low_.has_value(); }
  int64_t rows_at_once() const { return low_ ? low_->tile().most_rows : 48; }

  const kernels::Panels& layout() const { return layout_; }
  int64_t packed_size() const { return low_ ? low_->packed_size() : layout_.size(); }
  size_t scratch_bytes() const { return low_ ? low_->scratch_bytes() : 0; }

  void pack(const Call& call, AttentionOperand operand, int64_t head, float* packed,
            void* scratch) const {
    const kernels::StoredRows<float> from = call.stored_matrix(operand, head);
    const int64_t across = call.operands[operand].strides.back();
    if (!low_) return layout_.pack(from.data, {from.stride, across}, layout_.all(), packed);
    if (operand == kValues) return low_->pack_rows(from, packed);
    low_->pack_columns({from.data, across, from.size}, packed, scratch);
  }

  void run(kernels::StoredRows<float> a, int64_t rows, const float* packed,
           kernels::StoredRows<float> c, void* scratch,
           const kernels::Activation& activation = {}) const {
    const kernels::Gemm product = {{a},
                                   rows,
                                   written_,
                                   packed,
                                   layout_.all(),
                                   c,
                                   {.activation = activation},
                                   low_ ? packed : nullptr};
    low_ ? low_->run(product, scratch) : kernels::gemm(product);
  }

 private:
  kernels::Panels layout_;
  kernels::Panels written_;
  std::optional<kernels::LowPrecisionGemm> low_;
};

/// Arithmetic on the scores with an operand, or with none a quantised file's rounding.
struct Adjustment {
  std::optional<Arithmetic> arithmetic;
  size_t operand = 0;
  kernels::Activation activation;
};

/// A head's part of each token, which is too short for the hardware to see a stream in it.
struct Tokens {
  void fetch(Range some) const {
    for (int64_t token = some.begin; token < std::min(some.end, count); ++token) {
      for (int64_t at = 0; at < width * rows.size; at += int64_t{kCacheLine})
        __builtin_prefetch(rows.row(token) + at, 0, 2);
    }
  }

  kernels::StoredRows<float> rows;
  int64_t count = 0;
  int64_t width = 0;
};

struct FusedAttention {
  int64_t heads;
  int64_t queries;
  HeadProduct keys;
  HeadProduct values;
  /// The queries whose scores are made together.
  int64_t block = keys.rows_at_once();
  kernels::Activation after_keys;
  std::vector<Adjustment> adjustments;
  /// What the scores are multiplied by after that. It is above 0.
  float scale = 1;
  bool zeroes_masked_rows = false;
  kernels::Activation after_softmax;

  int64_t scratch_floats() const {
    return keys.packed_size() + values.packed_size() + block * keys.layout().padded_columns();
  }

  void operator()(const Call& call) const {
    // Threads that share a head each pack it, so they do that only to even out their loads.
    const int64_t blocks = ceil_div(queries, block);
    const int64_t parts =
        heads % call.threads == 0 ? 1 : std::min(blocks, ceil_div(3 * call.threads, heads));
    call.for_each(heads * parts, [&](int64_t index, void* scratch) {
      run_rows(call, index / parts, share(queries, parts, index % parts),
               static_cast<float*>(scratch));
    });
  }

  void run_rows(const Call& call, int64_t head, Range rows, float* scratch) const {
    float* packed_keys = scratch;
    float* packed_values = packed_keys + keys.packed_size();
    const kernels::Rows<float> scores = {packed_values + values.packed_size(),
                                         keys.layout().padded_columns()};
    const int64_t columns = keys.layout().columns();
    scratch += scratch_floats();
    keys.pack(call, kKeys, head, packed_keys, scratch);
    values.pack(call, kValues, head, packed_values, scratch);

    const auto own_queries = call.stored_matrix(kQueries, head),
               result = call.stored_matrix(kResult, head);
    const std::array next_head =
        head + 1 < heads ? tokens_of(call, head + 1) : std::array<Tokens, 3>{};
    for (int64_t first = rows.begin; first < rows.end; first += block) {
      const int64_t count = std::min(block, rows.end - first);
      keys.run(own_queries.from(first, 0), count, packed_keys, scores, scratch, after_keys);
      for (const auto& [arithmetic, operand, activation] : adjustments) {
        const bool repeats = call.operands[operand].strides.back() == 0;
        arithmetic ? kernels::combine(*arithmetic, {scores},
                                      {call.matrix(operand, head).from(first, 0), repeats}, nullptr,
                                      {}, scores, count, columns)
                   : kernels::activate(activation, scores, scores, count, scores.stride);
      }
      for (const Tokens& tokens : next_head) tokens.fetch({first, first + count});
      values.run(weights_of(scores, count), count, packed_values, result.from(first, 0), scratch);
    }
  }

  /// In place of the scores.
  kernels::StoredRows<float> weights_of(kernels::Rows<float> scores, int64_t rows) const {
    const int64_t columns = keys.layout().columns();
    if (values.is_bfloat16() && !zeroes_masked_rows && after_softmax.is_identity()) {
      kernels::weights_in_bfloat16(scores, rows, columns, scale);
      return {reinterpret_cast<std::byte*>(scores.data), 2 * scores.stride, 2};
    }
    kernels::softmax(scores, scores, rows, columns, scale);
    if (!after_softmax.is_identity())
      kernels::activate(after_softmax, scores, scores, rows, scores.stride);
    for (int64_t row = 0; zeroes_masked_rows && row < rows; ++row) {
      // A softmax is NaN throughout its row or nowhere in it.
      if (std::isnan(*scores.row(row))) std::fill_n(scores.row(row), columns, 0.0F);
    }
    return scores;
  }

  std::array<Tokens, 3> tokens_of(const Call& call, int64_t head) const {
    std::array<Tokens, 3> all;
    for (const AttentionOperand operand : {kQueries, kKeys, kValues}) {
      const View& view = call.operands[operand];
      const size_t axis = view.rank() - (operand == kKeys ? 1 : 2);
      const kernels::StoredRows<float> first = call.stored_matrix(operand, head);
      all[operand] = {{first.data, view.strides[axis], first.size},
                      view.shape[axis],
                      operand == kValues ? view.shape.back() : keys.layout().depth()};
    }
    return all;
  }
};

void lower_attention(Lowering& op) {
  const std::vector<graph::Node>& stages = op.node().stages;
  Lowering first = op.stage(0);
  const Shape& scores = first.output_shape();
  const std::optional<kernels::Quantization>& low = op.node().quantization;
  View keys = first.input(1);
  View values = op.stage(stages.size() - 1).input(1);
  if (low) {
    AxisOrder swapped = row_major(keys.rank());
    std::swap(swapped.end()[-1], swapped.end()[-2]);
    keys = op.with_contiguous_rows(keys.permuted(swapped)).permuted(swapped);
    values = op.with_contiguous_rows(values);
  }
  // Values have their heads inside their tokens, which is how the result is wanted next.
  const View result =
      op.output(0, with_innermost(values.order(), static_cast<int>(values.rank()) - 1));
  Step step = {.kernel = low ? fmt::format("attention {}", low->name()) : "attention",
               .operands = {op.with_contiguous_rows(first.input(0)), keys, values, result}};
  FusedAttention attention = {.heads = element_count(std::span(scores).first(scores.size() - 2)),
                              .queries = scores.end()[-2],
                              .keys = {{first.shape(0).back(), scores.back()}, low, true},
                              .values = {{scores.back(), values.shape.back()}, low, false}};
  attention.zeroes_masked_rows = stages.end()[-2].op == "Where";
  attention.after_softmax = stages.end()[-2].activation;
  for (size_t index = 1; stages[index].op != "Softmax"; ++index) {
    const std::string& name = stages[index].op;
    if (name == "Activation") {
      (index == 1 ? attention.after_keys : attention.adjustments.emplace_back().activation) =
          stages[index].activation;
      continue;
    }
    const Lowering stage = op.stage(index);
    if (name == "Mul" && stages[index + 1].op == "Softmax" && stage.constant(1) &&
        element_count(stage.shape(1)) == 1 && stage.scalar(1) > 0) {
      attention.scale = static_cast<float>(stage.scalar(1));
      break;
    }
    attention.adjustments.push_back({name == "Add"   ? Arithmetic::kAdd
                                     : name == "Mul" ? Arithmetic::kMul
                                                     : Arithmetic::kDiv,
                                     step.operands.size()});
    step.operands.push_back(op.with_contiguous_rows(op.stage(index).input(1)).broadcast_to(scores));
  }
  step.cost.flops = 2.0 * static_cast<double>(element_count(scores)) *
                    (first.shape(0).back() + values.shape.back());
  step.scratch_bytes = checked_bytes(DType::kFloat32, {attention.scratch_floats()}) +
                       std::max(attention.keys.scratch_bytes(), attention.values.scratch_bytes());
  step.run = std::move(attention);
  op.emit(std::move(step));
}

}  // namespace

Family attention() {
  return {{.name = "FusedAttention", .lower = lower_attention, .internal = true}};
}

}  // namespace smalti::ops
