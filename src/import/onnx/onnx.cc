#include "import/onnx/onnx.h"

#include "import/onnx/graph_reader.h"

namespace smalti::import {
namespace {

using namespace onnx;

void read_model(Message message, const std::optional<std::filesystem::path>& path,
                ImportedModel& model) {
  std::optional<Message> main_graph;

  Functions functions;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(2): model.info.producer = read_text(message); break;
      case bytes(3): model.info.producer_version = read_text(message); break;
      case bytes(4): model.info.domain = read_text(message); break;
      case varint(5): model.info.version = message.get_int64(); break;
      case bytes(6): model.info.description = read_text(message); break;
      case bytes(7): main_graph = message.get_message(); break;
      case bytes(8): read_opset(message.get_message(), model.info.opset); break;
      case bytes(14): model.info.metadata.insert(read_entry(message.get_message())); break;
      case bytes(25): read_function(message.get_message(), functions); break;
      default: message.skip();
    }
  }
  require(main_graph.has_value(), "not an ONNX model: it has no graph");
  if (Message fields = *main_graph; fields.next(2, Wire::length_delimited)) {
    model.info.name = read_text(fields);
  }

  TensorReader tensors(model, path);
  Source source = {model, tensors, functions};
  GraphReader reader(source, {.opset = model.info.opset});
  model.graph = reader.read(*main_graph);
  model.inputs = reader.inputs();
  model.outputs = reader.outputs();
  require(!model.outputs.empty(), "the model has no outputs");
}

}  // namespace

ImportedModel read_onnx(std::shared_ptr<const MappedFile> file,
                        const std::optional<std::filesystem::path>& path) {
  const std::string_view contents = file->bytes();
  require(!contents.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`");
  ImportedModel model = {.info = {.format = "ONNX"}, .files = {std::move(file)}};
  try {
    read_model({contents.data(), contents.size()}, path, model);
  } catch (const protozero::exception& error) {
    fail("not an ONNX model, or one that is damaged or cut short ({})", error.what());
  }
  model.files[0]->release(contents);
  return model;
}

}  // namespace smalti::import
