#include <fmt/format.h>

#include <cmath>

#include "base/shape.h"
#include "checkup/checkup.h"
#include "checkup/specimens.h"
#include "engine/model_internals.h"
#include "graph/builder.h"

namespace smalti::checkup {
namespace {

using graph::Ints;
using graph::ValueId;
/// Makes up its weights.
class SampleNetwork {
 public:
  ValueId input() {
    model_.inputs.push_back({"image", DType::kFloat32, {{{.name = "n"}, {3}, {}, {}}}});
    return model_.graph.inputs.emplace_back(model_.graph.add_value({"image"}));
  }

  /// Scaled so that activations neither vanish nor grow.
  ValueId weights(const Shape& shape) {
    Tensor tensor = noise(DType::kFloat32, shape, model_.graph.values.size());
    const auto terms = static_cast<float>(element_count(std::span(shape).subspan(1)));
    for (float& value : tensor.values<float>()) value *= std::sqrt(3 / terms);
    return builder().add_constant(std::move(tensor));
  }

  template <class T>
  ValueId list(const std::vector<T>& values) {
    return builder().add_constant(
        Tensor(dtype_of<T>(), {std::ssize(values)}, values.data()).clone());
  }

  ValueId add(const std::string& op, graph::Values inputs, graph::Attributes attributes = {}) {
    const std::string name = fmt::format("{} {}", op, model_.graph.nodes.size());
    const ValueId output = builder({op, name}).emit(op, std::move(inputs), std::move(attributes));
    model_.graph.values[output].name = name;
    return output;
  }

  ValueId conv(ValueId x, const Shape& filters, int64_t stride = 1, int64_t groups = 1) {
    return add("Conv", {x, weights(filters), weights({filters[0]})},
               {{"auto_pad", "SAME_UPPER"}, {"strides", Ints{stride, stride}}, {"group", groups}});
  }

  Model finish(std::initializer_list<ValueId> outputs, const std::string& device) {
    model_.graph.outputs = outputs;
    for (const ValueId id : outputs) model_.outputs.push_back({model_.graph.values[id].name});
    return model_of(std::move(model_), {.device = device});
  }

 private:
  graph::Builder builder(graph::Origin origin = {}) {
    return {model_.graph, 20, std::move(origin)};
  }

  import::ImportedModel model_;
};

}  // namespace

Model sample_model(const std::string& device) {
  SampleNetwork b;
  const ValueId stem = b.add("Relu", {b.conv(b.input(), {16, 3, 3, 3}, 2)});
  ValueId x = b.add("HardSwish", {b.conv(stem, {48, 16, 1, 1})});
  x = b.add("Tanh", {b.conv(x, {48, 1, 5, 5}, 1, 48)});
  const ValueId gate = b.conv(b.add("GlobalAveragePool", {x}), {48, 48, 1, 1});
  x = b.add("Mul", {x, b.add("Sigmoid", {gate})});
  x = b.add("Add", {b.conv(x, {16, 12, 3, 3}, 1, 4), stem});
  const ValueId ones = b.list(std::vector<float>(16, 1));
  x = b.add("BatchNormalization", {x, b.weights({16}), b.weights({16}), b.weights({16}), ones});

  const graph::Attributes window = {
      {"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints(4, 1)}};
  x = b.add("Concat",
            {b.add("Elu", {b.add("MaxPool", {x}, window)}), b.add("AveragePool", {x}, window)},
            {{"axis", int64_t{1}}});
  const std::vector<ValueId> doubled = {x, graph::kAbsent, b.list<float>({1, 1, 2, 2})};
  const ValueId map =
      b.add("Sub", {b.add("Resize", doubled), b.add("Resize", doubled, {{"mode", "linear"}})});

  const ValueId columns = b.add("Reshape", {x, b.list<int64_t>({0, 32, -1})});
  const ValueId tokens = b.add(
      "LayerNormalization",
      {b.add("Transpose", {columns}, {{"perm", Ints{0, 2, 1}}}), b.weights({32}), b.weights({32})});
  const ValueId attended =
      b.add("MatMul", {b.add("Softmax", {b.add("MatMul", {tokens, columns})}), tokens});
  const ValueId mean = b.add("ReduceMean", {b.add("Gelu", {attended}), b.list<int64_t>({1})},
                             {{"keepdims", int64_t{0}}});
  const ValueId logits =
      b.add("Gemm", {mean, b.weights({10, 32}), b.weights({10})}, {{"transB", int64_t{1}}});

  // These choose, but continuously, so that a last bit cannot tip the result.
  const ValueId is_negative = b.add("Less", {logits, b.list<float>({0})});
  const ValueId bent = b.add("Where", {is_negative, b.add("Sin", {logits}), logits});
  const ValueId mask = b.add("CastLike", {is_negative, logits});
  const ValueId place = b.add("ArgMax", {logits}, {{"axis", int64_t{1}}});
  const ValueId best = b.add("GatherND", {logits, place}, {{"batch_dims", int64_t{1}}});
  const ValueId scores = b.add("Sum", {bent, b.add("Mul", {mask, logits}),
                                       b.add("Unsqueeze", {best, b.list<int64_t>({1})})});
  return b.finish({scores, map}, device);
}

void compare_models(const std::string& device) {
  const Model on_cpu = sample_model("cpu");
  const Model on_gpu = sample_model(device);
  for (const Shape& shape : {Shape{1, 3, 32, 32}, Shape{3, 3, 21, 38}}) {
    for (const unsigned seed : {1, 2}) {
      const Tensor input = noise(DType::kFloat32, shape, seed);
      const std::vector<Tensor> expected = on_cpu.run({&input, 1});
      const std::vector<Tensor> got = on_gpu.run({&input, 1});
      for (size_t i = 0; i < expected.size(); ++i) {
        expect_close(expected[i], got[i], fmt::format("output {} for {}", i, to_string(shape)));
      }
    }
  }
}

}  // namespace smalti::checkup
