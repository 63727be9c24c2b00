#include "ops/framework/schedule.h"

#include <algorithm>

#include "base/clock.h"
#include "base/shape.h"
#include "threads/pool.h"
#include "threads/trace.h"

namespace smalti::ops {

Signature::Signature(const graph::Graph& graph, const graph::Node& node) {
  for (const graph::ValueId id : node.inputs) {
    if (id == graph::kAbsent) continue;
    const graph::Value& value = graph.values[id];
    if (value.constant) {
      weight_bytes += element_count(value.shape) * static_cast<int64_t>(size_of(value.dtype));
    } else {
      inputs.push_back(value);
    }
  }
  for (const graph::ValueId id : node.outputs) {
    if (id != graph::kAbsent) outputs.emplace_back(graph.values[id]).constant = nullptr;
  }
}

kernels::StoredRows<float> Call::stored_matrix(size_t operand, int64_t index) const {
  const View& view = operands[operand];
  if (!view.present()) return {};
  const size_t row_axis = view.rank() - 2;
  int64_t offset = 0;
  for (size_t axis = row_axis; axis-- > 0; index /= view.shape[axis]) {
    offset += index % view.shape[axis] * view.strides[axis];
  }
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  return {at<std::byte>(operand) + offset * size, view.strides[row_axis], size};
}

void Call::for_each(int64_t count, FunctionRef<void(int64_t, void*)> body) const {
  threads::parallel_for(count, threads, [&](int64_t index, int slot) {
    const bool traced = trace != nullptr && slot > 0;
    const double start = traced ? now() : 0;
    body(index, scratch + slot * scratch_stride);
    if (traced) trace->record(trace_name, start, now());
  });
}

void Call::split(int64_t count, FunctionRef<void(Range)> body) const {
  // More parts than threads, so that a late or slow thread holds up little.
  const int64_t parts = std::min<int64_t>(count, threads == 1 ? 1 : 4 * threads);
  for_each(parts, [&](int64_t index, void* /*scratch*/) { body(share(count, parts, index)); });
}

}  // namespace smalti::ops
