// Turning nodes, whose shapes are all known, into a schedule.
//
// An operator asks for each input in the layout that its kernel needs, and a copy is made only if
// the value does not already lie that way. It then lays its outputs out as it likes. So data stays
// channels-last from the first convolution to the last with no pass to arrange it.
#pragma once

#include <functional>

#include "ops/framework/args.h"
#include "ops/framework/backend.h"
#include "ops/framework/schedule.h"

namespace smalti::ops {

/// Lowers a whole graph, and may pack its weights on so many threads.
Schedule lower(const graph::Graph& graph, const Backend& backend, int threads);
/// Lowers one node, whose inputs are constants. Its absent outputs are left out.
Schedule lower(const graph::Graph& graph, const graph::Node& node);

struct LoweringState;

/// What an operator's `lower` works with.
class Lowering : public Args {
 public:
  Lowering(const graph::Graph& graph, const graph::Node& node, LoweringState& state)
      : Args(graph, node), state_(state) {}

  const Backend& backend() const;
  int packing_threads() const;

  /// For one of the node's stages.
  Lowering stage(size_t index) const { return {graph_, node_.stages[index], state_}; }

  /// The input as it lies. Each of these gives an absent view for an absent input.
  View input(size_t index);
  View dense_input(size_t index, const AxisOrder& order);
  View dense_input(size_t index);
  /// A view for which pitch(order) holds.
  View pitched_input(size_t index, const AxisOrder& order);

  /// A float32 input as `pack` rearranges it from row-major elements, which may be unaligned.
  /// A constant is packed once for all plans that use the same `key`.
  View packed_input(size_t index, const std::string& key, int64_t floats,
                    std::function<void(const void* elements, float* packed)> pack);

  View output(size_t index, const AxisOrder& order);
  /// For kernels that take a pitch. It may lie within the result of a later Concat.
  View pitched_output(const AxisOrder& order);
  /// Makes an output another name for existing elements.
  void alias(size_t index, View view);
  /// For Concat: its result, if some input has already been placed within it.
  std::optional<View> placed_output();

  View temporary(DType dtype, const Shape& shape, const AxisOrder& order);
  View constant_view(Tensor tensor);
  /// An input as Constant::table_in_file gives it, or else an absent view.
  View table_in_file(size_t index);

  void emit(Step step);
  /// Emits a copy between views of one shape and type.
  void copy(const View& from, const View& to);
  View copy(const View& from, const AxisOrder& order);
  /// Copies only if the last axis is not contiguous.
  View with_contiguous_rows(const View& view);
  /// Copies only if the strides do not allow a view.
  View reshape(const View& view, const Shape& shape);

 private:
  View relayout_input(size_t index, const AxisOrder& order);

  LoweringState& state_;
};

}  // namespace smalti::ops
