// What operators are lowered to: steps that call kernels, and the buffers that they use. Where the
// buffers lie and how many threads a step gets is left to whoever runs it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/function_ref.h"
#include "graph/graph.h"
#include "ops/framework/view.h"
#include "ops/framework/work.h"

namespace smalti::threads {
class Trace;
}

namespace smalti::ops {

struct Buffer {
  enum class Kind { kTemporary, kInput, kConstant };
  Kind kind = Kind::kTemporary;
  size_t bytes = 0;
  /// For kInput: which of the graph's.
  size_t input = 0;
  /// For kConstant.
  std::shared_ptr<const void> data;
};

struct Cost {
  /// By the operator's definition.
  double flops = 0;
  /// Read and written.
  double bytes = 0;
};

/// A step's operands and threads during one run.
struct Call {
  const View* operands;
  std::byte* const* buffers;
  int threads = 1;
  /// One block for each thread.
  std::byte* scratch = nullptr;
  size_t scratch_stride = 0;
  /// If set, the work of helping threads is recorded under this name.
  threads::Trace* trace = nullptr;
  int trace_name = 0;

  /// The first element of an operand; null if it is absent.
  template <class T = float>
  T* at(size_t operand) const {
    const View& view = operands[operand];
    if (!view.present()) return nullptr;
    return reinterpret_cast<T*>(buffers[view.buffer] +
                                view.offset * static_cast<int64_t>(size_of(view.dtype)));
  }

  /// One matrix of a float32 operand, with `index` counting through all axes but the last two.
  kernels::Rows<float> matrix(size_t operand, int64_t index) const {
    return stored_matrix(operand, index).floats();
  }
  kernels::StoredRows<float> stored_matrix(size_t operand, int64_t index) const;

  /// Calls `body` for each index, on the step's threads.
  void for_each(int64_t count, FunctionRef<void(int64_t index, void* scratch)> body) const;
  /// Calls `body` for a few ranges that cover [0, count).
  void split(int64_t count, FunctionRef<void(Range)> body) const;
};

/// A node's inputs and outputs, for profiles. It keeps no weights alive.
struct Signature {
  Signature(const graph::Graph& graph, const graph::Node& node);

  std::vector<graph::Value> inputs;
  std::vector<graph::Value> outputs;
  int64_t weight_bytes = 0;
};

struct Step {
  std::string kernel;
  /// All that the step reads or writes.
  std::vector<View> operands;
  /// An operand that it writes, and one of which it has by then read the same element for the last
  /// time. They may share memory, which saves fetching the first's.
  std::optional<std::pair<size_t, size_t>> in_place;
  /// Bytes default to the sum of the operands'.
  Cost cost;
  size_t scratch_bytes = 0;
  Work work;
  std::function<void(const Call&)> run;
  std::vector<graph::Origin> origins;
  std::shared_ptr<const Signature> signature;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Each is the whole of a temporary buffer of its own, in row-major order.
  std::vector<View> outputs;
};

}  // namespace smalti::ops
