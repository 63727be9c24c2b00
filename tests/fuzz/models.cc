#include <algorithm>

#include "engine/model_internals.h"
#include "fuzz/targets.h"
#include "import/checkpoint/checkpoint.h"
#include "import/mxnet/convert.h"
#include "ops/framework/visit.h"
#include "smalti/model.h"

namespace smalti::fuzz {
namespace {

std::span<const std::byte> as_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::shared_ptr<const MappedFile> as_file(std::string_view text) {
  return std::make_shared<const MappedFile>(as_bytes(text));
}

/// Small whole numbers, which can also serve as indices and sizes.
Tensor counting(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  ops::visit(dtype == DType::kFloat16 ? DType::kUint16 : dtype, [&]<class T>(T /*zero*/) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      static_cast<T*>(tensor.data())[i] = static_cast<T>((i + 1) % (dtype == DType::kBool ? 2 : 3));
    }
  });
  return tensor;
}

void run(const Model& model, const std::optional<Shape>& given) {
  std::vector<Tensor> inputs;
  for (const ValueInfo& input : model.inputs()) {
    Shape shape;
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(1))) {
      shape.push_back(axis.size.value_or(2));
    }
    const Tensor tensor = counting(input.dtype, given.value_or(shape));
    inputs.push_back(input.is_sequence ? Tensor::sequence(input.dtype, {tensor, tensor}) : tensor);
  }
  model.run(inputs);
}

}  // namespace

void checkpoint(std::string_view bytes) {
  const size_t split = bytes.find('\0');
  if (split == std::string_view::npos) return;
  import::checkpoint::Weights weights;
  read_safetensors(as_file(bytes.substr(split + 1)), weights);
  run(model_of(import::build_checkpoint(bytes.substr(0, split), std::move(weights)), {}),
      std::nullopt);
}

void onnx(std::string_view bytes) {
  const Model model = Model::from_bytes(as_bytes(bytes));
  // A loop may rightly run for ever.
  if (bytes.find("Loop") == std::string_view::npos) run(model, std::nullopt);
}

void mxnet(std::string_view bytes) {
  using namespace import::mxnet;
  constexpr size_t kHeader = 6;
  const size_t split = bytes.find('\0', kHeader);
  if (split == std::string_view::npos) return;
  const auto* header = reinterpret_cast<const uint8_t*>(bytes.data());
  const Symbol symbol = read_symbol(bytes.substr(kHeader, split - kHeader));
  const Weights weights = read_weights(as_file(bytes.substr(split + 1)));
  run(model_of(convert(symbol, weights, symbol.heads), {}),
      Shape(header + 1, header + 1 + header[0] % kHeader));
}

void params(std::string_view bytes) {
  for (const auto& [name, value] : import::mxnet::read_params(as_file(bytes))) {
    if (value) value->tensor();
  }
}

}  // namespace smalti::fuzz
