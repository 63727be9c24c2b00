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

/// One that some kernel chose beats the row-major default, but no kernel wants samples interleaved.
int merit_of_layout(const View& x) {
  return x.is_dense(row_major(x.rank())) ? 1 : x.order().back() != 0 ? 2 : 0;
}

/// A piece at a time. An operand that is not dense there goes through a copy that is, so short rows
/// and broadcasts need no loops of their own.
void run_loop(kernels::Loop loop, size_t inputs, const Call& call, const LoopNest& nest,
              const Tile& tile) {
  constexpr int64_t kPiece = 1024;
  alignas(64) std::byte rooms[LoopNest::kMaxOperands][kPiece * sizeof(double)];
  struct {
    const std::byte* from;
    int64_t count;
  } copies[LoopNest::kMaxOperands] = {};  // what each room holds, which a broadcast needs again
  const int64_t most_columns = std::min(tile.columns, kPiece), most_rows = kPiece / most_columns;
  for (int64_t row = 0; row < tile.rows; row += most_rows) {
    for (int64_t column = 0; column < tile.columns; column += most_columns) {
      const int64_t rows = std::min(most_rows, tile.rows - row);
      const int64_t columns = std::min(most_columns, tile.columns - column);
      const auto size = [&](size_t i) { return size_of(call.operands[i].dtype); };
      const auto start = [&](size_t i) {
        const kernels::Strides2d strides = nest.strides(i);
        return tile.first[i] + (row * strides.row + column * strides.column) * int64_t(size(i));
      };
      const auto is_dense = [&](size_t i) {
        return nest.strides(i).column == 1 && (rows == 1 || nest.strides(i).row == columns);
      };
      kernels::LoopInputs x{};
      for (size_t i = 1; i <= inputs; ++i) {
        x[i - 1] = is_dense(i) ? start(i) : rooms[i];
        if (is_dense(i) || (start(i) == copies[i].from && rows * columns <= copies[i].count))
          continue;
        copies[i] = {start(i), rows * columns};
        kernels::copy_matrix(size(i), start(i), nest.strides(i), rooms[i], {columns, 1}, rows,
                             columns);
      }
      const bool is_direct = is_dense(0) && x[0] != start(0);
      loop(is_direct ? start(0) : rooms[0], x, rows * columns);
      if (is_direct) continue;
      kernels::copy_matrix(size(0), rooms[0], {columns, 1}, start(0), nest.strides(0), rows,
                           columns);
    }
  }
}

}  // namespace

Shapes infer_broadcast(const Args& args) {
  Shape shape;
  for (size_t input = 0; input < args.count(); ++input) {
    shape = broadcast_shapes(shape, args.shape(input));
  }
  return {shape};
}

View elementwise_output(Lowering& op) {
  const Shape& shape = op.output_shape();
  AxisOrder order = row_major(shape.size());
  std::pair<int64_t, int> best;
  for (size_t index = 0; index < op.count(); ++index) {
    if (operator_of(op.node()).static_inputs.contains(index)) continue;
    const View x = op.input(index);
    const std::pair claim = {x.size(), merit_of_layout(x)};
    if (x.rank() == shape.size() && claim >= best) order = x.broadcast_to(shape).order();
    best = std::max(best, claim);
  }
  return !order.empty() && shape[order.back()] > 1 ? op.pitched_output(order) : op.output(0, order);
}

void emit_activation(Lowering& op, const kernels::Activation& activation, View x, const View& y) {
  x = along_rows(op, x, y, false);
  const LoopNest nest({y, x});
  const int64_t from = nest.strides(1).row, to = nest.strides(0).row;
  // Short rows would each take a vector, so they are done as one and then moved apart.
  const int64_t columns = nest.columns();
  const bool is_packed = from == columns && to > columns && columns < 32 && (x.grid || y.grid);
  const auto emit = [&](double flops, auto body) {
    const auto run_tile = [=, size = size_of(y.dtype)](const Tile& tile) {
      if (!is_packed) return body(tile, tile.first[0], to);
      alignas(64) std::byte room[LoopNest::kTileElements * sizeof(float)];
      body(tile, room, columns);
      kernels::copy_matrix(size, room, {columns, 1}, tile.first[0], {to, 1}, tile.rows, columns);
    };
    op.emit({.kernel = x.grid && y.grid ? "table" : "activation",
             .operands = {y, x},
             .in_place = x.grid ? std::optional(std::pair(0, 1)) : std::nullopt,
             .cost = {flops},
             .work = work::Activate{activation},
             .run = [=](const Call& call) { nest.run(call, run_tile); }});
  };
  if (x.grid && y.grid) {
    emit(0, [=, table = kernels::LevelTable(x.grid, activation, y.grid)](
                const Tile& tile, std::byte* into, int64_t pitch) {
      table.apply({tile.first[1], from}, {into, pitch}, tile.rows, tile.columns);
    });
  } else if (y.grid) {
    kernels::Activation first = activation;
    first.after = {};
    emit(flops_of(first, y), [=, grid = y.grid](const Tile& tile, std::byte* into, int64_t pitch) {
      alignas(64) float room[LoopNest::kTileElements];
      const kernels::Rows<float> given = {tile.at(1), from}, activated = {room, tile.columns};
      if (!first.is_identity()) kernels::activate(first, given, activated, tile.rows, tile.columns);
      kernels::narrow(first.is_identity() ? given : activated, grid, {into, pitch}, tile.rows,
                      tile.columns);
    });
  } else {
    emit(flops_of(activation, y),
         [=, grid = x.grid](const Tile& tile, std::byte* into, int64_t pitch) {
           const kernels::Rows<float> result = {reinterpret_cast<float*>(into), pitch};
           if (grid) kernels::widen({tile.first[1], from}, grid, result, tile.rows, tile.columns);
           if (grid && activation.is_identity()) return;
           kernels::activate(activation, grid ? result : kernels::Rows<float>{tile.at(1), from},
                             result, tile.rows, tile.columns);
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

void emit_loop(Lowering& op, const Work& work, kernels::Loop loop, const View& y, const View& a,
               const View& b, const View& c) {
  const auto wide = [&](const View& x) { return (x.present() ? x : a).broadcast_to(y.shape); };
  const std::vector<View> operands = {y, wide(a), wide(b), wide(c)};
  const LoopNest nest({y, operands[1], operands[2], operands[3]});
  op.emit({.kernel = "elementwise",
           .operands = operands,
           .cost = {static_cast<double>(y.size()), y.bytes() + a.bytes() + b.bytes() + c.bytes()},
           .work = work,
           .run = [=, inputs = 1 + b.present() + c.present()](const Call& call) {
             nest.run(call, [&](const Tile& tile) { run_loop(loop, inputs, call, nest, tile); });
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
