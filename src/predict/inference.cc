#include "predict/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/os/memory.h"
#include "base/shape.h"

#include "predict/top_k.h"
#include "threads/pool.h"

namespace smalti::job {
namespace {

/// One image at a time stays in cache best. Only for samples as small as this does the cost of a
/// call to the model matter, and they go several at once.
constexpr int64_t kTinySampleBytes = 16 << 10;
constexpr int64_t kTinySampleBatch = 16;
constexpr int64_t kLargestTinyResults = 1 << 20;
constexpr int64_t kLeastTasksPerThread = 8;
/// cuBLAS's last bits depend on the batch, so it must not depend on the threads or the dataset.
constexpr int64_t kDeviceBatch = 16;

Model with_chosen_outputs(const Model& model, const std::vector<std::string>& names) {
  const bool same = std::ranges::equal(model.outputs(), names, {}, &ValueInfo::name);
  return names.empty() || same ? model : model.with_outputs(names);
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
  add_outputs();
  if (output_bytes_ > kLargestTinyResults && batch_ > 1 && !gpu_ && !feeds_.batch_axis()->size) {
    batch_ = 1;
    add_outputs();
  }
  recycles_ = output_bytes_ <= options.memory_budget / 4 / threads::pool_size();
  if (const int64_t tasks = ceil_div(rows, batch()); !gpu_ && tasks > 0 && tasks < threads_) {
    threads_per_run_ = std::min(threads_ / static_cast<int>(tasks), model_.threads());
  }
  if (options.top_k > 0) reduce_to_top_k(options);
}

void Inference::choose_batch(int64_t rows) {
  const std::optional<Dimension>& axis = feeds_.batch_axis();
  if (!axis) return;
  if (axis->size) {
    batch_ = *axis->size;
    require(batch_ > 0, "the model's batch size is {}", batch_);
    checked_bytes(DType::kUint8, {batch_, feeds_.fixed_bytes()});
  } else if (feeds_.is_images_alone() && gpu_) {
    batch_ = kDeviceBatch;
  } else if (feeds_.is_images_alone() && feeds_.fixed_bytes() <= kTinySampleBytes) {
    batch_ = std::clamp<int64_t>(rows / (threads_ * kLeastTasksPerThread), 1, kTinySampleBatch);
  }
  if (batch_ == 1 || model_.has_independent_rows(shapes_of(feeds_.new_inputs(batch_)))) return;
  repeats_rows_ = axis->size.has_value();
  if (!repeats_rows_) batch_ = 1;
}

void Inference::add_outputs() {
  for (const ValueInfo& output : model_.outputs()) {
    if (output.is_sequence)
      fail<UnsupportedError>("predict cannot store the sequence \"{}\"", output.name);
  }
  outputs_ = output_shapes(model_, feeds_, batch_);
  values_.clear();
  output_bytes_ = 0;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const ValueInfo& output = model_.outputs()[index];
    values_.push_back({output.name, output.dtype, outputs_[index].row});
    output_bytes_ +=
        batch_ * checked_bytes(output.dtype, outputs_[index].example.value_or(Shape()));
  }
}

void Inference::reduce_to_top_k(const PredictOptions& options) {
  require(outputs_.size() == 1,
          "top_k needs one output, but the model has {}; choose with the option outputs",
          describe_all(model_.outputs()));
  const RowValue output = values_.front();
  const Shape shape = outputs_.front().example.value_or(output.shape.value_or(Shape{-1}));
  require(std::ranges::count(shape, -1) == 0,
          "top_k needs the number of classes, which neither the model nor any good row gives");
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
  std::optional<Memory::Unrecycled> within_budget;
  if (!recycles_) within_budget.emplace();
  return model_.run(inputs, {.threads = threads_per_run_});
}

Tensor Inference::part_of(const Tensor& tensor, size_t output, int64_t row) const {
  const ValueInfo& declared = model_.outputs()[output];
  const OutputShape& form = outputs_[output];
  Shape expected = form.row.value_or(
      Shape(tensor.shape().size() - (form.has_batch_axis && !tensor.shape().empty()), -1));
  if (form.has_batch_axis) expected.insert(expected.begin(), batch_);
  const auto allows = [](int64_t wanted, int64_t size) { return wanted == -1 || wanted == size; };
  if (tensor.dtype() != declared.dtype || !std::ranges::equal(expected, tensor.shape(), allows)) {
    fail(
        "output \"{}\" is declared as {} and the first rows agreed, but now it is {}; export the "
        "model with the axes that vary declared free",
        declared.name, describe(declared), describe(tensor.dtype(), tensor.shape()));
  }
  if (!form.has_batch_axis) return tensor;
  const size_t bytes = tensor.size_bytes() / batch_;
  const auto* first = static_cast<const std::byte*>(tensor.data());
  if (repeats_rows_ && !gpu_ && bytes > 0 &&
      std::memcmp(first, first + bytes, tensor.size_bytes() - bytes) != 0) {
    fail<UnsupportedError>(
        "the model takes {} rows at once, and its output \"{}\" depends on a row's place among "
        "them; export it with a batch size of 1, or a free one",
        batch_, declared.name);
  }
  return {tensor.dtype(), Shape(tensor.shape().begin() + 1, tensor.shape().end()),
          first + bytes * row, std::make_shared<Tensor>(tensor)};
}

int64_t Inference::working_bytes(std::span<const dataset::Blob> blobs) const {
  return feeds_.working_bytes(blobs) + batch_ * feeds_.fixed_bytes() + output_bytes_;
}

std::vector<Row> Inference::process(std::span<const dataset::Blob> blobs, Range /*positions*/,
                                    StageClock& clock) const {
  const std::shared_ptr<image::DeviceBatch> images = borrow_device_batch();
  Feeds::Batch batch = {feeds_.new_inputs(batch_), images.get()};
  const size_t width = batch.inputs.size();
  std::vector<Row> rows(blobs.size() / width);
  std::vector<Geometry> geometries(rows.size());
  bool any_good = false;
  for (int64_t row = 0; row < batch_; ++row) {
    const int64_t from = repeats_rows_ ? 0 : row;
    if (from < std::ssize(rows) && rows[from].error.empty()) {
      rows[from].error =
          feeds_.fill(blobs.subspan(from * width, width), batch, row, geometries[from], clock);
    }
    // A blank stands in for a failed or missing row, so that the model sees only one shape.
    const bool good = from < std::ssize(rows) && rows[from].error.empty();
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
    if (feeds_.is_images_alone() || this->batch() > 1) throw;
    rows.front().error = error.what();
  }
  const double end = now();
  clock.record(Stage::kModel, start, end, threads_per_run_);

  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (!rows[row].error.empty()) continue;
    std::vector<Tensor>& values = rows[row].values;
    for (size_t output = 0; output < results.size(); ++output) {
      values.push_back(part_of(results[output], output, row));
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
