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
#include "engine/model_internals.h"
#include "predict/calibrate.h"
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

/// With the chosen outputs, and only the inputs that they need or that the user names.
Model model_for_job(const Model& model, const PredictOptions& options) {
  const std::vector<std::string>& names = options.outputs;
  const bool same =
      names.empty() || std::ranges::equal(model.outputs(), names, {}, &ValueInfo::name);
  if (same && options.task.empty()) return model;
  std::set<std::string> named;
  for (const auto& [input, column] : options.inputs) named.insert(input);
  return with_fewer_inputs(same ? model : model.with_outputs(names), named,
                           /*fills_mask=*/options.task == "detect");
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
                     const std::optional<Preprocess>& recipe, const PredictOptions& options)
    : model_(model_for_job(model, options)),
      gpu_(gpu_named(model_.device())),
      feeds_(model_, source, recipe, options),
      threads_(options.threads == 0 ? model_.threads() : threads::resolve_threads(options.threads)),
      memory_budget_(dataset::memory_budget_for(options.memory_budget, threads_)),
      geometry_(options.geometry) {
  const int64_t rows = source.rows();
  choose_batch(rows);
  add_outputs();
  if (output_bytes_ > kLargestTinyResults && batch_ > 1 && !gpu_ && !feeds_.batch_axis()->size) {
    batch_ = 1;
    add_outputs();
  }
  recycles_ = output_bytes_ <= memory_budget_ / 4 / threads::pool_size();
  add_task(recipe, options);
  share_threads(rows);
}

void Inference::share_threads(int64_t rows) {
  const int64_t tasks = ceil_div(rows, batch());
  const bool are_few = !gpu_ && tasks > 0 && tasks < threads_;
  threads_per_run_ = are_few ? std::min(threads_ / static_cast<int>(tasks), model_.threads()) : 1;
}

void Inference::plan(StageClock& clock) const {
  if (!feeds_.has_fixed_shapes()) return;
  const double start = now();
  plan_for(model_, feeds_.new_inputs(batch_));
  clock.record(Stage::kModel, start, now(), threads_);
}

void Inference::calibrate(const std::function<void()>& poll) {
  const int64_t batch = feeds_.batch_axis() ? feeds_.batch_axis()->size.value_or(1) : 1;
  use(job::calibrate(model_, feeds_, batch, threads_, task_.reading, poll));
}

void Inference::choose_batch(int64_t rows) {
  const std::optional<Dimension>& axis = feeds_.batch_axis();
  if (!axis) return;
  if (axis->size) {
    batch_ = *axis->size;
    require(batch_ > 0, "the model's batch size is {}", batch_);
    checked_bytes(DType::kUint8, {batch_, feeds_.fixed_bytes()});
  } else if (!feeds_.has_fixed_shapes()) {
    return;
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

void Inference::add_task(const std::optional<Preprocess>& recipe, const PredictOptions& options) {
  TaskInputs inputs = {model_, options,
                       recipe ? &image::PreprocessInternals::options_of(*recipe) : nullptr,
                       values_};
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (outputs_[index].example) inputs.outputs[index].shape = outputs_[index].example;
  }
  task_ = make_task(inputs);
  if (task_.finish) values_ = task_.columns;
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
    rows[row].key = dataset::RowKey::of(blobs.subspan(row * width, width));
    std::vector<Tensor>& values = rows[row].values;
    for (size_t output = 0; output < results.size(); ++output) {
      values.push_back(part_of(results[output], output, row));
    }
    if (task_.finish) {
      rows[row].error = fault_in_data([&] { values = task_.finish(values, geometries[row]); });
      values.resize(values_.size());
    }
    if (geometry_) values.push_back(tensor_of(geometries[row]));
  }
  clock.record(Stage::kWrite, end, now());
  return rows;
}

}  // namespace smalti::job
