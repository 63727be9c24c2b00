#include "predict/output_shapes.h"

#include <algorithm>

#include "base/fail.h"

namespace smalti::job {
namespace {

using Axes = std::optional<std::vector<Dimension>>;

constexpr size_t kExamples = 3;

/// One output's shapes, for some of the job's inputs.
struct Evidence {
  std::vector<Shape> shapes;
  bool depends_on_data = false;
};

std::vector<Evidence> gather_evidence(const Model& model, const Feeds& feeds, int64_t batch) {
  std::vector<Evidence> evidence(model.outputs().size());
  // Returns whether a run is needed.
  const auto infer = [&](const std::vector<Tensor>& inputs) {
    const std::vector<std::optional<Shape>> shapes = model.output_shapes(shapes_of(inputs));
    for (size_t output = 0; output < shapes.size(); ++output) {
      if (shapes[output]) evidence[output].shapes.push_back(*shapes[output]);
    }
    return std::ranges::count(shapes, std::optional<Shape>()) > 0 ? shapes : decltype(shapes)();
  };
  const auto examine = [&](const std::vector<Tensor>& inputs) {
    const std::vector<std::optional<Shape>> inferred = infer(inputs);
    const auto run = [&] {
      const std::vector<Tensor> outputs = model.run(inputs);
      for (size_t output = 0; output < outputs.size(); ++output) {
        if (inferred[output]) continue;
        evidence[output].shapes.push_back(outputs[output].shape());
        evidence[output].depends_on_data = true;
      }
    };
    // Numbers that the model refuses fail their own row, when the job comes to it.
    if (!inferred.empty()) feeds.is_images_alone() ? run() : void(fault_in_data(run));
    return inferred.empty();
  };
  if (feeds.has_fixed_shapes()) {
    Feeds::Batch blank = {feeds.new_inputs(batch)};
    for (int64_t row = 0; row < batch; ++row) feeds.fill_with_zeros(blank, row);
    if (examine(blank.inputs)) return evidence;
  }
  for (const std::vector<Tensor>& inputs : feeds.examples(batch, kExamples)) examine(inputs);
  return evidence;
}

/// Whether the first axis is declared to count the rows.
bool declares_rows(const Axes& declared, const Dimension& batch_axis, int64_t batch) {
  if (!declared || declared->empty()) return false;
  const Dimension& first = declared->front();
  return first.size ? first.size == batch : !first.name.empty() && first.name == batch_axis.name;
}

/// A size is fixed if it is known to be so, or declared so and never seen to differ. One that is
/// declared free stays so, which is never wrong.
std::optional<Shape> shape_for_all_rows(const Evidence& seen, bool is_exact, Axes declared,
                                        Axes proven) {
  const Axes& said = proven ? proven : declared;
  if (seen.shapes.empty() && !said) return std::nullopt;
  const size_t rank = seen.shapes.empty() ? said->size() : seen.shapes[0].size();
  if (declared && declared->size() != rank) declared.reset();
  if (proven && proven->size() != rank) proven.reset();
  const auto has_rank = [&](const Shape& shape) { return shape.size() == rank; };
  if ((seen.depends_on_data && !declared) || !std::ranges::all_of(seen.shapes, has_rank))
    return std::nullopt;

  Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    std::optional<int64_t> size;
    if (declared) size = (*declared)[axis].size;
    if (proven && ((*proven)[axis].size || !(*proven)[axis].name.empty()))
      size = (*proven)[axis].size;
    if (is_exact) size = seen.shapes[0][axis];
    const auto differs = [&](const Shape& one) { return one[axis] != size; };
    const bool is_free =
        (declared && !(*declared)[axis].size) || std::ranges::any_of(seen.shapes, differs);
    shape.push_back(is_free ? -1 : size.value_or(-1));
  }
  return shape;
}

}  // namespace

std::vector<Shape> shapes_of(const std::vector<Tensor>& tensors) {
  std::vector<Shape> shapes;
  shapes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

std::vector<OutputShape> output_shapes(const Model& model, const Feeds& feeds, int64_t batch) {
  const std::vector<Evidence> evidence = gather_evidence(model, feeds, batch);
  const std::vector<ValueInfo> proofs =
      feeds.has_fixed_shapes() ? std::vector<ValueInfo>() : model.values();
  std::vector<OutputShape> shapes;
  for (size_t index = 0; index < evidence.size(); ++index) {
    const ValueInfo& declared = model.outputs()[index];
    const Evidence& seen = evidence[index];
    const auto proof = std::ranges::find(proofs, declared.name, &ValueInfo::name);
    const Axes proven = proof != proofs.end() ? proof->shape : Axes();
    const bool is_inferred = !seen.depends_on_data && !seen.shapes.empty();
    OutputShape& output = shapes.emplace_back();
    output.row =
        shape_for_all_rows(seen, is_inferred && feeds.has_fixed_shapes(), declared.shape, proven);
    if (!seen.shapes.empty()) output.example = seen.shapes[0];

    const std::optional<Dimension>& axis = feeds.batch_axis();
    const auto has_rows = [&](const Shape& shape) { return !shape.empty() && shape[0] == batch; };
    output.has_batch_axis =
        axis && std::ranges::all_of(seen.shapes, has_rows) &&
        (is_inferred || batch > 1 || declares_rows(proven ? proven : declared.shape, *axis, batch));
    if (batch > 1 && !output.has_batch_axis) {
      fail<UnsupportedError>(
          "the model takes {} images at once, but its output \"{}\" is {}, which has no row for "
          "each",
          batch, declared.name, describe(declared.dtype, output.example.value_or(Shape())));
    }
    for (std::optional<Shape>* shape : {&output.row, &output.example}) {
      if (output.has_batch_axis && *shape && !(*shape)->empty()) (*shape)->erase((*shape)->begin());
    }
  }
  return shapes;
}

}  // namespace smalti::job
