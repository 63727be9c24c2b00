#include "predict/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/shape.h"

#include "predict/top_k.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// One image at a time stays in cache best. Only for samples as small as this does the cost of a
/// call to the model matter, and they go several at once.
constexpr int64_t kTinySampleBytes = 16 << 10;
constexpr int64_t kTinySampleBatch = 16;
constexpr int64_t kLeastParcelsPerThread = 8;
/// cuBLAS's last bits depend on the batch, so it must not depend on the threads or the dataset.
constexpr int64_t kDeviceBatch = 16;

Model with_chosen_outputs(const Model& model, const std::vector<std::string>& names) {
  const bool same = std::ranges::equal(model.outputs(), names, {}, &ValueInfo::name);
  return names.empty() || same ? model : model.with_outputs(names);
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

Inference::Inference(const Model& model, const dataset::Source& source,
                     std::optional<Preprocess> recipe, const PredictOptions& options)
    : model_(with_chosen_outputs(model, options.outputs)),
      gpu_(gpu_named(model_.device())),
      feeds_(model_, source, std::move(recipe), options),
      threads_(options.threads == 0 ? model_.threads() : threads::resolve_threads(options.threads)),
      softmax_(options.softmax),
      geometry_(options.geometry) {
  require(options.top_k >= 0, "top_k must be 1 or more, but is {}", options.top_k);
  require(options.top_k > 0 || (!options.softmax && options.labels.empty()),
          "softmax and labels apply to the top scores, so they need top_k");
  const int64_t rows = source.rows();
  choose_batch(rows);
  if (const int64_t parcels = ceil_div(rows, batch_); !gpu_ && parcels > 0 && parcels < threads_) {
    threads_per_run_ = std::min(threads_ / static_cast<int>(parcels), model_.threads());
  }
  add_outputs();
  if (options.top_k > 0) reduce_to_top_k(options);
  probed_.clear();
}

void Inference::choose_batch(int64_t rows) {
  const std::optional<Dimension>& axis = feeds_.batch_axis();
  if (!axis) return;
  const auto has_rows = [&](const ValueInfo& output) { return follows(output, *axis); };
  if (axis->size) {
    batch_ = *axis->size;
    require(batch_ > 0, "the model's batch size is {}", batch_);
    checked_bytes(DType::kUint8, {batch_, feeds_.fixed_bytes()});
    return;
  }
  if (!feeds_.is_images_alone() || !std::ranges::all_of(model_.outputs(), has_rows)) return;
  if (gpu_) {
    batch_ = kDeviceBatch;
  } else if (feeds_.fixed_bytes() <= kTinySampleBytes) {
    batch_ = std::clamp<int64_t>(rows / (threads_ * kLeastParcelsPerThread), 1, kTinySampleBatch);
  }
}

void Inference::add_outputs() {
  // An inner value declares no shape, so that is worked out.
  std::vector<ValueInfo> inferred;
  if (std::ranges::any_of(model_.outputs(),
                          [](const ValueInfo& output) { return !output.shape; })) {
    std::map<std::string, Shape> shapes;
    if (feeds_.is_images_alone())
      shapes[model_.inputs()[0].name] = feeds_.new_inputs(batch_)[0].shape();
    inferred = model_.values(shapes);
  }
  for (size_t index = 0; index < model_.outputs().size(); ++index) {
    const ValueInfo& output = model_.outputs()[index];
    if (output.is_sequence)
      fail<UnsupportedError>("predict cannot store the sequence \"{}\"", output.name);
    const auto found = std::ranges::find(inferred, output.name, &ValueInfo::name);
    add_output(index, output.shape || found == inferred.end() ? output : *found);
  }
}

void Inference::add_output(size_t index, const ValueInfo& declared) {
  const std::optional<Dimension>& batch_axis = feeds_.batch_axis();
  Output output{index, false};
  if (batch_axis && follows(declared, *batch_axis)) {
    output.has_batch_axis = true;
  } else if (batch_axis) {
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
  if (probed_.empty()) probed_ = run(feeds_.examples(batch_));
  return probed_[output];
}

std::shared_ptr<image::DeviceBatch> Inference::borrow_device_batch() const {
  if (!gpu_) return nullptr;
  std::unique_ptr<image::DeviceBatch> batch;
  if (const std::lock_guard lock(mutex_); !idle_batches_.empty()) {
    batch = std::move(idle_batches_.back());
    idle_batches_.pop_back();
  }
  if (!batch) batch = feeds_.new_device_batch(*gpu_, batch_);
  return {batch.release(), [this](image::DeviceBatch* used) {
            const std::lock_guard lock(mutex_);
            idle_batches_.emplace_back(used);
          }};
}

std::vector<Tensor> Inference::run(std::span<const Tensor> inputs) const {
  return model_.run(inputs, {.threads = threads_per_run_});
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
  return feeds_.working_bytes(cells) + batch_ * feeds_.fixed_bytes();
}

std::vector<Row> Inference::process(std::span<const dataset::Cell> cells, Range /*positions*/,
                                    StageClock& clock) const {
  const std::shared_ptr<image::DeviceBatch> images = borrow_device_batch();
  Feeds::Batch batch = {feeds_.new_inputs(batch_), images.get()};
  const size_t width = batch.inputs.size();
  std::vector<Row> rows(cells.size() / width);
  std::vector<Geometry> geometries(rows.size());
  bool any_good = false;
  for (int64_t row = 0; row < batch_; ++row) {
    if (row < std::ssize(rows)) {
      rows[row].error =
          feeds_.fill(cells.subspan(row * width, width), batch, row, geometries[row], clock);
    }
    // A blank stands in for a failed or missing row, so that the model sees only one shape.
    const bool good = row < std::ssize(rows) && rows[row].error.empty();
    if (!good) feeds_.fill_with_zeros(batch, row);
    any_good |= good;
  }
  if (!any_good) return rows;

  const double start = now();
  std::vector<Tensor> results;
  try {
    feeds_.finish(batch);
    results = run(batch.inputs);
  } catch (const InvalidInputError& error) {
    // Numbers, unlike pixels, can be wrong for a model: too few, or an index out of range.
    if (feeds_.is_images_alone() || batch_ > 1) throw;
    rows.front().error = error.what();
  }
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
