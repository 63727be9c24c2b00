// What the engine knows of an operator. To add one, add an entry to its family's table.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/framework/args.h"

namespace smalti::ops {

class Expansion;
class Lowering;

/// A small set of element types or of input positions.
template <class T>
class SmallSet {
 public:
  constexpr SmallSet(std::initializer_list<T> members = {}) {
    for (const T member : members) bits_ |= uint32_t{1} << static_cast<uint32_t>(member);
  }
  static constexpr SmallSet all() {
    SmallSet set;
    set.bits_ = ~uint32_t{0};
    return set;
  }
  constexpr bool contains(T member) const {
    return (bits_ >> std::min<size_t>(static_cast<size_t>(member), 31) & 1) != 0;
  }
  constexpr SmallSet operator|(SmallSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

using Types = SmallSet<DType>;
/// A pass widens float16 to float32, so only the operators that `make_halves` ever meet it.
constexpr Types kFloat = {DType::kFloat16, DType::kFloat32};
constexpr Types kReal = kFloat | Types{DType::kFloat64};
constexpr Types kBool = {DType::kBool};
constexpr Types kBytes = {DType::kInt8, DType::kUint8};
constexpr Types kIndices = {DType::kInt32, DType::kInt64};
constexpr Types kInteger =
    kBytes | kIndices | Types{DType::kInt16, DType::kUint16, DType::kUint32, DType::kUint64};
constexpr Types kNumeric = kReal | kInteger;
constexpr Types kAnyType = kNumeric | kBool;

/// How control flow runs its branches.
class SubgraphRunner {
 public:
  virtual std::vector<Tensor> run(const std::shared_ptr<const graph::Graph>& graph,
                                  std::span<const Tensor> inputs) = 0;

 protected:
  ~SubgraphRunner() = default;
};

using Shapes = std::vector<Shape>;
constexpr size_t kUnbounded = 1 << 20;

struct Operator {
  std::string_view name;
  /// The first `min_inputs` must be present, and with kUnbounded all must.
  size_t min_inputs = 1;
  size_t max_inputs = min_inputs;
  size_t max_outputs = 1;
  /// Names with spaces between. Any other attribute is refused, as ignoring it could be wrong.
  std::string_view attributes;
  /// The types that the first input may have. The other inputs must have the same type, unless
  /// they are static or `own_types` lists them.
  Types types = kAnyType;
  SmallSet<size_t> own_types;
  /// Inputs whose elements the planner needs, such as Reshape's shape.
  SmallSet<size_t> static_inputs;
  /// Runs at load. Throws UnsupportedError for what the operator cannot do, and returns an
  /// output's type. Without it, outputs have the first input's type.
  DType (*check)(const Args&, size_t output) = nullptr;

  /// Whether each output element comes from the same element of the inputs, once broadcast.
  bool is_elementwise = false;
  /// Validates the inputs' shapes and returns the outputs'.
  Shapes (*infer)(const Args&) = nullptr;
  /// Emits the steps that compute the outputs, unless they are all empty.
  void (*lower)(Lowering&) = nullptr;

  /// In place of those two, expands the operator into others, once its shapes are known.
  void (*expand)(Expansion&) = nullptr;
  /// For an operator that has both a kernel and an expansion: whether this node needs the latter.
  bool (*expands_if)(const Args&) = nullptr;

  /// Or for operators that cannot be planned. All inputs are constants, unless
  /// the operator `reads_only_shapes`.
  std::vector<Tensor> (*compute)(const Args&, SubgraphRunner*) = nullptr;
  bool reads_only_shapes = false;
  bool runs_subgraphs = false;
  /// Gives the subgraph's own inputs their types.
  void (*type_body)(const Args&, graph::Graph& body) = nullptr;

  /// The inputs that must be sequences. Only control flow may take one anywhere else.
  SmallSet<size_t> sequence_inputs;
  bool (*gives_sequence)(const Args&, size_t output) = nullptr;
  /// Whether it must run anew each time, even on constants.
  bool is_random = false;
  /// Whether a float16 output is really stored as such.
  bool makes_halves = false;

  /// For operators that are an activation on float32, which can be fused into their producer.
  kernels::Activation (*as_activation)(const Args&) = nullptr;
  /// Whether the operator applies Node::activation on float32.
  bool takes_activation = false;
  /// Made by passes; a model cannot ask for it.
  bool internal = false;
};

/// Where passes put what they fuse into Conv, Gemm and MatMul, after the two operands.
enum FusedInput : size_t {
  kBias = 2,
  kScale,
  kResidual,
  kWeightZero,
  /// For each input channel of a Conv: a factor for its weights, and its usual magnitude.
  kInputScale,
  kTypicalInput,
  /// Those of a Conv's activation.
  kFactors,
};

/// Null if there is none.
const Operator* find_operator(std::string_view name);
/// All that a model may ask for, by name.
std::vector<const Operator*> public_operators();
/// For a node of a graph that has been checked.
const Operator& operator_of(const graph::Node& node);

/// Whether the node runs as its operator's expansion.
bool expands(const Args& args);

inline bool unless_float32(const Args& args) { return args.dtype(0) != DType::kFloat32; }

inline bool always_sequence(const Args& /*args*/, size_t /*output*/) { return true; }

/// Holds the inputs' types to the entry.
void check_input_types(const Args& args, const Operator& entry);

/// Checks that the second input holds indices.
DType check_indices(const Args& args, size_t output);

inline Shapes same_shape(const Args& args) { return {args.shape(0)}; }

template <DType kType>
DType always(const Args& /*args*/, size_t /*output*/) {
  return kType;
}

}  // namespace smalti::ops
