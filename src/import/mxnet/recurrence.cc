// RNN: stacked plain, GRU or LSTM layers, whose weights all lie in one vector.
#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

Results rnn(Builder& b) {
  for (const char* lacking : {"projection_size", "lstm_state_clip_min", "lstm_state_clip_max"}) {
    if (b.has(lacking)) fail<UnsupportedError>("{}", lacking);
  }
  if (b.flag("use_sequence_length")) fail<UnsupportedError>("use_sequence_length");
  b.text("mode");
  const std::string_view mode = b.choice("mode", {"lstm", "gru", "rnn_tanh", "rnn_relu"});
  const int64_t hidden = b.integer("state_size");
  const int64_t layers = b.integer("num_layers");
  require(hidden >= 1 && hidden <= 1 << 20 && layers >= 1 && layers <= 256,
          "it cannot have {} layers of {} states", layers, hidden);
  const int64_t ways = b.flag("bidirectional") ? 2 : 1;
  // Where MXNet keeps each of ONNX's gates.
  const Ints order = mode == "lstm" ? Ints{0, 3, 1, 2} : mode == "gru" ? Ints{1, 0, 2} : Ints{0};
  const int64_t gates = std::ssize(order);
  graph::Attributes attributes(
      {{"hidden_size", hidden},
       {"direction", std::string(ways == 2 ? "bidirectional" : "forward")}});
  if (mode == "gru") attributes.set("linear_before_reset", 1);
  if (mode == "rnn_relu") attributes.set("activations", graph::Strings(ways, "Relu"));

  const auto slice = [&](ValueId x, int64_t axis, int64_t begin, int64_t end) {
    return b.emit("Slice", {x, b.constant({begin}), b.constant({end}), b.constant({axis})});
  };
  const auto reordered = [&](ValueId x, int64_t sets, const Ints& shape) {
    const ValueId by_gate = b.reshape_to(x, b.constant({sets, gates, -1}));
    return b.reshape_to(b.emit("Gather", {by_gate, b.constant(order)}, {{"axis", 1}}),
                        b.constant(shape));
  };
  // Every layer's weights come first, and then the biases. Only the first layer's have a size that
  // the symbol does not tell, so places are counted from the end.
  const ValueId all = b.weight(1, {-1});
  const int64_t recurrent = gates * hidden * hidden;
  const int64_t layer_weights = ways * (ways + 1) * recurrent;
  const int64_t layer_biases = ways * 2 * gates * hidden;
  const ValueId biases = slice(all, 0, -layers * layer_biases, INT64_MAX);

  ValueId x = b.input();
  std::vector<Values> states(mode == "lstm" ? 2 : 1);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const int64_t end = -layers * layer_biases - (layers - 1 - layer) * layer_weights;
    const ValueId weights = b.reshape_to(slice(all, 0, layer == 0 ? 0 : end - layer_weights, end),
                                         b.constant({ways, -1}));
    Values inputs = {
        x, reordered(slice(weights, 1, 0, -recurrent), ways, {ways, gates * hidden, -1}),
        reordered(slice(weights, 1, -recurrent, INT64_MAX), ways, {ways, gates * hidden, hidden}),
        reordered(slice(biases, 0, layer * layer_biases, (layer + 1) * layer_biases), 2 * ways,
                  {ways, -1}),
        kAbsent};
    for (size_t state = 0; b.count() > 2 && state < states.size(); ++state)
      inputs.push_back(slice(b.input(2 + state), 0, layer * ways, (layer + 1) * ways));
    const Values outputs =
        b.emit(mode == "lstm"  ? "LSTM"
               : mode == "gru" ? "GRU"
                               : "RNN",
               inputs, attributes, std::vector(1 + states.size(), b.dtype_of(x)));
    x = b.reshape(b.emit("Transpose", {outputs[0]}, {{"perm", Ints{0, 2, 1, 3}}}), {0, 0, -3});
    for (size_t state = 0; state < states.size(); ++state)
      states[state].push_back(outputs[1 + state]);
  }
  Values results = {x};
  for (size_t state = 0; b.flag("state_outputs") && state < states.size(); ++state)
    results.push_back(b.emit("Concat", states[state], {{"axis", 0}}));
  return results;
}

}  // namespace

Converters recurrence() {
  return {{"RNN", rnn,
           "bidirectional lstm_state_clip_max lstm_state_clip_min lstm_state_clip_nan mode "
           "num_layers p "
           "projection_size state_outputs state_size use_sequence_length"}};
}

}  // namespace smalti::import::mxnet
