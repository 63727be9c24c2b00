#include "ops/framework/lowering.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/os/memory.h"
#include "base/shape.h"
#include "kernels/copy.h"
#include "kernels/target.h"
#include "ops/framework/loop_nest.h"
#include "ops/framework/operator.h"

namespace smalti::ops {

using graph::Graph;
using graph::kAbsent;
using graph::Node;
using graph::ValueId;

struct LoweringState {
  /// Where a value will be needed within the result of a Concat.
  struct Piece {
    ValueId whole;
    int axis;
    Range range;
  };

  const Graph& graph;
  const Backend& backend = cpu_backend();
  int threads = 1;
  Schedule schedule;
  std::unordered_map<ValueId, View> views;
  std::map<std::pair<ValueId, AxisOrder>, View> copies;
  std::unordered_map<ValueId, Piece> pieces;
  std::unordered_map<ValueId, const Node*> producers;
  Slabs weights;

  View add(Buffer buffer, DType dtype, const Shape& shape, const AxisOrder& order) {
    buffer.bytes = checked_bytes(dtype, shape);
    schedule.buffers.push_back(std::move(buffer));
    return {static_cast<int>(schedule.buffers.size()) - 1, 0, dtype, shape,
            dense_strides(shape, order)};
  }

  View add_constant(std::shared_ptr<const void> data, DType dtype, const Shape& shape) {
    return add({.kind = Buffer::Kind::kConstant, .data = std::move(data)}, dtype, shape,
               row_major(shape.size()));
  }

  View& assign(ValueId id, View view) {
    view.grid = graph.values[id].grid;
    return views[id] = std::move(view);
  }

  View& allocate(ValueId id, const AxisOrder& order) {
    return assign(id, add({}, graph.values[id].dtype, graph.values[id].shape, order));
  }

  const View& view_of(ValueId id) {
    if (const auto found = views.find(id); found != views.end()) return found->second;
    const graph::ConstantPtr& constant = graph.values[id].constant;
    return views[id] = add_constant({constant, constant->tensor().data()}, constant->dtype(),
                                    constant->shape());
  }

  /// A value's place within a Concat, which may itself have a place within another.
  std::optional<View> place(ValueId id, const AxisOrder& order) {
    const auto piece = pieces.find(id);
    if (piece == pieces.end() || order.back() != piece->second.axis) return std::nullopt;
    const auto [whole, axis, range] = piece->second;
    if (!views.contains(whole) && !place(whole, order)) allocate(whole, order);
    const View view = views[whole].sliced(axis, range);
    if (!view.pitch(order)) return std::nullopt;
    return views[id] = view;
  }

  void find_pieces() {
    // A longer chain of nested Concats saves little, and place() recurses along it.
    constexpr int kMaxDepth = 64;
    std::unordered_map<ValueId, int> depth;
    for (const Node& node : graph.nodes) {
      if (node.op != "Concat") continue;
      const Args args(graph, node);
      const int axis = normalize_axis(args.attributes().get<int64_t>("axis"), args.rank(0));
      int64_t at = 0;
      for (const ValueId id : node.inputs) {
        const Range range = {at, at + graph.values[id].shape[axis]};
        at = range.end;
        if (depth[id] >= kMaxDepth) continue;
        pieces.try_emplace(id, Piece{node.outputs[0], axis, range});
        depth[node.outputs[0]] = std::max(depth[node.outputs[0]], depth[id] + 1);
      }
    }
  }

  void lower(const Node& node) {
    for (const ValueId id : node.outputs) producers[id] = &node;
    Lowering op(graph, node, *this);
    try {
      for (size_t i = 0; i < op.output_count(); ++i) {
        if (op.has_output(i) && element_count(op.output_shape(i)) > 0) {
          return operator_of(node).lower(op);
        }
      }
      for (size_t i = 0; i < op.output_count(); ++i) {
        if (op.has_output(i)) op.output(i, row_major(op.output_shape(i).size()));
      }
    } catch (const Error&) {
      rethrow_at(op.describe());
    }
  }

  void add_output(ValueId id) {
    View view = view_of(id);
    const AxisOrder order = row_major(view.rank());
    const Buffer& buffer = schedule.buffers[view.buffer];
    bool is_own = buffer.kind == Buffer::Kind::kTemporary && view.offset == 0 &&
                  view.is_dense(order) && buffer.bytes == checked_bytes(view.dtype, view.shape);
    for (const View& earlier : schedule.outputs) is_own &= earlier.buffer != view.buffer;
    if (!is_own) {
      const Node unproduced = {.origins = {{"Output", graph.values[id].name}}};
      const Node* producer = producers[id];
      view = Lowering(graph, producer != nullptr ? *producer : unproduced, *this).copy(view, order);
    }
    schedule.outputs.push_back(view);
  }
};

const Backend& cpu_backend() {
  static const Backend* const cpu = new Backend;  // runs may go on while statics are destroyed
  return *cpu;
}

Schedule lower(const Graph& graph, const Backend& backend, int threads) {
  LoweringState state{graph, backend, threads};
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const graph::Value& value = graph.values[graph.inputs[index]];
    state.views[graph.inputs[index]] =
        state.add({.kind = Buffer::Kind::kInput, .input = index}, value.dtype, value.shape,
                  row_major(value.shape.size()));
  }
  state.find_pieces();
  for (const Node& node : graph.nodes) state.lower(node);
  for (const ValueId id : graph.outputs) state.add_output(id);
  return std::move(state.schedule);
}

Schedule lower(const Graph& graph, const Node& node) {
  LoweringState state{graph};
  state.lower(node);
  for (const ValueId id : node.outputs) {
    if (id != kAbsent) state.add_output(id);
  }
  return std::move(state.schedule);
}

const Backend& Lowering::backend() const { return state_.backend; }

int Lowering::packing_threads() const { return state_.threads; }

View Lowering::input(size_t index) {
  return has(index) ? state_.view_of(node_.inputs[index]) : View{};
}

View Lowering::relayout_input(size_t index, const AxisOrder& order) {
  View& view = state_.copies[{node_.inputs[index], order}];
  if (!view.present()) view = copy(input(index), order);
  return view;
}

View Lowering::dense_input(size_t index, const AxisOrder& order) {
  View view = input(index);
  return !view.present() || view.is_dense(order) ? view : relayout_input(index, order);
}

View Lowering::dense_input(size_t index) {
  return has(index) ? dense_input(index, row_major(shape(index).size())) : View{};
}

View Lowering::pitched_input(size_t index, const AxisOrder& order) {
  View view = input(index);
  return !view.present() || view.pitch(order) ? view : relayout_input(index, order);
}

View Lowering::packed_input(size_t index, const std::string& key, int64_t floats,
                            std::function<void(const void*, float*)> pack) {
  if (const graph::Constant* weights = constant(index)) {
    const auto make = [&](const void* elements) {
      auto packed = std::static_pointer_cast<float>(
          state_.weights.allocate(checked_bytes(DType::kFloat32, {floats})));
      pack(elements, packed.get());
      return packed;
    };
    const std::string full_key = fmt::format("{} {}", name_of(kernels::current_target()), key);
    return state_.add_constant(weights->packed(full_key, make), DType::kFloat32, {floats});
  }
  View packed = temporary(DType::kFloat32, {floats}, {0});
  emit({.kernel = "pack",
        .operands = {dense_input(index), packed},
        .run = [pack = std::move(pack)](const Call& call) { pack(call.at(0), call.at(1)); }});
  return packed;
}

View Lowering::output(size_t index, const AxisOrder& order) {
  return state_.allocate(node_.outputs[index], order);
}

View Lowering::pitched_output(const AxisOrder& order) {
  if (const auto placed = state_.place(node_.outputs[0], order)) return *placed;
  return output(0, order);
}

void Lowering::alias(size_t index, View view) {
  if (has_output(index)) state_.assign(node_.outputs[index], std::move(view));
}

std::optional<View> Lowering::placed_output() {
  const auto found = state_.views.find(node_.outputs[0]);
  return found == state_.views.end() ? std::nullopt : std::optional(found->second);
}

View Lowering::temporary(DType dtype, const Shape& shape, const AxisOrder& order) {
  return state_.add({}, dtype, shape, order);
}

View Lowering::constant_view(Tensor tensor) {
  const auto kept = std::make_shared<Tensor>(std::move(tensor));
  return state_.add_constant({kept, kept->data()}, kept->dtype(), kept->shape());
}

View Lowering::table_in_file(size_t index) {
  const graph::ConstantPtr& table = value(index).constant;
  const void* elements = table && backend().is_cpu() ? table->table_in_file() : nullptr;
  if (elements == nullptr) return {};
  return state_.add_constant({table, elements}, table->dtype(), table->shape());
}

void Lowering::emit(Step step) {
  if (step.cost.bytes == 0) {
    for (const View& operand : step.operands) step.cost.bytes += operand.bytes();
  }
  // The parts of one node's expansion share its name.
  std::unique_copy(node_.origins.begin(), node_.origins.end(), std::back_inserter(step.origins),
                   [](const graph::Origin& a, const graph::Origin& b) { return a.name == b.name; });
  step.signature = std::make_shared<const Signature>(graph_, node_);
  state_.schedule.steps.push_back(std::move(step));
}

void Lowering::copy(const View& from, const View& to) {
  if (to.size() == 0) return;
  const LoopNest nest({to, from});
  const auto size = static_cast<int64_t>(size_of(to.dtype));
  emit({.kernel = "copy",
        .operands = {to, from},
        .work = work::Copy{},
        .run = [=](const Call& call) {
          nest.run(call, [&](const LoopNest::Tile& tile) {
            kernels::copy_matrix(size, tile.at<void>(1), nest.strides(1), tile.at<void>(0),
                                 nest.strides(0), tile.rows, tile.columns);
          });
        }});
}

View Lowering::copy(const View& from, const AxisOrder& order) {
  View to = temporary(from.dtype, from.shape, order);
  to.grid = from.grid;
  copy(from, to);
  return to;
}

View Lowering::with_contiguous_rows(const View& view) {
  const bool fits = view.rank() == 0 || view.shape.back() <= 1 || view.strides.back() == 1;
  return fits ? view : copy(view, row_major(view.rank()));
}

View Lowering::reshape(const View& view, const Shape& shape) {
  if (const auto direct = view.reshaped(shape)) return *direct;
  // A model's output would otherwise be copied a second time.
  const bool is_final = std::ranges::count(state_.graph.outputs, node_.outputs[0]) > 0;
  const AxisOrder order = is_final ? row_major(view.rank()) : view.order_for_reshape(shape);
  return copy(view, order).reshaped(shape).value();
}

}  // namespace smalti::ops
