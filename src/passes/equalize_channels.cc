#include "passes/equalize_channels.h"

#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "base/shape.h"
#include "graph/builder.h"
#include "ops/framework/operator.h"
#include "passes/channels.h"
#include "passes/passes.h"

namespace smalti::passes {
namespace {

bool has_plain_filters(const ops::Args& args) {
  return args.node().op == "Conv" && args.constant(1) && args.dtype(1) == DType::kFloat32 &&
         args.rank(1) == 4 && element_count(args.shape(1)) > 0 && args.integer("group", 1) > 0 &&
         args.shape(1)[0] % args.integer("group", 1) == 0 &&
         vector_input(args, ops::kBias, args.shape(1)[0]);
}

int64_t channels_read(const ops::Args& conv) { return conv.shape(1)[1] * conv.integer("group", 1); }

Channels over_their_mean(Channels squares) {
  const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / squares.size();
  for (double& square : squares) square = std::isnormal(mean) ? square / mean : 1;
  return squares;
}

/// Of the weights that read each channel.
Channels squares_of_weights(const ops::Args& conv) {
  const Shape& shape = conv.shape(1);
  const Channels scale = *vector_input(conv, ops::kScale, shape[0], 1);
  const int64_t groups = conv.integer("group", 1);
  const auto add_up = [&] {
    Tensor sums(DType::kFloat64, {channels_read(conv)});
    std::ranges::fill(sums.values<double>(), 0);
    conv.constant(1)->read([&](const void* weights) {
      const int64_t taps = shape[2] * shape[3];
      std::vector<float> filter(shape[1] * taps);
      for (int64_t index = 0; index < shape[0]; ++index) {
        std::memcpy(filter.data(), static_cast<const char*>(weights) + index * filter.size() * 4,
                    filter.size() * 4);
        double* sum = &sums.values<double>()[index / (shape[0] / groups) * shape[1]];
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t c = 0; c < shape[1]; ++c)
            sum[c] += std::pow(filter[c * taps + tap] * scale[index], 2);
        }
      }
    });
    return graph::make_constant(std::move(sums));
  };
  const std::string_view bytes(reinterpret_cast<const char*>(scale.data()), scale.size() * 8);
  const auto sums = conv.constant(1)->derived(fmt::format("squares {} {}", groups, bytes), add_up);
  const std::span all = sums->tensor().values<double>();
  return {all.begin(), all.end()};
}

/// Follows each channel from the filter that makes it to all who read it. Those that are added
/// together, as along a residual stream, must share a factor.
class ChannelSets {
 public:
  explicit ChannelSets(const graph::Graph& graph) : ids_(graph.values.size()) {
    for (const graph::Node& node : graph.nodes) {
      if (follow({graph, node})) continue;
      for (const graph::ValueId value : node.inputs) fix(value);
    }
    for (const graph::ValueId value : graph.outputs) fix(value);
  }

  /// The set of the channels that cannot be scaled.
  static constexpr size_t kFixed = 0;

  size_t count() const { return parents_.size(); }
  size_t of(graph::ValueId value, int64_t channel) {
    return channel < std::ssize(ids_[value]) ? root_of(ids_[value][channel]) : kFixed;
  }

 private:
  /// Returns whether the node can take its inputs scaled.
  bool follow(const ops::Args& args) {
    const graph::Node& node = args.node();
    if (node.outputs.size() != 1 || !args.has_output(0) || !args.has(0)) return false;
    std::vector<size_t>& ids = ids_[node.outputs[0]];
    const std::vector<size_t>& first = ids_[node.inputs[0]];
    if (has_plain_filters(args)) {
      for (int64_t c = 0; c < args.shape(1)[0]; ++c) ids.push_back(parents_.emplace_back(count()));
    } else if (node.op == "Relu" || node.op == "LeakyRelu" || node.op == "MaxPool" ||
               node.op == "AveragePool" || node.op == "GlobalAveragePool") {
      ids = first;
    } else if (node.op == "Add" && first.size() == ids_[node.inputs[1]].size()) {
      ids = first;
      for (size_t c = 0; c < ids.size(); ++c) join(ids[c], ids_[node.inputs[1]][c]);
    } else if (node.op == "Concat" && args.integer("axis", 0) == 1 &&
               std::ranges::none_of(node.inputs, [&](auto id) { return ids_[id].empty(); })) {
      for (const graph::ValueId id : node.inputs)
        ids.insert(ids.end(), ids_[id].begin(), ids_[id].end());
    } else {
      return false;
    }
    return true;
  }

  void fix(graph::ValueId value) {
    if (value == graph::kAbsent) return;
    for (const size_t id : ids_[value]) join(id, kFixed);
  }

  void join(size_t one, size_t other) {
    const auto [least, most] = std::minmax({root_of(one), root_of(other)});
    parents_[most] = least;
  }

  size_t root_of(size_t id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  std::vector<std::vector<size_t>> ids_;
  std::vector<size_t> parents_ = {kFixed};
};

/// Over all who read a set of channels.
struct Balance {
  double weights = 0;
  double inputs = 0;

  /// The error grows with the sum of squares of the inputs times that of the weights, which is
  /// least if the two are in proportion.
  double factor() const { return inputs > 0 ? std::sqrt(std::sqrt(weights / inputs)) : 1; }
};

/// A channel that was quiet in the sample may not be in other images.
constexpr double kQuietestInput = 0.2;
constexpr double kSmallestWeight = 0.01;

}  // namespace

std::vector<std::string> probe_channels(graph::Graph& graph) {
  std::vector<std::string> names;
  graph.outputs.clear();
  // A record cannot tell namesakes apart.
  std::map<std::string, int> uses;
  for (const graph::Node& node : graph.nodes) uses[node.origins[0].name] += node.op == "Conv";
  for (const graph::Node& node : std::exchange(graph.nodes, {})) {
    const ops::Args args(graph, node);
    // Neither the layer that reads pixels nor a depthwise one is ever rounded.
    if (has_plain_filters(args) && channels_read(args) > 4 && args.shape(1)[1] > 1 &&
        uses[node.origins[0].name] == 1) {
      names.push_back(node.origins[0].name);
      const graph::Attributes over_pixels({{"axes", ops::Ints{0, 2, 3}}, {"keepdims", 0}});
      graph.outputs.push_back(graph::Builder(graph, 13, node.origins[0])
                                  .emit("ReduceSumSquare", {node.inputs[0]}, over_pixels));
    }
    graph.nodes.push_back(node);
  }
  remove_dead_nodes(graph);
  return names;
}

std::string spell_magnitudes(std::span<const double> squares) {
  std::string letters;
  for (const double square : over_their_mean({squares.begin(), squares.end()})) {
    const int steps = std::ilogb(square * std::numbers::sqrt2);
    letters += static_cast<char>('o' + std::clamp(steps, 'a' - 'o', 'z' - 'o'));
  }
  return letters;
}

void equalize_channels(graph::Graph& graph, const std::map<std::string, std::string>& magnitudes) {
  if (magnitudes.empty()) return;
  const auto squares_of_input = [&](const ops::Args& conv) {
    Channels squares;
    const auto found = magnitudes.find(conv.node().origins[0].name);
    if (found == magnitudes.end()) return squares;
    require(std::ssize(found->second) == channels_read(conv),
            "the calibration has {} letters for \"{}\", which reads {} channels; calibrate again",
            found->second.size(), found->first, channels_read(conv));
    for (const char letter : found->second) squares.push_back(std::ldexp(1.0, letter - 'o'));
    return squares;
  };
  ChannelSets sets(graph);
  std::vector<Balance> balances(sets.count());
  for (const graph::Node& node : graph.nodes) {
    const ops::Args conv(graph, node);
    const Channels inputs = has_plain_filters(conv) ? squares_of_input(conv) : Channels();
    if (inputs.empty()) continue;
    const Channels weights = over_their_mean(squares_of_weights(conv));
    for (int64_t c = 0; c < std::ssize(inputs); ++c) {
      Balance& balance = balances[sets.of(node.inputs[0], c)];
      balance.weights += weights[c] + kSmallestWeight * kSmallestWeight;
      balance.inputs += inputs[c] + kQuietestInput * kQuietestInput;
    }
  }
  balances[ChannelSets::kFixed] = {};

  for (graph::Node& node : graph.nodes) {
    const ops::Args conv(graph, node);
    if (!has_plain_filters(conv)) continue;
    const int64_t filters = conv.shape(1)[0];
    Channels scale = *vector_input(conv, ops::kScale, filters, 1);
    Channels bias = *vector_input(conv, ops::kBias, filters);
    for (int64_t c = 0; c < filters; ++c) {
      const double factor = balances[sets.of(node.outputs[0], c)].factor();
      scale[c] *= factor;
      bias[c] *= factor;
    }
    Channels inverses(channels_read(conv));
    Channels typical = squares_of_input(conv);
    for (int64_t c = 0; c < std::ssize(inverses); ++c) {
      inverses[c] = 1 / balances[sets.of(node.inputs[0], c)].factor();
      if (!typical.empty()) typical[c] /= inverses[c] * inverses[c];
    }
    node.set_input(ops::kScale, add_vector(graph, scale));
    node.set_input(ops::kBias, add_vector(graph, bias));
    node.set_input(ops::kInputScale, add_vector(graph, inverses));
    if (typical.empty() || conv.integer("group", 1) > 1) continue;
    typical = over_their_mean(typical);
    for (double& square : typical) square = std::sqrt(square);
    node.set_input(ops::kTypicalInput, add_vector(graph, typical));
  }
}

}  // namespace smalti::passes
