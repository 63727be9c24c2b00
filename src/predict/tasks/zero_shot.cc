// Classes that the user names in words, as transformers' zero-shot pipeline scores them.
#include <numeric>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "predict/tasks/task.h"

namespace smalti {

std::vector<std::vector<double>> embed_classes(const Model& model,
                                               const std::vector<std::string>& classes,
                                               const Tokenizer& tokenize) {
  const std::optional<Card>& card = model.info().card;
  require(card && card->reads_text,
          "the option classes needs a checkpoint that reads text, such as CLIP or SigLIP");
  require(!classes.empty(), "expected the names of classes, but there are none");
  std::set<std::string_view> seen;
  for (const std::string& name : classes) {
    require(!trimmed(name).empty(), "one of the classes has no name");
    require(seen.insert(name).second, "the class \"{}\" is named twice", name);
  }
  const Model tower = Model::load(
      card->folder,
      {.threads = model.threads(), .outputs = {"text_embedding", "text_scale_and_bias"}});
  const int64_t length = tower.inputs().front().shape.value().back().size.value_or(0);
  std::vector<std::vector<double>> vectors;
  for (const std::string& name : classes) {
    const std::vector<int64_t> ids =
        tokenize(card->folder, fmt::format("This is a photo of {}.", name), length);
    const Tensor input(DType::kInt64, {1, std::ssize(ids)}, ids.data());
    const std::vector<Tensor> outputs = tower.run({&input, 1});
    std::vector<double>& vector = vectors.emplace_back(job::unit_vector(outputs[0]));
    for (double& value : vector) value *= outputs[1].values<float>()[0];
    vector.push_back(outputs[1].values<float>()[1]);
  }
  return vectors;
}

job::Task job::zero_shot(const TaskInputs& inputs) {
  const std::vector<std::vector<double>>& classes = inputs.options.class_vectors;
  const int64_t size = inputs.vector_size("one vector");
  for (const std::vector<double>& vector : classes) {
    require(std::ssize(vector) == size + 1,
            "each class needs {} weights and a bias, but one has {} numbers", size, vector.size());
  }
  inputs.check_labels(std::ssize(classes));
  const std::optional<Card>& card = inputs.model.info().card;
  const Scores kind = card && !inputs.options.softmax ? card->scores : Scores::kSoftmax;
  require(kind != Scores::kSoftmax || classes.size() > 1,
          "these scores add up to 1, so a lone class would always be certain; name another");
  return ranking(inputs, std::ssize(classes), kind, [=](const Tensor& embedding) {
    const std::vector<double> unit = unit_vector(embedding);
    require(std::ssize(unit) == size, "expected {} numbers, but got {}", size, unit.size());
    std::vector<double> logits;
    logits.reserve(classes.size());
    for (const std::vector<double>& vector : classes)
      logits.push_back(std::inner_product(unit.begin(), unit.end(), vector.begin(), vector.back()));
    return vector_of(DType::kFloat64, logits);
  });
}

}  // namespace smalti
