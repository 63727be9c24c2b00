#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/shape.h"
#include "image/recipe/recipe.h"
#include "predict/feeds.h"
#include "predict/tasks/task.h"
#include "predict/tasks/ultralytics.h"

namespace smalti::job {
namespace {

using Names = std::vector<std::string>;

struct TaskEntry {
  std::string_view name;
  Task (*make)(const TaskInputs&);
  /// Those that it takes of a model with several: the first set that the model has.
  std::vector<Names> outputs;
  bool ranks = false;
};

const std::vector<TaskEntry>& task_entries() {
  static const std::vector<TaskEntry> entries = {
      {"classify", classify, {{"logits"}}, /*ranks=*/true},
      {"embed", embed, {{"embedding"}, {"image_embeds"}, {"pooler_output"}}},
      {"zero-shot", zero_shot, {{"embedding"}, {"image_embeds"}}, /*ranks=*/true},
      {"detect", detect, {{"logits", "pred_boxes"}}},
      {"segment", segment, {{"logits"}}},
  };
  return entries;
}

const TaskEntry& task_named(const std::string& name) {
  Names known;
  for (const TaskEntry& entry : task_entries()) {
    if (entry.name == name) return entry;
    known.emplace_back(entry.name);
  }
  fail("the task must be {} or raw, but is \"{}\"", fmt::join(known, ", "), name);
}

Names outputs_for(const TaskEntry& task, const Model& model) {
  const auto is_there = [&](const std::string& name) {
    return std::ranges::count(model.outputs(), name, &ValueInfo::name) > 0;
  };
  for (const Names& names : task.outputs) {
    if (std::ranges::all_of(names, is_there)) return names;
  }
  // An embedding has the shape of a classifier's scores, and would pass for them.
  require(model.info().format != "checkpoint", "this checkpoint cannot {}, as it gives only {}",
          task.name, describe_all(model.outputs()));
  return {};
}

}  // namespace

PredictOptions with_defaults(const Model& model, PredictOptions options) {
  constexpr int kUsualTopK = 5;
  const std::optional<Card>& card = model.info().card;
  require(options.top_k >= 0, "top_k must be 1 or more, but is {}", options.top_k);
  if (options.task.empty() && !options.class_vectors.empty()) options.task = "zero-shot";
  if (options.task.empty() && card && options.outputs.empty()) options.task = card->task;
  if (options.task == "raw") options.task.clear();
  require(options.task == "detect" || !options.threshold, "the option threshold applies to detect");
  require((options.task == "zero-shot") != options.class_vectors.empty(),
          "the task zero-shot needs the option classes, and no other task takes it");
  if (options.task.empty()) {
    require(options.top_k > 0 || (!options.softmax && options.labels.empty()),
            "softmax and labels apply to the top scores, so they need top_k");
    return options;
  }

  const TaskEntry& task = task_named(options.task);
  require(task.ranks || (options.top_k == 0 && !options.softmax),
          "top_k and softmax rank classes, which the task {} does not", task.name);
  require(options.task != "embed" || options.labels.empty(),
          "the task embed has no use for labels");
  if (task.ranks && options.top_k == 0) options.top_k = kUsualTopK;
  if (options.outputs.empty()) options.outputs = outputs_for(task, model);
  if (card && card->task == options.task && options.labels.empty()) options.labels = card->labels;
  if (options.labels.empty() && ultralytics::task_of(model.info()) == options.task)
    options.labels = ultralytics::class_names(model.info());
  return options;
}

Task make_task(const TaskInputs& inputs) {
  if (!inputs.options.task.empty()) return task_named(inputs.options.task).make(inputs);
  return inputs.options.top_k > 0 ? classify(inputs) : Task();
}

const RowValue& TaskInputs::only_output() const {
  require(outputs.size() == 1,
          "{} needs one output, but the model has {}; choose with the option outputs",
          options.task.empty() ? "top_k" : options.task, describe_all(model.outputs()));
  return outputs.front();
}

int64_t TaskInputs::vector_size(std::string_view expected) const {
  const RowValue& output = only_output();
  const Shape shape = output.shape.value_or(Shape{-1});
  const std::string_view user = options.task.empty() ? "top_k" : std::string_view(options.task);
  require(
      std::ranges::count(shape, -1) == 0,
      "{} needs the number of classes or features, which neither the model nor any good row gives",
      user);
  const int64_t size = element_count(shape);
  require(size == 1 || (size > 1 && std::ranges::count(shape, size) > 0),
          "{} needs {}, but output \"{}\" is {} for each image", user, expected, output.name,
          describe(output.dtype, shape));
  return size;
}

void TaskInputs::check_labels(int64_t classes) const {
  require(options.labels.empty() || std::ssize(options.labels) == classes,
          "output \"{}\" has {} classes, but there are {} labels", outputs.front().name, classes,
          options.labels.size());
}

Frame::Frame(const TaskInputs& inputs) {
  require(inputs.recipe != nullptr && inputs.recipe->fit != image::Fit::kCrop &&
              inputs.recipe->flip == 0,
          "{} needs a recipe that shows the model the whole image: give it the fit stretch, "
          "letterbox or own_size",
          inputs.options.task);
  if (inputs.recipe->has_one_size()) size_ = inputs.recipe->size;
}

image::Size Frame::size(const Geometry& geometry) const {
  return size_.value_or(
      image::Size{std::llround(static_cast<double>(geometry.width) * geometry.scale_x),
                  std::llround(static_cast<double>(geometry.height) * geometry.scale_y)});
}

}  // namespace smalti::job
