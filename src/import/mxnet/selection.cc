// Operators that take or give positions, which in MXNet are floats as a rule.
#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

/// Positions along an axis of `x` as int64, brought into range.
ValueId positions_in(Builder& b, ValueId given, ValueId x, int64_t axis, std::string_view mode) {
  const ValueId positions = b.cast(given, DType::kInt64);
  if (mode == "raise") return positions;
  const ValueId length = b.emit("Squeeze", {b.length_of(x, axis)});
  if (mode == "wrap") return b.emit("Mod", {positions, length});
  return b.emit("Clip", {positions, b.scalar(0, DType::kInt64), b.with_scalar("Sub", length, 1)});
}

Results take(Builder& b) {
  const ValueId x = b.input();
  const int64_t axis = b.integer("axis", 0);
  const std::string_view mode = b.choice("mode", {"clip", "wrap", "raise"});
  return b.emit("Gather", {x, positions_in(b, b.input(1), x, axis, mode)}, {{"axis", axis}});
}

Results embedding(Builder& b) {
  const ValueId given = b.input();
  const ValueId table = b.weight(1, {b.integer("input_dim"), b.integer("output_dim")});
  return b.emit("Gather", {table, positions_in(b, given, table, 0, "clip")});
}

Results pick(Builder& b) {
  const ValueId x = b.input();
  const int64_t axis = b.integer("axis", -1);
  // The positions may or may not have the axis. Of this reduction only the shape is ever computed.
  const ValueId kept =
      b.shape_of(b.reduce("ReduceMax", x, {axis}, /*others=*/false, /*keep=*/true));
  const ValueId positions =
      positions_in(b, b.reshape_to(b.input(1), kept), x, axis, b.choice("mode", {"clip", "wrap"}));
  const ValueId y = b.emit("GatherElements", {x, positions}, {{"axis", axis}});
  return b.flag("keepdims") ? y : b.at_least_1d(b.emit("Squeeze", {y, b.constant({axis})}));
}

Results index_copy(Builder& b) {
  const ValueId rows = b.emit("Unsqueeze", {b.cast(b.input(1), DType::kInt64), b.constant({1})});
  return b.emit("ScatterND", {b.input(0), rows, b.input(2)});
}

Results arg_extreme(Builder& b) {
  const ValueId x = b.has("axis") ? b.input() : b.reshape(b.input(), {-1});
  const ValueId positions =
      b.emit_ints(b.node().op == "argmax" ? "ArgMax" : "ArgMin", {x},
                  {{"axis", b.integer("axis", 0)}, {"keepdims", int64_t{b.flag("keepdims")}}});
  return b.at_least_1d(b.cast(positions, b.dtype_of(x)));
}

/// The first `count` values in order, or all of them, and their positions.
Values ranked(Builder& b, int64_t count, bool ascending) {
  const ValueId x = b.is_none("axis") ? b.reshape(b.input(), {-1}) : b.input();
  const int64_t axis = b.integer("axis", -1);
  const Values found =
      b.emit("TopK", {x, count > 0 ? b.constant({count}) : b.length_of(x, axis)},
             {{"axis", axis}, {"largest", int64_t{!b.flag("is_ascend", ascending)}}},
             {b.dtype_of(x), DType::kInt64});
  return {found[0], b.cast(found[1], b.dtype("dtype"))};
}

Results top_k(Builder& b) {
  const std::string_view wanted = b.choice("ret_typ", {"indices", "value", "both"});
  const Values found = ranked(b, b.integer("k", 1), /*ascending=*/false);
  return wanted == "both" ? Results(found) : found[wanted == "value" ? 0 : 1];
}

Results sort(Builder& b) { return ranked(b, 0, /*ascending=*/true)[b.node().op == "sort" ? 0 : 1]; }

}  // namespace

Converters selection() {
  return {
      {"take", take, "axis mode"},
      {"Embedding", embedding, "dtype input_dim output_dim sparse_grad"},
      {"pick", pick, "axis keepdims mode"},
      {"_contrib_index_copy", index_copy, "", true},
      {"argmax argmin", arg_extreme, "axis keepdims"},
      {"topk", top_k, "axis dtype is_ascend k ret_typ"},
      {"sort argsort", sort, "axis dtype is_ascend"},
  };
}

}  // namespace smalti::import::mxnet
