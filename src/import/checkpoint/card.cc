#include "import/checkpoint/card.h"

#include <algorithm>

#include "import/checkpoint/architectures.h"

namespace smalti::import::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kImagenetClasses[] = {
#include "import/checkpoint/imagenet_classes.inc"
};

std::vector<std::string> names_in(const JsonValue& names) {
  std::vector<std::string> labels;
  if (names.is_list()) {
    for (const JsonValue& name : names.items()) labels.push_back(name.text());
    return labels;
  }
  labels.resize(names.keys().size());
  for (size_t index = 0; index < labels.size(); ++index)
    labels[index] = names.at(std::to_string(index)).text();
  return labels;
}

std::vector<std::string> labels_of(const JsonValue& config, std::optional<int64_t> classes) {
  const JsonValue card = config.find("pretrained_cfg").value_or(config);
  if (const auto names = Config({config, card}).find("label_names|labels|id2label"))
    return names_in(*names);
  // timm names no classes where they are ImageNet's.
  const auto tag = card.find("tag");
  if (!tag || tag->text().find("in1k") == std::string::npos || classes != 1000) return {};
  return {std::begin(kImagenetClasses), std::end(kImagenetClasses)};
}

/// The hub's cache keeps a model in models--ORG--NAME/snapshots/COMMIT.
void name_source(Card& card) {
  const fs::path snapshots = card.folder.parent_path();
  std::string name = snapshots.parent_path().filename().string();
  card.source = card.folder.string();
  if (snapshots.filename() != "snapshots" || !name.starts_with("models--")) return;
  name.erase(0, std::string_view("models--").size());
  if (const size_t dashes = name.find("--"); dashes != std::string::npos)
    name.replace(dashes, 2, "/");
  card.source = name;
  card.revision = card.folder.filename().string();
}

}  // namespace

Card card_of(const fs::path& folder, const JsonValue& config,
             const std::vector<ValueInfo>& outputs) {
  Card card = {.architecture = architecture_name(config), .folder = real_path(folder)};
  name_source(card);
  const auto find = [&](std::string_view name) {
    const auto found = std::ranges::find(outputs, name, &ValueInfo::name);
    return found != outputs.end() ? &*found : nullptr;
  };
  card.reads_text = find("text_scale_and_bias") != nullptr;
  const ValueInfo* logits = find("logits");
  const size_t rank = logits != nullptr && logits->shape ? logits->shape->size() : 0;
  card.task = find("pred_boxes") != nullptr                                     ? "detect"
              : rank == 2                                                       ? "classify"
              : rank == 4                                                       ? "segment"
              : find("embedding") != nullptr || find("image_embeds") != nullptr ? "embed"
                                                                                : "raw";
  const std::optional<int64_t> classes = rank == 2 ? logits->shape->back().size : std::nullopt;
  if (logits != nullptr) card.labels = labels_of(config, classes);

  // As in the pipelines of transformers.
  const auto stated = config.find("problem_type");
  const std::string problem = stated ? stated->text() : "";
  if (problem == "regression") {
    card.scores = Scores::kRaw;
  } else if (problem == "multi_label_classification" || classes == 1 ||
             (card.architecture == "siglip" && logits == nullptr)) {
    card.scores = Scores::kSigmoid;
  }
  return card;
}

}  // namespace smalti::import::checkpoint
