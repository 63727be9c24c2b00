#include "base/fail.h"
#include "engine/model_internals.h"
#include "predict/tasks/task.h"
#include "predict/tasks/top_k.h"

namespace smalti::job {

Task ranking(const TaskInputs& inputs, int64_t classes, Scores kind,
             std::function<Tensor(const Tensor&)> logits) {
  const int64_t k = std::min<int64_t>(inputs.options.top_k, classes);
  Task task = {
      {{"top_indices", DType::kInt64, Shape{k}}, {"top_scores", DType::kFloat32, Shape{k}}}};
  if (!inputs.options.labels.empty())
    task.columns.push_back({"top_labels", DType::kInt64, Shape{k}, Form::kLabels});
  task.finish = [=, logits = std::move(logits)](const std::vector<Tensor>& outputs,
                                                const Geometry&) {
    const Tensor scores = logits(outputs.front());
    require(scores.size() == classes, "expected {} scores, but the model gave {}", classes,
            scores.size());
    const TopK top = top_k(scores, k, kind);
    return std::vector{top.indices, top.scores, top.indices};
  };
  return task;
}

Task classify(const TaskInputs& inputs) {
  const int64_t classes = inputs.vector_size("one score for each class");
  inputs.check_labels(classes);
  const std::optional<Card>& card = inputs.model.info().card;
  const std::string last = last_operator(inputs.model, 0);
  Scores kind = card ? card->scores : classes == 1 ? Scores::kSigmoid : Scores::kSoftmax;
  if (inputs.options.task.empty() || last == "Softmax" || last == "Sigmoid") kind = Scores::kRaw;
  if (inputs.options.softmax && (inputs.options.task.empty() || last != "Softmax"))
    kind = Scores::kSoftmax;
  Task task = ranking(inputs, classes, kind, std::identity());
  task.reading = kind == Scores::kSoftmax ? Reading::kSoftmax : Reading::kRanking;
  return task;
}

}  // namespace smalti::job
