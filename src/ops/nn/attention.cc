// Attention as one step, which a pass makes from its parts. Heads are read and written by stride.
#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/arithmetic.h"
#include "kernels/gemm.h"
#include "kernels/low_precision/narrow_head.h"
#include "kernels/reduction.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

using kernels::Arithmetic;

enum AttentionOperand : size_t { kQueries, kKeys, kValues, kResult };

/// As NarrowHead, in float32.
class FloatHead {
 public:
  static constexpr int64_t kMostRows = 48;

  static size_t scratch_bytes(kernels::HeadShape shape) {
    const kernels::Panels keys(shape.depth, shape.keys), values(shape.keys, shape.width);
    return checked_bytes(DType::kFloat32,
                         {keys.size() + values.size() + kMostRows * keys.padded_columns()});
  }

  FloatHead(const Call& call, int64_t head, kernels::HeadShape shape,
            const kernels::Activation& after_keys, const kernels::Activation& after_softmax,
            void* scratch)
      : keys_(shape.depth, shape.keys),
        values_(shape.keys, shape.width),
        after_keys_(after_keys),
        after_softmax_(after_softmax),
        packed_keys_(static_cast<float*>(scratch)),
        packed_values_(packed_keys_ + keys_.size()),
        scores_{packed_values_ + values_.size(), keys_.padded_columns()} {
    const auto pack = [&](AttentionOperand operand, const kernels::Panels& layout, float* to) {
      const kernels::Rows<float> from = call.matrix(operand, head);
      layout.pack(from.data, {from.stride, call.operands[operand].strides.back()}, layout.all(),
                  to);
    };
    pack(kKeys, keys_, packed_keys_);
    pack(kValues, values_, packed_values_);
  }

  kernels::Rows<float> score(kernels::StoredRows<const float> queries, int64_t rows) const {
    // Writing the padding too is faster.
    const kernels::Panels padded(keys_.depth(), keys_.padded_columns());
    kernels::gemm(
        {{queries}, rows, padded, packed_keys_, keys_.all(), scores_, {.activation = after_keys_}});
    return scores_;
  }

  void mix(float scale, bool zeroes_masked_rows, kernels::StoredRows<float> result,
           int64_t rows) const {
    kernels::softmax(scores_, scores_, rows, keys_.columns(), scale);
    if (!after_softmax_.is_identity())
      kernels::activate(after_softmax_, scores_, scores_, rows, scores_.stride);
    for (int64_t row = 0; zeroes_masked_rows && row < rows; ++row) {
      // A softmax is NaN throughout its row or nowhere in it.
      if (std::isnan(*scores_.row(row))) std::fill_n(scores_.row(row), keys_.columns(), 0.0F);
    }
    kernels::gemm({{scores_}, rows, values_, packed_values_, values_.all(), result});
  }

 private:
  kernels::Panels keys_;
  kernels::Panels values_;
  const kernels::Activation& after_keys_;
  const kernels::Activation& after_softmax_;
  float* packed_keys_;
  float* packed_values_;
  kernels::Rows<float> scores_;
};

/// Arithmetic on the scores with an operand, or with none a quantised file's rounding.
struct Adjustment {
  std::optional<Arithmetic> arithmetic;
  size_t operand = 0;
  kernels::Activation activation;
};

struct FusedAttention {
  int64_t heads;
  int64_t queries;
  kernels::HeadShape shape;
  /// Null in float32.
  const kernels::Tile* tile;
  /// The queries whose scores are made together.
  int64_t block = tile != nullptr ? tile->most_rows : FloatHead::kMostRows;
  kernels::Activation after_keys;
  std::vector<Adjustment> adjustments;
  /// What the scores are multiplied by after that. It is above 0.
  float scale = 1;
  bool zeroes_masked_rows = false;
  kernels::Activation after_softmax;

  void operator()(const Call& call) const {
    // Threads that share a head each pack it, so they do that only to even out their loads.
    const int64_t blocks = ceil_div(queries, block);
    const int64_t parts =
        heads % call.threads == 0 ? 1 : std::min(blocks, ceil_div(3 * call.threads, heads));
    call.for_each(heads * parts, [&](int64_t index, void* scratch) {
      const int64_t head = index / parts;
      const Range rows = share(queries, parts, index % parts);
      if (tile == nullptr)
        return run_rows(call, head, rows,
                        FloatHead(call, head, shape, after_keys, after_softmax, scratch));
      kernels::StoredRows<float> keys = call.stored_matrix(kKeys, head);
      keys.stride = call.operands[kKeys].strides.back();
      run_rows(call, head, rows,
               kernels::NarrowHead(*tile, shape, keys, call.stored_matrix(kValues, head), scratch));
    });
  }

  void run_rows(const Call& call, int64_t head, Range rows, auto products) const {
    const auto own_queries = call.stored_matrix(kQueries, head),
               result = call.stored_matrix(kResult, head);
    for (int64_t first = rows.begin; first < rows.end; first += block) {
      const int64_t count = std::min(block, rows.end - first);
      const kernels::Rows<float> scores = products.score(own_queries.from(first, 0), count);
      for (const auto& [arithmetic, operand, activation] : adjustments) {
        const bool repeats = call.operands[operand].strides.back() == 0;
        arithmetic ? kernels::combine(*arithmetic, {scores},
                                      {call.matrix(operand, head).from(first, 0), repeats}, nullptr,
                                      {}, scores, count, shape.keys)
                   : kernels::activate(activation, scores, scores, count, scores.stride);
      }
      products.mix(scale, zeroes_masked_rows, result.from(first, 0), count);
    }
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
  Step step = {.kernel = !low                 ? "attention"
                         : low->is_bfloat16() ? "attention bfloat16"
                                              : "attention int16",
               .operands = {op.with_contiguous_rows(first.input(0)), keys, values, result}};
  FusedAttention attention = {.heads = element_count(std::span(scores).first(scores.size() - 2)),
                              .queries = scores.end()[-2],
                              .shape = {scores.back(), first.shape(0).back(), values.shape.back()},
                              .tile = low ? kernels::fastest_tile(low->weights) : nullptr,
                              .scale = op.real("scale", 1)};
  attention.zeroes_masked_rows = stages.end()[-2].op == "Where";
  attention.after_softmax = stages.end()[-2].activation;
  for (size_t index = 1; stages[index].op != "Softmax"; ++index) {
    const std::string& name = stages[index].op;
    if (name == "Activation") {
      (index == 1 ? attention.after_keys : attention.adjustments.emplace_back().activation) =
          stages[index].activation;
      continue;
    }
    attention.adjustments.push_back({name == "Add"   ? Arithmetic::kAdd
                                     : name == "Mul" ? Arithmetic::kMul
                                                     : Arithmetic::kDiv,
                                     step.operands.size()});
    step.operands.push_back(op.with_contiguous_rows(op.stage(index).input(1)).broadcast_to(scores));
  }
  step.cost.flops = 2.0 * static_cast<double>(element_count(scores)) *
                    (first.shape(0).back() + values.shape.back());
  step.scratch_bytes = low ? kernels::NarrowHead::scratch_bytes(*attention.tile, attention.shape)
                           : FloatHead::scratch_bytes(attention.shape);
  step.run = std::move(attention);
  op.emit(std::move(step));
}

}  // namespace

Family attention() {
  return {{.name = "FusedAttention", .lower = lower_attention, .internal = true}};
}

}  // namespace smalti::ops
