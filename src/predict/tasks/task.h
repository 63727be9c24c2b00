// A task turns a model's outputs for one row into the columns that a user wants. It runs on the
// workers. A new one is a file here, and a line in tasks.cc.
#pragma once

#include <functional>

#include "predict/agreement.h"
#include "smalti/image.h"
#include "smalti/predict.h"

namespace smalti::image {
struct Recipe;
}

namespace smalti::job {

/// How a tensor is stored.
enum class Form {
  kFlatList,
  kFixedList,
  /// [count, 4], as a list of lists.
  kBoxes,
  /// Indices, as the labels that they stand for.
  kLabels,
  kBytes,
};

/// One of the tensors that each good row has.
struct RowValue {
  std::string name;
  DType dtype;
  /// -1 stands for a size that may differ among rows. Absent if the rank is unknown.
  std::optional<Shape> shape;
  Form form = Form::kFlatList;
};

struct TaskInputs {
  /// With the outputs that were chosen for the task.
  const Model& model;
  const PredictOptions& options;
  /// Null if no input takes images.
  const image::Recipe* recipe;
  /// One row's part of each output. Where a size may vary, it is that of some row, if one is known.
  std::vector<RowValue> outputs;

  /// Throws if there are several.
  const RowValue& only_output() const;
  /// The size of the only output, which must be a vector but for axes of one.
  int64_t vector_size(std::string_view expected) const;
  void check_labels(int64_t classes) const;
};

/// Maps between an upright original and the model's input.
class Frame {
 public:
  /// Throws unless the recipe shows the model all of each image.
  explicit Frame(const TaskInputs& inputs);
  /// Of the model's input, for an image that lay in it so.
  image::Size size(const Geometry& geometry) const;

 private:
  /// Absent if each image has its own.
  std::optional<image::Size> size_;
};

struct Task {
  std::vector<RowValue> columns;
  /// Gives a tensor for each column. InvalidInputError fails this row alone.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& outputs, const Geometry&)> finish;
  Reading reading = Reading::kValues;
};

/// Fills in what the model's card supplies, and refuses options that do not fit together.
/// Afterwards the task is empty for raw outputs, and the outputs are those that it takes.
PredictOptions with_defaults(const Model& model, PredictOptions options);

/// The options have their defaults.
Task make_task(const TaskInputs& inputs);

Task classify(const TaskInputs& inputs);
Task embed(const TaskInputs& inputs);
Task zero_shot(const TaskInputs& inputs);
Task detect(const TaskInputs& inputs);
Task segment(const TaskInputs& inputs);

/// The best of `classes` scores, which `logits` takes from a row's outputs.
Task ranking(const TaskInputs& inputs, int64_t classes, Scores kind,
             std::function<Tensor(const Tensor&)> logits);
/// Throws if it has no length.
std::vector<double> unit_vector(const Tensor& values);

template <class T>
Tensor vector_of(DType dtype, const std::vector<T>& values) {
  return Tensor(dtype, {std::ssize(values)}, values.data()).clone();
}

}  // namespace smalti::job
