// TensorProto, with its external data, and the types of a graph's inputs and outputs.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "import/imported_model.h"
#include "import/onnx/wire.h"

namespace smalti::import::onnx {

class TensorReader {
 public:
  /// Adds to the model's files, lacks and count of parameters.
  TensorReader(ImportedModel& model, std::optional<std::filesystem::path> path)
      : model_(model), path_(std::move(path)) {}

  struct Named {
    std::string name;
    graph::ConstantPtr constant;
  };
  Named read_tensor(Message message);

  /// A ValueInfoProto.
  ValueInfo read_value_info(Message message);

  /// Whether what was read since the last call had a type that Smalti lacks, and so a stand-in.
  bool guessed() { return std::exchange(guessed_, false); }

 private:
  struct Fields;

  std::optional<DType> dtype_for(int64_t code);
  void read_tensor_type(Message message, ValueInfo& info);
  graph::ConstantPtr make_constant(const Fields& fields, DType dtype);
  std::shared_ptr<const MappedFile> open_external(const std::string& location);

  ImportedModel& model_;
  bool guessed_ = false;
  std::optional<std::filesystem::path> path_;
  std::map<std::filesystem::path, std::shared_ptr<const MappedFile>> external_;
};

}  // namespace smalti::import::onnx
