#include "ops/math/elementwise.h"

#include "kernels/low_precision/levels.h"
#include "ops/framework/loop_nest.h"
#include "ops/framework/operator.h"

namespace smalti::ops {
namespace {

using Tile = LoopNest::Tile;

/// Roughly, for planning threads: what a function such as tanh costs beside an addition.
constexpr double kFunctionFlops = 30;

double flops_of(const kernels::Activation& activation, const View& y) {
  return static_cast<double>(y.size()) * (activation.needs_own_pass() ? kFunctionFlops : 1);
}

/// The view broadcast to y, and first copied if it is not contiguous or constant along y's rows.
View along_rows(Lowering& op, const View& x, const View& y, bool may_repeat) {
  View wide = x.broadcast_to(y.shape);
  if (y.size() == 1) return wide;
  const AxisOrder order = y.order();
  const int64_t stride = wide.strides[order.back()];
  if (stride == 1 || (stride == 0 && may_repeat)) return wide;
  Shape aligned = x.shape;
  aligned.insert(aligned.begin(), y.rank() - x.rank(), 1);
  return op.copy(x.broadcast_to(aligned), order).broadcast_to(y.shape);
}

}  // namespace

View elementwise_output(Lowering& op) {
  const Shape& shape = op.output_shape();
  AxisOrder order = row_major(shape.size());
  int64_t largest = 0;
  for (size_t index = 0; index < op.count(); ++index) {
    if (operator_of(op.node()).static_inputs.contains(index)) continue;
    const View x = op.input(index);
    // Among equals, a layout that some kernel chose beats the row-major default.
    if (x.rank() == shape.size() &&
        (x.size() > largest || (x.size() == largest && !x.is_dense(row_major(x.rank()))))) {
      order = x.broadcast_to(shape).order();
    }
    largest = std::max(largest, x.size());
  }
  return !order.empty() && shape[order.back()] > 1 ? op.pitched_output(order) : op.output(0, order);
}

void emit_activation(Lowering& op, const kernels::Activation& activation, View x, const View& y) {
  x = along_rows(op, x, y, false);
  const LoopNest nest({y, x});
  const int64_t from = nest.strides(1).row, to = nest.strides(0).row;
  const auto emit = [&](double flops, auto body) {
    op.emit({.kernel = x.grid && y.grid ? "table" : "activation",
             .operands = {y, x},
             .in_place = x.grid ? std::optional(std::pair(0, 1)) : std::nullopt,
             .cost = {flops},
             .work = work::Activate{activation},
             .run = [=](const Call& call) { nest.run(call, body); }});
  };
  if (x.grid && y.grid) {
    emit(0, [=, table = kernels::LevelTable(x.grid, activation, y.grid)](const Tile& tile) {
      table.apply({tile.first[1], from}, {tile.first[0], to}, tile.rows, tile.columns);
    });
  } else if (y.grid) {
    kernels::Activation first = activation;
    first.after = {};
    emit(flops_of(first, y), [=, grid = y.grid](const Tile& tile) {
      alignas(64) float room[LoopNest::kTileElements];
      const kernels::Rows<float> given = {tile.at(1), from}, activated = {room, tile.columns};
      if (!first.is_identity()) kernels::activate(first, given, activated, tile.rows, tile.columns);
      kernels::narrow(first.is_identity() ? given : activated, grid, {tile.first[0], to}, tile.rows,
                      tile.columns);
    });
  } else {
    emit(flops_of(activation, y), [=, grid = x.grid](const Tile& tile) {
      const kernels::Rows<float> result = {tile.at(0), to};
      if (grid) kernels::widen({tile.first[1], from}, grid, result, tile.rows, tile.columns);
      if (grid && activation.is_identity()) return;
      kernels::activate(activation, grid ? result : kernels::Rows<float>{tile.at(1), from}, result,
                        tile.rows, tile.columns);
    });
  }
}

void emit_arithmetic(Lowering& op, kernels::Arithmetic arithmetic, View a, View b, const View& y,
                     const kernels::Activation& activation, const View& c) {
  const double bytes = y.bytes() + a.bytes() + b.bytes() + c.bytes();
  a = along_rows(op, a, y, true);
  b = along_rows(op, b, y, true);
  const View addend = c.present() ? c.broadcast_to(y.shape) : b;
  const LoopNest nest({y, a, b, addend});
  op.emit({.kernel = "arithmetic",
           .operands = {y, a, b, addend},
           .cost = {flops_of(activation, y), bytes},
           .work = work::Combine{arithmetic, activation},
           .run = [=](const Call& call) {
             nest.run(call, [&](const Tile& tile) {
               const auto rows_of = [&](size_t i) {
                 return kernels::StoredRows<float>(tile.first[i], nest.strides(i).row,
                                                   call.operands[i].grid ? 1 : 4);
               };
               const auto operand = [&](size_t i) {
                 const kernels::Grid grid = call.operands[i].grid;
                 return kernels::Operand{rows_of(i), !grid && nest.strides(i).column == 0, grid};
               };
               kernels::combine(arithmetic, operand(1), operand(2), tile.at(3), activation,
                                rows_of(0), tile.rows, tile.columns);
             });
           }});
}

void emit_scalar_loop(Lowering& op, const Work& work, ScalarLoop loop, const View& y, const View& a,
                      const View& b, const View& c) {
  const auto wide = [&](const View& x) { return (x.present() ? x : a).broadcast_to(y.shape); };
  const std::vector<View> operands = {y, wide(a), wide(b), wide(c)};
  const LoopNest nest({y, operands[1], operands[2], operands[3]});
  op.emit({.kernel = "scalar loop",
           .operands = operands,
           .cost = {static_cast<double>(y.size()), y.bytes() + a.bytes() + b.bytes() + c.bytes()},
           .work = work,
           .run = [=](const Call& call) {
             nest.run(call, [&](const Tile& tile) {
               std::array<std::byte*, LoopNest::kMaxOperands> row{};
               std::array<int64_t, LoopNest::kMaxOperands> strides{};
               for (int64_t index = 0; index < tile.rows; ++index) {
                 for (size_t i = 0; i < row.size(); ++i) {
                   const auto size = static_cast<int64_t>(size_of(call.operands[i].dtype));
                   row[i] = tile.first[i] + index * nest.strides(i).row * size;
                   strides[i] = nest.strides(i).column;
                 }
                 loop(row.data(), strides.data(), tile.columns);
               }
             });
           }});
}

View widened(Lowering& op, const View& x) {
  if (!x.grid) return x;
  View floats = op.temporary(DType::kFloat32, x.shape, x.order());
  if (x.size() > 0) emit_activation(op, {}, x, floats);
  return floats;
}

View scalar_view(Lowering& op, float value) {
  Tensor scalar(DType::kFloat32, {});
  scalar.values<float>()[0] = value;
  return op.constant_view(std::move(scalar));
}

}  // namespace smalti::ops
