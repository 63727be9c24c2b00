#include "predict/tasks/ultralytics.h"

#include "base/fail.h"

namespace smalti::job::ultralytics {
namespace {

std::string_view stated(const ModelInfo& model, const std::string& key) {
  const auto found = model.metadata.find(key);
  return found != model.metadata.end() ? std::string_view(found->second) : "";
}

}  // namespace

std::string task_of(const ModelInfo& model) { return std::string(stated(model, "task")); }

// They are a dict as Python prints it: {0: 'person', 1: "potter's wheel"}.
std::vector<std::string> class_names(const ModelInfo& model) {
  std::string_view rest = stated(model, "names");
  std::vector<std::string> names;
  while (!rest.empty() && rest != "}") {
    const std::string key = fmt::format("{}{}: ", names.empty() ? "{" : ", ", names.size());
    const size_t end = rest.size() > key.size() ? rest.find(rest[key.size()], key.size() + 1) : 0;
    require(rest.starts_with(key) && end != 0 && end != rest.npos &&
                rest.substr(0, end).find('\\') == rest.npos,
            "the name of class {} in the model's metadata cannot be read; give the option labels",
            names.size());
    names.emplace_back(rest.substr(key.size() + 1, end - key.size() - 1));
    rest.remove_prefix(end + 1);
  }
  return names;
}

bool gives_final_boxes(const ModelInfo& model) {
  return stated(model, "head") != "RTDETRDecoder" &&
         (stated(model, "end2end") == "True" ||
          stated(model, "args").find("'nms': True") != std::string_view::npos);
}

}  // namespace smalti::job::ultralytics
