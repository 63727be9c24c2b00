#include "predict/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/shape.h"
#include "dataset/cell_codec.h"
#include "predict/top_k.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// One image at a time stays in cache best. Only for samples as small as this does the cost of a
/// call to the model matter, and they go several at once.
constexpr int64_t kTinySampleBytes = 16 << 10;
constexpr int64_t kTinySampleBatch = 16;
constexpr int64_t kLeastParcelsPerThread = 8;

std::string describe_all(const std::vector<ValueInfo>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const ValueInfo& value : values) {
    texts.push_back(fmt::format("\"{}\" {}", value.name, describe(value)));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

size_t output_named(const Model& model, const std::string& name) {
  for (size_t index = 0; index < model.outputs().size(); ++index) {
    if (model.outputs()[index].name == name) return index;
  }
  fail("the model has no output \"{}\"; it has {}", name, describe_all(model.outputs()));
}

/// Whether the model says that an output's first axis is the input's free batch axis.
bool follows(const ValueInfo& output, const Dimension& batch_axis) {
  return !batch_axis.name.empty() && output.shape && !output.shape->empty() &&
         output.shape->front().name == batch_axis.name;
}

Tensor tensor_of(const Geometry& at) {
  const std::array<double, 6> fields = {static_cast<double>(at.width),
                                        static_cast<double>(at.height),
                                        at.scale_x,
                                        at.scale_y,
                                        at.offset_x,
                                        at.offset_y};
  return Tensor(DType::kFloat64, {std::ssize(fields)}, fields.data()).clone();
}

}  // namespace

Inference::Inference(Model model, Preprocess recipe, const PredictOptions& options, int64_t rows)
    : model_(std::move(model)),
      recipe_(std::move(recipe)),
      threads_(options.threads == 0 ? model_.threads() : threads::resolve_threads(options.threads)),
      softmax_(options.softmax),
      geometry_(options.geometry),
      sample_bytes_(static_cast<int64_t>(checked_bytes(recipe_.dtype(), recipe_.shape()))) {
  require(options.top_k >= 0, "top_k must be 1 or more, but is {}", options.top_k);
  require(options.top_k > 0 || (!options.softmax && options.labels.empty()),
          "softmax and labels apply to the top scores, so they need top_k");
  fit_input();
  choose_batch(rows);
  if (const int64_t parcels = ceil_div(rows, batch_); parcels > 0 && parcels < threads_) {
    threads_per_run_ = std::min(threads_ / static_cast<int>(parcels), model_.threads());
  }
  for (const std::string& name : options.outputs) add_output(output_named(model_, name));
  if (options.outputs.empty()) {
    for (size_t index = 0; index < model_.outputs().size(); ++index) add_output(index);
  }
  if (options.top_k > 0) reduce_to_top_k(options);
  probed_.clear();
}

void Inference::fit_input() {
  if (model_.inputs().size() != 1) {
    fail<UnsupportedError>("predict needs a model with one input, the image, but this has {}: {}",
                           model_.inputs().size(), describe_all(model_.inputs()));
  }
  const ValueInfo& input = model_.inputs().front();
  const Shape sample = recipe_.shape();
  const std::vector<Dimension> axes =
      input.shape.value_or(std::vector<Dimension>(sample.size() + 1));
  if (axes.size() == sample.size() + 1) batch_axis_ = axes.front();
  const bool fits = input.dtype == recipe_.dtype() &&
                    std::equal(axes.begin() + (batch_axis_ ? 1 : 0), axes.end(), sample.begin(),
                               sample.end(), [](const Dimension& axis, int64_t size) {
                                 return axis.size.value_or(size) == size;
                               });
  require(fits, "the model's input \"{}\" is {}, but the recipe makes each image {}", input.name,
          describe(input), describe(recipe_.dtype(), sample));
}

void Inference::choose_batch(int64_t rows) {
  if (!batch_axis_) return;
  const std::vector<ValueInfo>& outputs = model_.outputs();
  if (batch_axis_->size) {
    batch_ = *batch_axis_->size;
    require(batch_ > 0, "the model's batch size is {}", batch_);
    checked_bytes(DType::kUint8, {batch_, sample_bytes_});
  } else if (sample_bytes_ <= kTinySampleBytes &&
             std::all_of(outputs.begin(), outputs.end(),
                         [&](const ValueInfo& output) { return follows(output, *batch_axis_); })) {
    batch_ = std::clamp<int64_t>(rows / (threads_ * kLeastParcelsPerThread), 1, kTinySampleBatch);
  }
}

void Inference::add_output(size_t index) {
  const ValueInfo& declared = model_.outputs()[index];
  Output output{index, false};
  if (batch_axis_ && follows(declared, *batch_axis_)) {
    output.has_batch_axis = true;
  } else if (batch_axis_) {
    const bool stated = declared.shape && !declared.shape->empty() && declared.shape->front().size;
    const Shape first = stated ? Shape{*declared.shape->front().size} : probe(index).shape();
    output.has_batch_axis = !first.empty() && first.front() == batch_;
  }
  if (batch_ > 1 && !output.has_batch_axis) {
    fail<UnsupportedError>(
        "the model takes {} images at once, but its output \"{}\" is {}, which has no row for each",
        batch_, declared.name, describe(declared));
  }

  RowValue value{declared.name, declared.dtype};
  if (declared.shape && !(declared.shape->empty() && output.has_batch_axis)) {
    value.shape.emplace();
    for (const Dimension& axis : std::span(*declared.shape).subspan(output.has_batch_axis)) {
      value.shape->push_back(axis.size.value_or(-1));
    }
  }
  outputs_.push_back(output);
  values_.push_back(std::move(value));
}

void Inference::reduce_to_top_k(const PredictOptions& options) {
  require(
      outputs_.size() == 1,
      "top_k needs one output, but the model has {}; choose with --outputs (outputs= in Python)",
      describe_all(model_.outputs()));
  const RowValue output = values_.front();
  Shape shape = output.shape.value_or(Shape{-1});
  if (std::count(shape.begin(), shape.end(), -1) > 0) {
    shape = part_of(probe(outputs_.front().index), outputs_.front(), 0).shape();
  }
  classes_ = element_count(shape);
  require(classes_ == 1 || (classes_ > 1 && std::count(shape.begin(), shape.end(), classes_) > 0),
          "top_k needs one score for each class, but output \"{}\" is {} for each image",
          output.name, describe(output.dtype, shape));
  require(options.labels.empty() || std::ssize(options.labels) == classes_,
          "output \"{}\" has {} classes, but there are {} labels", output.name, classes_,
          options.labels.size());
  top_k_ = std::min<int64_t>(options.top_k, classes_);
  values_ = {{"top_indices", DType::kInt64, Shape{top_k_}},
             {"top_scores", DType::kFloat32, Shape{top_k_}}};
}

const Tensor& Inference::probe(size_t output) {
  if (probed_.empty()) {
    Tensor blank = new_input();
    std::memset(blank.data(), 0, blank.size_bytes());
    probed_ = run(blank);
  }
  return probed_[output];
}

Tensor Inference::new_input() const {
  Shape shape = recipe_.shape();
  if (batch_axis_) shape.insert(shape.begin(), batch_);
  return {recipe_.dtype(), std::move(shape)};
}

std::vector<Tensor> Inference::run(const Tensor& input) const {
  return model_.run({&input, 1}, {.threads = threads_per_run_});
}

Tensor Inference::part_of(const Tensor& tensor, const Output& output, int64_t row) const {
  const ValueInfo& declared = model_.outputs()[output.index];
  const Shape& shape = tensor.shape();
  const bool has_rows = !shape.empty() && shape.front() == batch_;
  if (tensor.dtype() != declared.dtype || (batch_ > 1 && !has_rows)) {
    fail("output \"{}\" should be {} for {} images, but came as {}", declared.name,
         describe(declared), batch_, describe(tensor.dtype(), shape));
  }
  if (!output.has_batch_axis || !has_rows) return tensor;
  const size_t offset = tensor.size_bytes() / batch_ * row;
  return {tensor.dtype(), Shape(shape.begin() + 1, shape.end()),
          static_cast<const std::byte*>(tensor.data()) + offset, std::make_shared<Tensor>(tensor)};
}

int64_t Inference::working_bytes(std::span<const dataset::Cell> cells) const {
  size_t largest = 0;
  for (const dataset::Cell& cell : cells) {
    largest = std::max(largest, recipe_.working_bytes(cell.bytes));
  }
  return static_cast<int64_t>(largest) + batch_ * sample_bytes_;
}

std::vector<Row> Inference::process(std::span<const dataset::Cell> cells, Range /*positions*/,
                                    StageClock& clock) const {
  Tensor input = new_input();
  std::vector<Row> rows(cells.size());
  std::vector<Geometry> geometries(cells.size());
  bool any_good = false;
  for (size_t row = 0; row < static_cast<size_t>(batch_); ++row) {
    std::byte* sample = static_cast<std::byte*>(input.data()) + row * sample_bytes_;
    if (row < cells.size()) {
      rows[row].error = try_image(cells[row], clock, [&](PreprocessTimes& times) {
        geometries[row] = dataset::preprocess_cell(recipe_, cells[row], sample, &times);
      });
    }
    // A blank stands in for a failed or missing row, so that the model sees only one shape.
    const bool good = row < cells.size() && rows[row].error.empty();
    if (!good) std::memset(sample, 0, sample_bytes_);
    any_good |= good;
  }
  if (!any_good) return rows;

  const double start = now();
  const std::vector<Tensor> results = run(input);
  const double end = now();
  clock.record(Stage::kModel, start, end, threads_per_run_);

  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (!rows[row].error.empty()) continue;
    std::vector<Tensor>& values = rows[row].values;
    for (const Output& output : outputs_) {
      values.push_back(part_of(results[output.index], output, row));
    }
    if (top_k_ > 0) {
      require(values.front().size() == classes_, "top_k expected {} scores, but the model gave {}",
              classes_, values.front().size());
      TopK top = top_k(values.front(), top_k_, softmax_);
      values = {std::move(top.indices), std::move(top.scores)};
    }
    if (geometry_) values.push_back(tensor_of(geometries[row]));
  }
  clock.record(Stage::kWrite, end, now());
  return rows;
}

}  // namespace smalti::job
