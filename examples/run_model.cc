// Runs a model from C++ on inputs of all ones, and prints how each output starts.
// docs/c-api.md shows how to compile it.

#include <smalti/error.h>
#include <smalti/model.h>

#include <algorithm>
#include <iostream>
#include <vector>

namespace {

/// Free axes, such as the batch, get the size 1.
smalti::Tensor ones(const smalti::ValueInfo& input) {
  smalti::Shape shape;
  if (input.shape) {
    for (const smalti::Dimension& axis : *input.shape) shape.push_back(axis.size.value_or(1));
  }
  smalti::Tensor tensor(smalti::DType::kFloat32, shape);
  std::ranges::fill(tensor.values<float>(), 1.0F);
  return tensor;
}

void run(const char* path) {
  const auto model = smalti::Model::load(path);
  std::vector<smalti::Tensor> inputs;
  for (const smalti::ValueInfo& input : model.inputs()) inputs.push_back(ones(input));

  const std::vector<smalti::Tensor> outputs = model.run(inputs);

  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto values = outputs[i].values<float>();
    std::cout << model.outputs()[i].name << ':';
    for (const float value : values.first(std::min<size_t>(values.size(), 8))) {
      std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL\n";
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const smalti::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
