// Writing one MXNet node as nodes of a graph. To add an operator, add an entry to a family's table.
//
// Ranks are not known until a plan is made. Where a translation needs one, it asks an operator of
// ops/mxnet/shapes.cc, which folds away by then and leaves plain ONNX for the passes to fuse.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "graph/builder.h"
#include "import/mxnet/symbol.h"

namespace smalti::import::mxnet {

using graph::Ints;
using graph::kAbsent;
using graph::ValueId;
using graph::Values;

class Builder : public Settings, public graph::Builder {
 public:
  static constexpr int kOpset = 19;

  /// `resolve` is called only for the inputs that are used, so no label is ever asked for.
  Builder(graph::Graph& graph, const SymbolNode& node, FunctionRef<ValueId(Entry)> resolve)
      : Settings(node.settings),
        graph::Builder(graph, kOpset, {node.op, node.name}),
        node_(node),
        resolve_(resolve) {}

  const SymbolNode& node() const { return node_; }
  size_t count() const { return node_.inputs.size(); }
  ValueId input(size_t index = 0);
  Values inputs();
  /// An input that, if it is stored, must have this shape, where -1 stands for any size.
  ValueId weight(size_t index, const Shape& shape);
  /// By MXNet's codes.
  ValueId reshape(ValueId x, const Ints& codes, bool reverse = false);
  /// MXNet has no rank 0.
  ValueId at_least_1d(ValueId x) { return reshape(x, {-2}); }
  /// Gives a vector the shape that broadcasts it along an axis of `x`.
  ValueId along_axis(ValueId vector, ValueId x, int64_t axis);
  /// A reduction over `axes`, or with `others` over the rest.
  ValueId reduce(std::string_view op, ValueId x, const Ints& axes, bool others, bool keep);

 private:
  const SymbolNode& node_;
  FunctionRef<ValueId(Entry)> resolve_;
};

/// What a node gives: usually one value.
struct Results : Values {
  Results(ValueId value) : Values{value} {}
  Results(Values values) : Values(std::move(values)) {}
};

struct Converter {
  /// The operator and its aliases, with spaces between.
  std::string_view names;
  /// Throws UnsupportedError with the name of a feature that it lacks.
  Results (*convert)(Builder&);
  /// Names with spaces between. Any other is refused, unless the operator takes none at all.
  std::string_view attributes;
  /// Whether the output has the first input's shape.
  bool keeps_shape = false;
  /// Whether the other inputs serve only in training.
  bool has_label = false;
};

using Converters = std::vector<Converter>;

// The table of each family, in the file of that name.
Converters arithmetic();
Converters detection();
Converters layers();
Converters rearranging();
Converters recurrence();
Converters selection();
Converters windows();

/// Null if there is none.
const Converter* find_converter(std::string_view op);

/// Whether a list with spaces between has this word.
bool is_among(std::string_view word, std::string_view list);

}  // namespace smalti::import::mxnet
