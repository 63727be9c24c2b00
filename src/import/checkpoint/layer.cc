#include "import/checkpoint/layer.h"

#include <algorithm>

#include "base/limits.h"
#include "base/shape.h"

namespace smalti::import::checkpoint {
namespace {

constexpr int kOpset = 24;
constexpr int64_t kMostItems = 1000;

}  // namespace

Layer Layer::operator[](std::string_view names) const {
  std::optional<Layer> first;
  for (const std::string& name : alternatives(names)) {
    Layer child(*network_, path_ + (path_.empty() || name.empty() ? "" : ".") + name);
    if (name.empty() || child.exists()) return child;
    if (!first) first = std::move(child);
  }
  return *first;
}

bool Layer::exists() const {
  const Weights& weights = network_->weights;
  const auto below = weights.lower_bound(path_ + '.');
  return weights.contains(path_) ||
         (below != weights.end() && below->first.starts_with(path_ + '.'));
}

std::vector<Layer> Layer::items(const std::optional<JsonValue>& count) const {
  const int64_t wanted = count ? count->integer(1, kMostItems) : 1;
  std::vector<Layer> layers;
  while (std::ssize(layers) < wanted || (!count && (*this)[std::ssize(layers)].exists())) {
    layers.push_back((*this)[std::ssize(layers)]);
  }
  return layers;
}

const Weight& Layer::stored() const {
  const auto found = network_->weights.find(path_);
  require(found != network_->weights.end(), "the weight \"{}\" is missing", path_);
  return found->second;
}

int64_t Layer::size() const {
  const auto count = static_cast<int64_t>(checked_bytes(DType::kUint8, stored().shape));
  require(count > 0 && count <= std::ssize(stored().bytes), "the weight \"{}\" cannot be {}", path_,
          to_string(stored().shape));
  return count;
}

const Shape& Layer::shape(size_t rank) const {
  require(size() > 0 && stored().shape.size() == rank,
          "the weight \"{}\" should have {} axes, but is {}", path_, rank,
          to_string(stored().shape));
  return stored().shape;
}

Features Layer::weight(const std::optional<Shape>& shape, int64_t part, int64_t parts) const {
  Weight chosen = stored();
  const int64_t count = size() / parts;
  network_->used.insert(path_);
  try {
    if (parts > 1) chosen = chosen.part(part, parts);
    if (shape) {
      require(std::cmp_equal(checked_bytes(DType::kUint8, *shape), count),
              "expected {}, but it is {}", to_string(*shape), to_string(chosen.shape));
      chosen.shape = *shape;
    }
    const graph::ValueId id = network_->model.graph.add_constant(chosen.constant());
    return {builder("Cast").cast(id, DType::kFloat32),
            chosen.shape.empty() ? 1 : chosen.shape.back()};
  } catch (const Error&) {
    rethrow_at(fmt::format("the weight \"{}\"", path_));
  }
}

void Layer::ignore() const { network_->used.insert(path_); }

graph::Builder Layer::builder(std::string_view op) const {
  return {network_->model.graph, kOpset, {std::string(op), path_}};
}

Features Layer::op(std::string_view name, const std::vector<Features>& inputs,
                   graph::Attributes attributes) const {
  check_limit(Limit::kNodes, std::ssize(network_->model.graph.nodes), "the model");
  graph::Values ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Features::id);
  ++network_->model.info.operators[std::string(name)];
  return {builder(name).emit(name, std::move(ids), std::move(attributes)), inputs.front().width};
}

Features Layer::named(Features x, int64_t width) const {
  network_->model.graph.values[x.id].name = path_;
  return {x.id, width};
}

Features Layer::floats(const std::vector<float>& values) const {
  const Tensor borrowed(DType::kFloat32, {std::ssize(values)}, values.data());
  return {builder().add_constant(borrowed.clone()), std::ssize(values)};
}

Features Layer::sizes(Features x, int64_t begin, int64_t end) const {
  return {builder("Shape").emit_ints("Shape", {x.id}, {{"start", begin}, {"end", end}})};
}

Features Layer::channels_last(Features x) const {
  return op("Transpose", {x}, {{"perm", Ints{0, 2, 3, 1}}});
}

Features Layer::channels_first(Features x) const {
  return op("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}});
}

Features Layer::mean(Features x, const Ints& axes) const {
  return op("ReduceMean", {x, ints(axes)}, {{"keepdims", 0}});
}

Features Layer::activate(Features x, std::string_view function) const {
  if (function == "relu") return op("Relu", {x});
  if (function == "relu6") return op("Clip", {x, number(0), number(6)});
  if (function == "gelu") return op("Gelu", {x});
  if (function == "gelu_pytorch_tanh" || function == "gelu_new")
    return op("Gelu", {x}, {{"approximate", "tanh"}});
  if (function == "quick_gelu") return op("Swish", {x}, {{"alpha", 1.702F}});
  if (function == "silu" || function == "swish") return op("Swish", {x});
  if (function == "hardswish") return op("HardSwish", {x});
  if (function == "hardsigmoid") return op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}});
  if (function == "sigmoid") return op("Sigmoid", {x});
  if (function == "tanh") return op("Tanh", {x});
  fail<UnsupportedError>("the activation \"{}\" is not supported", function);
}

Features Layer::conv(Features x, const Convolution& options) const {
  const Layer filters = (*this)["weight"];
  const Shape& shape = filters.shape(4);
  require(x.width % shape[1] == 0, "the weight \"{}\" is {}, but its input has {} channels",
          filters.path_, to_string(shape), x.width);
  graph::Attributes attributes = {{"strides", Ints(2, options.stride)},
                                  {"group", x.width / shape[1]}};
  if (options.padding == Padding::kSame) {
    attributes.set("auto_pad", "SAME_UPPER");
  } else if (options.padding != Padding::kNone) {
    const int64_t less = options.padding == Padding::kLessBefore;
    attributes.set("pads",
                   Ints{shape[2] / 2 - less, shape[3] / 2 - less, shape[2] / 2, shape[3] / 2});
  }
  const Features bias = options.has_bias ? (*this)["bias"].weight(Shape{shape[0]}) : Features();
  return named(op("Conv", {x, filters.weight(), bias}, std::move(attributes)), shape[0]);
}

Features Layer::batch_norm(Features x, double epsilon) const {
  (*this)["num_batches_tracked"].ignore();
  std::vector inputs = {x};
  for (const char* name : {"weight", "bias", "running_mean", "running_var"})
    inputs.push_back((*this)[name].weight(Shape{x.width}));
  return named(op("BatchNormalization", inputs, {{"epsilon", static_cast<float>(epsilon)}}),
               x.width);
}

Features Layer::linear_part(Features x, const Layer& weight, const std::optional<Layer>& bias,
                            int64_t part, int64_t parts) const {
  // That of a 1x1 convolution will do.
  const int64_t width = weight.shape(weight.stored().shape.size() == 4 ? 4 : 2)[0] / parts;
  x = op("MatMul", {x, weight.weight(Shape{width, x.width}, part, parts)}, {{"transB", 1}});
  if (bias) x = add(x, bias->weight(Shape{width}, part, parts));
  return {x.id, width};
}

Features Layer::linear(Features x, bool has_bias) const {
  const auto bias = has_bias ? std::optional((*this)["bias"]) : std::nullopt;
  x = linear_part(x, (*this)["weight"], bias, 0, 1);
  return named(x, x.width);
}

Features Layer::layer_norm(Features x, double epsilon) const {
  const Shape shape = {x.width};
  return named(
      op("LayerNormalization", {x, (*this)["weight"].weight(shape), (*this)["bias"].weight(shape)},
         {{"epsilon", static_cast<float>(epsilon)}}),
      x.width);
}

Features Layer::input(const std::string& name, DType dtype,
                      const std::vector<Dimension>& shape) const {
  ImportedModel& model = network_->model;
  model.inputs.push_back({name, dtype, shape});
  return {model.graph.inputs.emplace_back(model.graph.add_value({name, dtype}))};
}

Features Layer::pixels(const std::optional<JsonValue>& size) const {
  const int64_t channels = (*this)["weight"].shape(4)[1];
  std::vector<Dimension> axes = {
      {.name = "batch"}, {channels}, {.name = "height"}, {.name = "width"}};
  if (size) {
    // A side, or a shape that ends in the height and the width.
    const std::vector<JsonValue> sides = size->items();
    if (sides.empty()) size->reject("a size");
    axes[2] = {sides[sides.size() - std::min<size_t>(sides.size(), 2)].integer(1, 1 << 20)};
    axes[3] = {sides.back().integer(1, 1 << 20)};
  }
  return {input("pixel_values", DType::kFloat32, axes).id, channels};
}

void Layer::output(const std::string& name, Features x, std::vector<Dimension> axes) const {
  if (axes.empty()) axes = {{x.width}};
  axes.insert(axes.begin(), {.name = "batch"});
  ImportedModel& model = network_->model;
  const graph::ValueId id = builder("Identity").emit("Identity", {x.id});
  model.graph.values[id].name = name;
  model.graph.outputs.push_back(id);
  model.outputs.push_back({name, DType::kFloat32, std::move(axes)});
}

}  // namespace smalti::import::checkpoint
