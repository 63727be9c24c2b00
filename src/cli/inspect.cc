// `inspect`: what a model or a dataset is.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/report.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"

namespace smalti::cli {
namespace {

/// A fixed size is a number, a named axis is its name, and any other is null.
Json values_json(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    Json shape = value.shape ? Json::array() : Json();
    for (const Dimension& axis : value.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(axis.size ? Json(*axis.size) : axis.name.empty() ? Json() : Json(axis.name));
    }
    list.push_back({{"name", value.name}, {"dtype", name_of(value.dtype)}, {"shape", shape}});
    if (value.is_sequence) list.back()["sequence"] = true;
  }
  return list;
}

}  // namespace

void inspect_model(const Arguments& arguments) {
  const Model model = arguments.load_model(0);
  const ModelInfo& info = model.info();
  const std::string producer =
      info.producer + (info.producer_version.empty() ? "" : " " + info.producer_version);
  const std::vector<ValueInfo> values =
      arguments.values ? model.values(arguments.shapes) : std::vector<ValueInfo>();
  if (arguments.json) {
    Json report = {{"kind", "model"},
                   {"format", info.format},
                   {"producer", producer},
                   {"opset", info.opset},
                   {"parameters", info.parameters},
                   {"inputs", values_json(model.inputs())},
                   {"outputs", values_json(model.outputs())},
                   {"operators", info.operators},
                   {"metadata", info.metadata}};
    if (const std::optional<Card>& card = info.card) {
      report["card"] = {{"task", card->task},
                        {"architecture", card->architecture},
                        {"labels", card->labels},
                        {"source", dataset::to_utf8(card->source)},
                        {"revision", card->revision}};
    }
    if (arguments.values) report["values"] = values_json(values);
    return print_json(report);
  }
  Table table("<<");
  table.add({"model",
             info.opset > 0 ? fmt::format("{}, opset {}", info.format, info.opset) : info.format});
  if (!producer.empty()) table.add({"producer", producer});
  if (const std::optional<Card>& card = info.card) {
    table.add({"source", card->source + (card->revision.empty() ? "" : "@" + card->revision)});
    table.add({"architecture", card->architecture});
    table.add({"task",
               fmt::format("{}, with {}", card->task, counted(std::ssize(card->labels), "label"))});
  }
  table.add({"parameters", fmt::to_string(info.parameters)});
  for (const ValueInfo& in : model.inputs()) table.add({"input", in.name + ": " + describe(in)});
  for (const ValueInfo& out : model.outputs()) {
    table.add({"output", out.name + ": " + describe(out)});
  }
  std::vector<std::string> operators;
  operators.reserve(info.operators.size());
  for (const auto& [name, count] : info.operators) {
    operators.push_back(fmt::format("{} {}", count, name));
  }
  table.add({"operators", fmt::to_string(fmt::join(operators, ", "))});
  for (const auto& [key, value] : info.metadata) {
    constexpr size_t kShown = 80;
    const size_t end = std::min(value.find('\n'), kShown);
    table.add({"metadata", key + ": " + value.substr(0, end) + (end < value.size() ? "..." : "")});
  }
  for (const ValueInfo& value : values) table.add({"value", value.name + ": " + describe(value)});
  table.print();
}

void inspect_dataset(const Arguments& arguments) {
  const Dataset dataset = arguments.open_dataset();
  const dataset::Source& source = source_of(dataset);
  int64_t bytes = 0;
  for (const dataset::DataFile& file : source.files()) bytes += file.stamp.bytes;
  std::vector<std::string> images;
  for (const auto& column : dataset::image_columns(source)) {
    images.push_back(dataset::dotted(column));
  }

  Table table("<<");
  table.add({"dataset", fmt::format("{}, {}, {}", source.contents().format,
                                    counted(std::ssize(source.files()), "file"),
                                    byte_count(static_cast<double>(bytes)))});
  table.add({"rows", fmt::to_string(dataset.size())});
  const std::map<std::string, int64_t>& splits = source.contents().description.splits;
  for (const auto& [name, files] : splits)
    table.add({"split", fmt::format("{}: {}", name, counted(files, "file"))});
  for (const LeftOut& some : dataset.left_out()) table.add({"left out", dataset::describe({some})});
  Json columns = Json::array();
  const std::vector<dataset::Field> fields = dataset::fields_of(source);
  for (size_t index = 0; const ColumnInfo& column : dataset.columns()) {
    const dataset::Field& field = fields[index++];
    Json& entry = columns.emplace_back(Json{{"name", column.name}, {"type", column.type}});
    std::string text = column.name + ": " + column.type;
    if (!field.codec.empty()) {
      entry["codec"] = field.codec;
      entry["decoded"] = describe(field);
      text += fmt::format(" ({}, read as {})", field.codec, describe(field));
    }
    if (!field.classes.empty()) {
      entry["classes"] = field.classes;
      text += fmt::format(" ({} classes)", field.classes.size());
    }
    table.add({"column", text});
  }
  table.add({"images in", images.empty() ? "no column" : fmt::to_string(fmt::join(images, ", "))});
  if (!arguments.json) return table.print();
  print_json({{"kind", "dataset"},
              {"format", source.contents().format},
              {"files", source.files().size()},
              {"bytes", bytes},
              {"rows", dataset.size()},
              {"splits", splits},
              {"left_out", to_json(dataset.left_out())},
              {"columns", columns},
              {"image_columns", images}});
}

}  // namespace smalti::cli
