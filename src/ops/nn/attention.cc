// Attention as one step, which a pass makes from its parts. Heads are read and written by stride.
#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/arithmetic.h"
#include "kernels/gemm.h"
#include "kernels/reduction.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

using kernels::Arithmetic;

enum AttentionOperand : size_t { kQueries, kKeys, kValues, kResult, kFirstAdjustment };

/// The queries whose scores are made together.
constexpr int64_t kBlock = 24;

struct FusedAttention {
  int64_t heads;
  int64_t queries;
  kernels::Panels keys;
  kernels::Panels values;
  /// What is done to the scores with each operand from kFirstAdjustment on.
  std::vector<Arithmetic> adjustments;
  bool zeroes_masked_rows = false;

  int64_t scratch_floats() const {
    return keys.size() + values.size() + kBlock * keys.padded_columns();
  }

  void operator()(const Call& call) const {
    // Threads that share a head each pack it, so they do that only to even out their loads.
    const int64_t blocks = ceil_div(queries, kBlock);
    const int64_t parts =
        heads % call.threads == 0 ? 1 : std::min(blocks, ceil_div(3 * call.threads, heads));
    call.for_each(heads * parts, [&](int64_t index, void* scratch) {
      run_rows(call, index / parts, share(queries, parts, index % parts),
               static_cast<float*>(scratch));
    });
  }

  void run_rows(const Call& call, int64_t head, Range rows, float* scratch) const {
    const auto pack = [&](AttentionOperand operand, const kernels::Panels& layout, float* to) {
      const kernels::Rows<float> from = call.matrix(operand, head);
      layout.pack(from.data, {from.stride, call.operands[operand].strides.back()}, layout.all(),
                  to);
      return to + layout.size();
    };
    float* packed_values = pack(kKeys, keys, scratch);
    const kernels::Rows<float> scores = {pack(kValues, values, packed_values),
                                         keys.padded_columns()};

    for (int64_t first = rows.begin; first < rows.end; first += kBlock) {
      const int64_t count = std::min(kBlock, rows.end - first);
      const auto block_of = [&](size_t operand) {
        return call.matrix(operand, head).from(first, 0);
      };
      kernels::gemm({{block_of(kQueries)}, count, keys, scratch, keys.all(), scores});
      for (size_t i = 0; i < adjustments.size(); ++i) {
        const bool repeats = call.operands[kFirstAdjustment + i].strides.back() == 0;
        kernels::combine(adjustments[i], {scores}, {block_of(kFirstAdjustment + i), repeats},
                         nullptr, {}, scores, count, keys.columns());
      }
      kernels::softmax(scores, scores, count, keys.columns());
      for (int64_t row = 0; zeroes_masked_rows && row < count; ++row) {
        // A softmax is NaN throughout its row or nowhere in it.
        if (std::isnan(*scores.row(row))) std::fill_n(scores.row(row), keys.columns(), 0.0F);
      }
      kernels::gemm({{scores}, count, values, packed_values, values.all(), block_of(kResult)});
    }
  }
};

void lower_attention(Lowering& op) {
  const std::vector<graph::Node>& stages = op.node().stages;
  Lowering first = op.stage(0);
  const Shape& scores = first.output_shape();
  const View values = op.stage(stages.size() - 1).input(1);
  // Values have their heads inside their tokens, which is how the result is wanted next.
  const View result =
      op.output(0, with_innermost(values.order(), static_cast<int>(values.rank()) - 1));
  Step step = {
      .kernel = "attention",
      .operands = {op.with_contiguous_rows(first.input(0)), first.input(1), values, result}};
  FusedAttention attention = {.heads = element_count(std::span(scores).first(scores.size() - 2)),
                              .queries = scores.end()[-2],
                              .keys = {first.shape(0).back(), scores.back()},
                              .values = {scores.back(), values.shape.back()}};
  attention.zeroes_masked_rows = stages.end()[-2].op == "Where";
  for (size_t index = 1; stages[index].op != "Softmax"; ++index) {
    const std::string& name = stages[index].op;
    attention.adjustments.push_back(name == "Add"   ? Arithmetic::kAdd
                                    : name == "Mul" ? Arithmetic::kMul
                                                    : Arithmetic::kDiv);
    step.operands.push_back(op.with_contiguous_rows(op.stage(index).input(1)).broadcast_to(scores));
  }
  step.cost.flops = 2.0 * static_cast<double>(element_count(scores)) *
                    (attention.keys.depth() + attention.values.columns());
  step.scratch_bytes = checked_bytes(DType::kFloat32, {attention.scratch_floats()});
  step.run = std::move(attention);
  op.emit(std::move(step));
}

}  // namespace

Family attention() {
  return {{.name = "FusedAttention", .lower = lower_attention, .internal = true}};
}

}  // namespace smalti::ops
