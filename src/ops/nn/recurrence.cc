// RNN, GRU and LSTM. The input's part of every time step is one large product. What remains, the
// recurrence, is a step of its own, in which the two directions run side by side.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/shape.h"
#include "kernels/arithmetic.h"
#include "kernels/gemm.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"

namespace smalti::ops {
namespace {

using kernels::Activation;
using kernels::Arithmetic;
using kernels::Function;

/// By the number of gates.
enum Cell : int64_t { kPlain = 1, kGru = 3, kLstm = 4 };
enum Direction : size_t { kForward, kReverse, kBoth };

/// For each direction: the inputs of a Recurrence, then its part of the output and its working
/// memory.
enum RecurrentInput : size_t {
  kProjected,  // [time, batch, gates * hidden]
  kWeights,    // [hidden, gates * hidden], but for a GRU's last gate
  kLastWeights,
  kLastBias,
  kLengths,
  kHidden,
  kMemory,
  kPeepholes,
  kStates,  // [time + 2, batch, hidden]: each output, then the last hidden state and the memory
  kGates,
  kOperandsOfADirection,
};

Direction direction_of(const Args& args) {
  return static_cast<Direction>(args.choice("direction", {"forward", "reverse", "bidirectional"}));
}

Cell cell_of(const Args& args) {
  const std::string& name = args.attributes().get<std::string>("cell", args.node().op);
  return name.ends_with("LSTM") ? kLstm : name == "GRU" ? kGru : kPlain;
}

/// Those of both directions.
std::vector<Activation> read_activations(const Args& args) {
  const Cell cell = cell_of(args);
  graph::Strings usual =
      cell == kPlain ? graph::Strings{"Tanh"} : graph::Strings{"Sigmoid", "Tanh"};
  if (cell == kLstm) usual.emplace_back("Tanh");
  graph::Strings names = args.attributes().get<graph::Strings>("activations", usual);
  require(names.size() == usual.size() || names.size() == 2 * usual.size(),
          "it needs {} activations for each direction", usual.size());
  const Floats alphas = args.attributes().get<Floats>("activation_alpha", {});
  const Floats betas = args.attributes().get<Floats>("activation_beta", {});
  const auto next = [](const Floats& list, size_t& used, float otherwise) {
    return used < list.size() ? list[used++] : otherwise;
  };
  std::vector<Activation> activations;
  size_t alpha = 0;
  size_t beta = 0;
  for (const std::string& name : names) {
    activations.push_back(
        name == "Sigmoid"     ? Activation{Function::kSigmoid}
        : name == "Tanh"      ? Activation{Function::kTanh}
        : name == "Softplus"  ? Activation{Function::kSoftplus}
        : name == "Relu"      ? Activation{Function::kClip, 0, kernels::kInfinity}
        : name == "LeakyRelu" ? Activation{Function::kLeakyRelu, next(alphas, alpha, 0.01F)}
        : name == "Elu"       ? Activation{Function::kElu, next(alphas, alpha, 1)}
        : name == "HardSigmoid"
            ? Activation{Function::kHardSigmoid, next(alphas, alpha, 0.2F), next(betas, beta, 0.5F)}
            : Activation{});
    require_support(!activations.back().is_identity(), "the activation " + name);
  }
  for (size_t i = 0; activations.size() < 2 * usual.size(); ++i)
    activations.push_back(Activation(activations[i]));
  return activations;
}

class Recurrence {
 public:
  Recurrence(const Args& args, bool is_second)
      : cell_(cell_of(args)),
        time_(args.shape(kProjected)[0]),
        batch_(args.shape(kProjected)[1]),
        hidden_(args.shape(kWeights)[0]),
        layout_(hidden_, args.shape(kWeights)[1]),
        last_layout_(hidden_, hidden_),
        reverse_(is_second || direction_of(args) == kReverse),
        resets_late_(args.flag("linear_before_reset")),
        couples_(args.flag("input_forget")) {
    const std::vector<Activation> all = read_activations(args);
    activations_.assign(all.begin() + (is_second ? std::ssize(all) / 2 : 0), all.end());
    if (const float* clip = args.attributes().find<float>("clip"))
      clip_ = {Function::kClip, -*clip, *clip};
  }

  const kernels::Panels& layout(RecurrentInput weights) const {
    return weights == kWeights ? layout_ : last_layout_;
  }

  void run(const Call& call, Range rows) const {
    const int64_t width = cell_ * hidden_;
    const auto state = [&](int64_t time, int64_t row) {
      return call.at(kStates) + (time * batch_ + row) * hidden_;
    };
    const kernels::Rows<float> gates = {call.at(kGates), width};
    const auto multiply = [&](kernels::Rows<const float> a, RecurrentInput weights, int64_t column,
                              const float* bias) {
      kernels::gemm({.a = {a},
                     .rows = rows.size(),
                     .layout = layout(weights),
                     .packed_b = call.at(weights),
                     .panels = layout(weights).all(),
                     .c = gates.from(rows.begin, column),
                     .epilogue = {bias}});
    };
    const auto length_of = [&](int64_t row) -> int64_t {
      return call.operands[kLengths].present() ? call.at<int32_t>(kLengths)[row] : time_;
    };
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      require(length_of(row) >= 0 && length_of(row) <= time_, "the length {} is out of range",
              length_of(row));
      for (int64_t time = length_of(row); time < time_ + 2; ++time)
        std::fill_n(state(time, row), hidden_, 0.0F);
      if (const float* first = call.at(kHidden))
        std::copy_n(first + row * hidden_, hidden_, state(time_, row));
      if (const float* first = call.at(kMemory))
        std::copy_n(first + row * hidden_, hidden_, state(time_ + 1, row));
    }

    const kernels::Rows<const float> hiddens = {state(time_, rows.begin), hidden_};
    for (int64_t turn = 0; turn < time_; ++turn) {
      // Neighbouring rows of one length go together.
      const auto for_live_rows = [&](auto work) {
        for (int64_t row = rows.begin, end = row; row < rows.end; row = end) {
          while (end < rows.end && length_of(end) == length_of(row)) ++end;
          if (turn >= length_of(row)) continue;
          const int64_t time = reverse_ ? length_of(row) - 1 - turn : turn;
          work(Block{end - row, hidden_},
               Floats{call.at(kProjected) + (time * batch_ + row) * width, width},
               gates.from(row, 0), row, time);
        }
      };
      const auto states = [&](int64_t time, int64_t row) {
        return Floats{state(time, row), hidden_};
      };
      multiply(hiddens, kWeights, 0, nullptr);
      if (cell_ == kGru) {
        for_live_rows([&](Block block, Floats x, Floats gate, int64_t row, int64_t /*time*/) {
          finish(block, gate, x, 0, 0);
          const Floats reset = finish(block, gate, x, 1, 0);
          if (!resets_late_) block.combine(Arithmetic::kMul, reset, states(time_, row), reset);
        });
        multiply(resets_late_ ? hiddens : gates.from(rows.begin, hidden_), kLastWeights,
                 2 * hidden_, call.at(kLastBias));
      }
      for_live_rows([&](Block block, Floats x, Floats gate, int64_t row, int64_t time) {
        const Floats hidden = states(time_, row);
        if (cell_ == kLstm) {
          step_lstm(block, x, gate, call.at(kPeepholes), hidden, states(time_ + 1, row));
        } else if (cell_ == kGru) {
          const Floats candidate = gate.from(0, 2 * hidden_);
          if (resets_late_)
            block.combine(Arithmetic::kMul, gate.from(0, hidden_), candidate, candidate);
          finish(block, gate, x, 2, 1);
          block.combine(Arithmetic::kSub, hidden, candidate, hidden);
          block.combine(Arithmetic::kMulAdd, hidden, gate, hidden, candidate.data);
        } else {
          std::copy_n(finish(block, gate, x, 0, 0).data, block.rows * hidden_, hidden.data);
        }
        std::copy_n(hidden.data, block.rows * hidden_, state(time, row));
      });
    }
  }

 private:
  using Floats = kernels::Rows<float>;

  /// The size of one gate, for some rows.
  struct Block {
    int64_t rows;
    int64_t columns;

    /// `c` has the stride of `b`.
    void combine(Arithmetic how, kernels::Rows<const float> a, Floats b, Floats y,
                 const float* c = nullptr, const kernels::Activation& then = {}) const {
      kernels::combine(how, {a}, {b}, c, then, y, rows, columns);
    }
  };

  /// Adds the input's part to a gate, clips it and applies an activation.
  Floats finish(Block block, Floats gates, Floats x, int64_t index, size_t activation) const {
    const Floats gate = gates.from(0, index * hidden_);
    block.combine(Arithmetic::kAdd, gate, x.from(0, index * hidden_), gate, nullptr, clip_);
    kernels::activate(activations_[activation], gate, gate, block.rows, hidden_);
    return gate;
  }

  void step_lstm(Block block, Floats x, Floats gates, const float* peepholes, Floats hidden,
                 Floats memory) const {
    enum Gate { kInput, kOutput, kForget, kCandidate };
    const auto gate = [&](Gate index) {
      // MulAdd takes one stride for its last two operands.
      for (int64_t i = 0; peepholes != nullptr && index != kCandidate && i < block.rows; ++i) {
        const Floats at = gates.from(i, index * hidden_);
        Block{1, hidden_}.combine(Arithmetic::kMulAdd, {peepholes + index * hidden_},
                                  memory.from(i, 0), at, at.data);
      }
      return finish(block, gates, x, index, index == kCandidate ? 1 : 0);
    };
    const Floats input = gate(kInput), forget = gate(kForget), candidate = gate(kCandidate);
    for (int64_t i = 0; couples_ && i < block.rows; ++i)
      std::transform(input.row(i), input.row(i) + hidden_, forget.row(i),
                     [](float v) { return 1 - v; });
    block.combine(Arithmetic::kMul, forget, memory, forget);
    block.combine(Arithmetic::kMulAdd, input, candidate, memory, forget.data);
    kernels::activate(activations_[2], memory, hidden, block.rows, hidden_);
    block.combine(Arithmetic::kMul, gate(kOutput), hidden, hidden);
  }

  Cell cell_;
  int64_t time_;
  int64_t batch_;
  int64_t hidden_;
  kernels::Panels layout_;
  kernels::Panels last_layout_;
  bool reverse_;
  bool resets_late_;
  bool couples_;
  std::vector<Activation> activations_;
  Activation clip_;
};

Shapes infer_recurrence(const Args& args) {
  const Shape& projected = args.shape(kProjected);
  return {{direction_of(args) == kBoth ? 2 : 1, projected[0] + 2, projected[1],
           args.shape(kWeights)[0]}};
}

void lower_recurrence(Lowering& op) {
  const Shape& projected = op.shape(kProjected);
  const View states = op.output(0, row_major(4));
  std::vector<Recurrence> directions;
  Step step = {.kernel = "recurrence"};
  for (int64_t index = 0; index < states.shape[0]; ++index) {
    const Recurrence& recurrence = directions.emplace_back(op, index == 1);
    for (size_t role = 0; role < kStates; ++role) {
      const size_t input = index * kStates + role;
      if ((role == kWeights || role == kLastWeights) && op.has(input)) {
        const kernels::Panels layout = recurrence.layout(static_cast<RecurrentInput>(role));
        step.operands.push_back(
            op.packed_input(input, "recurrent", layout.size(), [=](const void* b, float* to) {
              layout.pack(b, {layout.columns(), 1}, layout.all(), to);
            }));
      } else {
        step.operands.push_back(op.dense_input(input));
      }
    }
    step.operands.push_back(states.sliced(0, {index, index + 1}));
    step.operands.push_back(
        op.temporary(DType::kFloat32, {projected[1], projected[2]}, row_major(2)));
    step.cost.flops += 2.0 * static_cast<double>(element_count(projected)) * op.shape(kWeights)[0];
  }
  step.run = [directions, count = states.shape[0], batch = projected[1]](const Call& call) {
    const int64_t parts = std::min(batch, call.threads / std::gcd<int64_t>(call.threads, count));
    call.for_each(count * parts, [&](int64_t index, void* /*scratch*/) {
      Call own = call;
      own.operands += index / parts * kOperandsOfADirection;
      directions[index / parts].run(own, share(batch, parts, index % parts));
    });
  };
  op.emit(std::move(step));
}

DType check_recurrent(const Args& args, size_t /*output*/) {
  direction_of(args);
  read_activations(args);
  return args.dtype(0);
}

void expand_recurrent(Expansion& op) {
  const Cell cell = cell_of(op);
  const int64_t directions = direction_of(op) == kBoth ? 2 : 1;
  const bool batch_first = op.flag("layout");
  require(op.rank(0) == 3, "the input must have a rank of 3");
  const Term x = batch_first ? op.in(0).move_axis(1, 0) : op.in(0);
  const int64_t time = x.size(0);
  const int64_t batch = x.size(1);
  // Its bytes lie with their gates last, and their scales and zero points follow the other inputs.
  const bool is_quantized = op.node().op.starts_with("com.microsoft");
  const int64_t hidden = op.in(2).size(is_quantized ? -2 : -1);
  const int64_t width = cell * hidden;
  const int64_t early = cell == kGru ? 2 * hidden : width;
  require(hidden > 0, "the hidden size is 0");

  std::vector<Term> inputs;
  for (int64_t index = 0; index < directions; ++index) {
    // Reshaping also checks each operand's size.
    const auto own = [&](const Term& both, const Shape& shape) {
      return both ? both.slice(0, {index, index + 1}).reshape(shape) : both;
    };
    const auto matrix = [&](size_t input, int64_t depth, Range columns) {
      if (is_quantized) {
        const Term parts[] = {op.in(input), op.in(6 + 2 * input), op.in(7 + 2 * input)};
        require(parts[1] && parts[2], "the weights need a scale and a zero point");
        return op.shared(fmt::format("gates {}", index), {parts[0], parts[1], parts[2]}, [&] {
          const auto real = [&](size_t i, const Shape& shape) {
            return own(parts[i], shape).cast(DType::kFloat32);
          };
          return (real(0, {depth, width}) - real(2, {-1})) * real(1, {-1});
        });
      }
      return op.shared(
          fmt::format("gates {} {} {}", index, columns.begin, columns.end), {op.in(input)}, [&] {
            return own(op.in(input), {width, depth}).slice(0, columns).transpose({1, 0});
          });
    };
    const auto first_state = [&](size_t input) {
      return own(op.has(input) && batch_first ? op.in(input).move_axis(1, 0) : op.in(input),
                 {batch, hidden});
    };
    Term projected = x.apply("MatMul", {matrix(1, x.size(2), {0, width})});
    Term last_bias;
    if (const Term bias = own(op.in(3), {2 * width})) {
      projected = projected + (bias.slice(0, {0, width}) +
                               bias.slice(0, {width, width + early}).pad(0, 0, width - early));
      if (cell == kGru) last_bias = bias.slice(0, {width + early, 2 * width});
    }
    inputs.insert(inputs.end(),
                  {projected, matrix(2, hidden, {0, early}),
                   cell == kGru ? matrix(2, hidden, {early, width}) : Term(), last_bias,
                   op.has(4) ? op.in(4).cast(DType::kInt32).reshape({batch}) : Term(),
                   first_state(5), first_state(6), own(op.in(7), {3 * hidden})});
  }
  graph::Attributes attributes = op.attributes();
  attributes.set("cell", op.node().op);
  const Term states = op.add("Recurrence", inputs, std::move(attributes));
  const auto last = [&](int64_t at) {
    return states.slice(1, {at, at + 1}).reshape({directions, batch, hidden});
  };
  const std::array outputs = {states.slice(1, {0, time}).move_axis(0, 1), last(time),
                              last(time + 1)};
  for (size_t i = 0; i < outputs.size(); ++i)
    op.result(batch_first ? outputs[i].move_axis(-2, 0) : outputs[i], i);
}

Operator recurrent(std::string_view name, size_t inputs, size_t outputs) {
  return {
      .name = name,
      .min_inputs = 3,
      .max_inputs = inputs,
      .max_outputs = outputs,
      .attributes =
          "activation_alpha activation_beta activations clip direction hidden_size input_forget "
          "layout linear_before_reset",
      .types = kFloat,
      .own_types = inputs > 8 ? SmallSet<size_t>{1, 2, 4, 9, 11} : SmallSet<size_t>{4},
      .check = check_recurrent,
      .expand = expand_recurrent};
}

}  // namespace

Family recurrence() {
  return {recurrent("RNN", 6, 2),
          recurrent("GRU", 6, 2),
          recurrent("LSTM", 8, 3),
          recurrent("com.microsoft.DynamicQuantizeLSTM", 12, 3),
          {.name = "Recurrence",
           .min_inputs = 2,
           .own_types = {kLengths, size_t{kStates} + kLengths},
           .infer = infer_recurrence,
           .lower = lower_recurrence,
           .internal = true}};
}

}  // namespace smalti::ops
