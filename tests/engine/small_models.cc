#include "engine/small_models.h"

#include <protozero/pbf_writer.hpp>
#include <random>

namespace smalti {
namespace {

using protozero::pbf_writer;

void add_node(pbf_writer& graph, const std::string& op, const std::vector<std::string>& inputs,
              const std::string& output, int64_t groups = 0) {
  pbf_writer node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(4, op);
  if (groups == 0) return;
  {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, "group");
    attribute.add_int64(3, groups);
  }
  pbf_writer attribute(node, 5);
  attribute.add_string(1, "auto_pad");
  attribute.add_string(4, "SAME_UPPER");
}

void add_conv(pbf_writer& graph, const std::string& input, const std::string& output, int64_t size,
              int64_t groups) {
  add_node(graph, "Conv", {input, output + ".w"}, output, groups);
  const Tensor weights = random_tensor({32, 32 / groups, size, size});
  pbf_writer tensor(graph, 5);
  tensor.add_packed_int64(1, weights.shape().begin(), weights.shape().end());
  tensor.add_int32(2, 1);
  tensor.add_string(8, output + ".w");
  tensor.add_bytes(9, static_cast<const char*>(weights.data()), weights.size_bytes());
}

}  // namespace

Model residual_model(int blocks, const LoadOptions& options) {
  std::string bytes;
  {
    pbf_writer model(bytes);
    pbf_writer(model, 8).add_int64(2, 17);
    pbf_writer graph(model, 7);
    for (int block = 0; block < blocks; ++block) {
      const std::string x = "x" + std::to_string(block);
      add_conv(graph, x, x + "a", 3, 1);
      add_node(graph, "Tanh", {x + "a"}, x + "b");
      add_conv(graph, x + "b", x + "c", 1, 1);
      add_conv(graph, x + "c", x + "d", 3, 32);
      add_node(graph, "Add", {x, x + "d"}, "x" + std::to_string(block + 1));
    }
    pbf_writer(graph, 11).add_string(1, "x0");
    pbf_writer(graph, 12).add_string(1, "x" + std::to_string(blocks));
  }
  return Model::from_bytes(std::as_bytes(std::span(bytes)), options);
}

Tensor random_tensor(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> values(-0.2F, 0.2F);
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.values<float>()) value = values(random);
  return tensor;
}

}  // namespace smalti
