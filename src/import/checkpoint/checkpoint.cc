#include "import/checkpoint/checkpoint.h"

#include <algorithm>

#include "base/shape.h"
#include "import/checkpoint/architectures.h"
#include "import/checkpoint/card.h"
#include "import/onnx/onnx.h"

namespace smalti::import {
namespace checkpoint {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<std::shared_ptr<const MappedFile>>;

/// The first of these that the folder has, or an empty path.
fs::path first_in(const fs::path& folder, std::string_view names) {
  for (const std::string& name : alternatives(names)) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) return folder / name;
  }
  return {};
}

constexpr std::string_view kSafetensors = "model.safetensors|model.safetensors.index.json";
constexpr std::string_view kOnnx = "model.onnx|onnx/model.onnx";

Weights read_weights(const fs::path& path, Files& files) {
  std::set<std::string> names = {path.filename().string()};
  if (path.extension() == ".json") {
    const JsonValue places = JsonValue::read_object(path).at("weight_map");
    names.clear();
    for (const std::string& key : places.keys()) names.insert(places.at(key).text());
  }
  Weights weights;
  for (const std::string& name : names) {
    require(name == utf8_path(name).filename().string(),
            "the shard \"{}\" must lie beside its index", name);
    files.push_back(std::make_shared<const MappedFile>(path.parent_path() / utf8_path(name)));
    try {
      read_safetensors(files.back(), weights);
    } catch (const Error&) {
      rethrow_at(name);
    }
  }
  return weights;
}

void check_all_used(const Network& network, std::optional<int64_t> expected) {
  int64_t before_classifier = 0;
  for (const auto& [name, weight] : network.weights) {
    if (!network.used.contains(name))
      fail<UnsupportedError>("the weight \"{}\" has no place in this architecture", name);
    const std::string layer = name.substr(0, name.rfind('.'));
    before_classifier +=
        !name.ends_with("num_batches_tracked") &&
        std::ranges::count(alternatives("fc|classifier|head|head.fc|head_dist"), layer) == 0;
  }
  require(expected.value_or(before_classifier) == before_classifier,
          "this architecture has {} weights before its classifier, but the checkpoint has {}",
          expected.value_or(0), before_classifier);
}

/// A classifier is built if its weights are there, so their loss would otherwise pass unseen.
void check_head(const JsonValue& config, const std::vector<ValueInfo>& outputs) {
  bool is_expected = false;
  if (const auto classes = config.find("num_classes"); classes && is_from_timm(config)) {
    is_expected = classes->number() > 0;
  } else if (const auto names = config.find("architectures")) {
    for (const JsonValue& name : names->items())
      is_expected |= name.text().find("For") != std::string::npos;
  }
  require(!is_expected || outputs.front().name == "logits", "the weights of the head are missing");
}

}  // namespace
}  // namespace checkpoint

ImportedModel build_checkpoint(std::string_view config, checkpoint::Weights weights) {
  using namespace checkpoint;
  const JsonValue json = JsonValue::parse_object(config);
  require(is_known(json), "the architecture \"{}\" is not known", architecture_name(json));
  const Architecture architecture = architecture_of(json);
  Network network = {std::move(weights)};
  architecture.family(Layer(network), architecture.config);
  check_all_used(network, architecture.weights);
  check_head(json, network.model.outputs);

  ModelInfo& info = network.model.info;
  info.format = "checkpoint";
  info.producer = is_from_timm(json) ? "timm" : "transformers";
  info.name = architecture_name(json);
  for (const auto& [name, weight] : network.weights)
    info.parameters += static_cast<int64_t>(checked_bytes(DType::kUint8, weight.shape));
  return std::move(network.model);
}

bool is_checkpoint_folder(const std::filesystem::path& path) {
  using namespace checkpoint;
  return !first_in(path, "config.json").empty() &&
         !first_in(path, fmt::format("{}|{}|pytorch_model.bin", kSafetensors, kOnnx)).empty();
}

bool is_known_checkpoint(std::string_view config) {
  return checkpoint::is_known(JsonValue::parse_object(config));
}

ImportedModel read_checkpoint(const std::filesystem::path& folder) {
  using namespace checkpoint;
  if (first_in(folder, "config.json").empty())
    fail<FileError>("this is a folder, but it has no config.json, as a checkpoint's does");
  Files files = {std::make_shared<const MappedFile>(folder / "config.json")};
  const JsonValue config = JsonValue::read_object(folder / "config.json");
  const fs::path weights = first_in(folder, kSafetensors);
  const fs::path graph = first_in(folder, kOnnx);
  ImportedModel model;
  if (!weights.empty() && is_known(config)) {
    Weights stored = read_weights(weights, files);
    model = build_checkpoint(files.front()->bytes(), std::move(stored));
  } else if (!graph.empty()) {
    model = read_onnx(std::make_shared<const MappedFile>(graph), graph);
  } else if (is_known(config)) {
    fail<UnsupportedError>(
        "there is no model.safetensors. Pickled weights such as pytorch_model.bin can run code, so "
        "they are never read; save the model again with its own library");
  } else {
    fail<UnsupportedError>(
        "the architecture \"{}\" is not built from its weights. Export it, and name that folder: "
        "optimum-cli export onnx --model NAME FOLDER",
        architecture_name(config));
  }
  model.files.insert(model.files.end(), files.begin(), files.end());
  model.info.card = card_of(folder, config, model.outputs);
  return model;
}

}  // namespace smalti::import
