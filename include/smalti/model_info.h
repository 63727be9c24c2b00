// What a model says of itself.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "smalti/tensor.h"

namespace smalti {

/// One axis of a model's input or output: a fixed size, or free and perhaps named.
struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

struct ValueInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  /// Absent when the model does not even state the rank.
  std::optional<std::vector<Dimension>> shape;
  /// If so, the type and shape are those of its items.
  bool is_sequence = false;
};

/// Such as "float32[batch,3,224,224]".
std::string describe(const ValueInfo& value);

/// How a classifier's logits become scores.
enum class Scores : uint8_t { kSoftmax, kSigmoid, kRaw };

/// What a checkpoint says of how to use it. It supplies the defaults of a predict job.
struct Card {
  /// "classify", "embed", "detect", "segment" or "raw".
  std::string task;
  /// timm's name for it, or transformers' model_type.
  std::string architecture;
  /// Whether it has a tower for text, so that classes can be named in words.
  bool reads_text = false;
  /// Empty if the classes have no names.
  std::vector<std::string> labels;
  Scores scores = Scores::kSoftmax;
  /// Where its files are. Preprocess::parse reads its recipe from there.
  std::filesystem::path folder;
  /// Its name and commit on the Hugging Face Hub, or else its folder and no revision.
  std::string source;
  std::string revision;
};

struct ModelInfo {
  std::string format;
  std::string producer;
  std::string producer_version;
  /// What the model's author gave.
  std::string name;
  std::string domain;
  std::string description;
  int64_t version = 0;
  int64_t opset = 0;
  int64_t parameters = 0;
  /// The number of nodes of each operator.
  std::map<std::string, int64_t> operators;
  std::map<std::string, std::string> metadata;
  /// Absent for a bare graph.
  std::optional<Card> card;
};

}  // namespace smalti
