// A cursor into a checkpoint's weights, whose methods add what that layer computes to a graph.
//
//   x = model["layer1"][0]["conv1"].conv(x, {.stride = 2});
#pragma once

#include <set>

#include "graph/builder.h"
#include "import/checkpoint/config.h"
#include "import/checkpoint/safetensors.h"
#include "import/imported_model.h"

namespace smalti::import::checkpoint {

using graph::Ints;

/// A value of the graph, and how many channels or features it has.
struct Features {
  graph::ValueId id = graph::kAbsent;
  int64_t width = 0;
};

/// What the layers of one model share.
struct Network {
  Weights weights;
  std::set<std::string> used;
  ImportedModel model;
};

/// kLessBefore is half the kernel, but for one pixel above and on the left.
enum class Padding { kHalf, kNone, kSame, kLessBefore };

struct Convolution {
  int64_t stride = 1;
  Padding padding = Padding::kHalf;
  bool has_bias = true;
};

class Layer {
 public:
  explicit Layer(Network& network, std::string path = "")
      : network_(&network), path_(std::move(path)) {}

  /// Libraries name one layer differently, so `names` may be several, with bars between them. The
  /// first that exists counts, and an empty one is this layer itself.
  Layer operator[](std::string_view names) const;
  Layer operator[](int64_t index) const { return (*this)[std::to_string(index)]; }
  /// Whether it is a weight, or has any below it.
  bool exists() const;
  /// Those numbered from 0: as many as the config says, or else as exist.
  std::vector<Layer> items(const std::optional<JsonValue>& count = {}) const;

  // For a layer that is itself a weight.
  const Shape& shape(size_t rank) const;
  int64_t size() const;
  /// In another shape, if one is given, and only one of several equal parts of its first axis.
  Features weight(const std::optional<Shape>& shape = {}, int64_t part = 0,
                  int64_t parts = 1) const;
  /// For one that has no effect on any output, if it exists.
  void ignore() const;

  /// Adds an operator of ONNX. The result is as wide as the first input.
  Features op(std::string_view name, const std::vector<Features>& inputs,
              graph::Attributes attributes = {}) const;
  Features ints(const Ints& values) const { return {builder().constant(values)}; }
  Features floats(const std::vector<float>& values) const;
  Features number(double value) const { return {builder().scalar(value, DType::kFloat32)}; }
  /// Its sizes along these axes.
  Features sizes(Features x, int64_t begin, int64_t end) const;
  Features add(Features a, Features b) const { return op("Add", {a, b}); }
  Features multiply(Features a, Features b) const { return op("Mul", {a, b}); }
  Features reshape(Features x, const Ints& shape) const { return op("Reshape", {x, ints(shape)}); }
  Features channels_last(Features x) const;
  Features channels_first(Features x) const;
  Features mean(Features x, const Ints& axes) const;
  /// By the name that transformers gives it.
  Features activate(Features x, std::string_view function) const;

  /// Channels come first. The groups follow from the weight's shape.
  Features conv(Features x, const Convolution& options = {}) const;
  Features batch_norm(Features x, double epsilon) const;
  Features global_pool(Features x) const { return op("GlobalAveragePool", {x}); }
  // These work along the last axis.
  Features linear(Features x, bool has_bias = true) const;
  /// One of several that are stored as one, with the given names for its weight and bias.
  Features linear_part(Features x, const Layer& weight, const std::optional<Layer>& bias,
                       int64_t part, int64_t parts) const;
  Features layer_norm(Features x, double epsilon) const;
  /// For a weight with a factor for each feature.
  Features scale(Features x) const { return multiply(x, weight(Shape{x.width})); }

  Features input(const std::string& name, DType dtype, const std::vector<Dimension>& shape) const;
  /// "pixel_values", for the convolution that reads it first, and of any size unless one is given.
  Features pixels(const std::optional<JsonValue>& size = {}) const;
  /// Its shape is [batch, width], unless `axes` are given to follow the batch.
  void output(const std::string& name, Features x, std::vector<Dimension> axes = {}) const;

 private:
  graph::Builder builder(std::string_view op = "Constant") const;
  const Weight& stored() const;
  /// Lets the value be asked for by this layer's name.
  Features named(Features x, int64_t width) const;

  Network* network_;
  std::string path_;
};

}  // namespace smalti::import::checkpoint
