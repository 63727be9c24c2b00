#include "smalti/model.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>
#include <utility>

#include "base/clock.h"
#include "base/fail.h"
#include "engine/executor.h"
#include "engine/inner_values.h"
#include "engine/model_internals.h"
#include "engine/needed_inputs.h"
#include "engine/recorder.h"
#include "import/checkpoint/checkpoint.h"
#include "import/mxnet/mxnet.h"
#include "import/onnx/onnx.h"
#include "kernels/low_precision/tiles.h"
#include "passes/check.h"
#include "passes/equalize_channels.h"
#include "passes/independent_rows.h"
#include "passes/passes.h"
#include "threads/pool.h"

namespace smalti {
namespace {

void collect_names(const graph::Graph& graph, std::set<std::string>& names) {
  for (const graph::Node& node : graph.nodes) {
    names.insert({node.origins[0].op, node.origins[0].name});
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<graph::Subgraph>(&attribute))
        collect_names(*inner->graph, names);
    }
  }
}

void check_layers(const graph::Graph& graph, const Calibration& calibration) {
  std::set<std::string> names;
  collect_names(graph, names);
  // A Cast that Smalti adds is named after its value.
  for (const graph::Value& value : graph.values) names.insert(value.name);
  for (const auto* layers : {&calibration.float_layers, &calibration.bfloat16_layers}) {
    for (const std::string& name : *layers)
      require(names.contains(name), "the calibration names the layer \"{}\", which the model lacks",
              name);
  }
}

void check_overrides(const import::ImportedModel& model,
                     const std::map<std::string, int>& overrides) {
  if (overrides.empty()) return;
  std::set<std::string> names;
  collect_names(model.graph, names);
  for (const auto& [name, count] : overrides) {
    require(name == "*" || names.contains(name) || model.info.operators.contains(name),
            "op_threads names \"{}\", which is neither an operator nor a node of the model", name);
    require(count >= 0, "op_threads gives \"{}\" {} threads; it must be 0 (all) or more", name,
            count);
  }
}

bool fits(const Tensor& tensor, const ValueInfo& expected) {
  if (expected.is_sequence || tensor.items() != nullptr) {
    return expected.is_sequence && tensor.items() != nullptr && tensor.dtype() == expected.dtype;
  }
  const auto allows = [](const Dimension& axis, int64_t size) {
    return axis.size.value_or(size) == size;
  };
  return tensor.dtype() == expected.dtype &&
         (!expected.shape || std::equal(expected.shape->begin(), expected.shape->end(),
                                        tensor.shape().begin(), tensor.shape().end(), allows));
}

Shape fixed_shape(const ValueInfo& input) {
  Shape shape;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(1))) {
    require(axis.size.has_value(), "the input \"{}\" is {}, so its shape must be given", input.name,
            describe(input));
    shape.push_back(*axis.size);
  }
  return shape;
}

auto read_model(const std::shared_ptr<const MappedFile>& file,
                const std::optional<std::filesystem::path>& path, const LoadOptions& options) {
  const bool is_symbol = import::is_mxnet(file->bytes());
  require(is_symbol || options.weights.empty(),
          "weights are named, but this is not an MXNet symbol");
  return is_symbol ? import::read_mxnet(file, path, options.weights, options.outputs)
                   : import::read_onnx(file, path);
}

Model load_folder(const std::filesystem::path& folder, LoadOptions options) {
  try {
    require(options.weights.empty(), "weights are named, but this is not an MXNet symbol");
    import::ImportedModel model = import::read_checkpoint(folder);
    // A tower for text is there for those who ask for its outputs.
    if (options.outputs.empty() && model.info.card->reads_text) options.outputs = {"embedding"};
    return model_of(std::move(model), options);
  } catch (const Error&) {
    rethrow_at(folder.string());
  }
}

}  // namespace

std::string describe(const ValueInfo& value) {
  if (value.is_sequence) return fmt::format("sequence of {}", name_of(value.dtype));
  if (!value.shape) return fmt::format("{}[...]", name_of(value.dtype));
  std::string axes;
  for (const Dimension& axis : *value.shape) {
    if (!axes.empty()) axes += ',';
    axes += axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name;
  }
  return fmt::format("{}[{}]", name_of(value.dtype), axes);
}

struct Model::Impl {
  Impl(import::ImportedModel imported, LoadOptions given)
      : model(std::move(imported)),
        options(std::move(given)),
        threads(threads::resolve_threads(options.threads)) {
    if (const std::optional<Gpu> gpu = gpu_named(options.device)) {
      require(options.op_threads.empty(), "op_threads applies to the CPU, but the device is \"{}\"",
              options.device);
      if (options.precision == "int8" || options.precision == "bfloat16") {
        fail<UnsupportedError>("the device \"{}\" lacks the precision {}; it has float32",
                               options.device, options.precision);
      }
      device.reset(SMALTI_CUDA_FUNCTION(smalti_cuda_new_device)(*gpu));
    }
    choose_precision();
    // An MXNet symbol is read only as far as the outputs that are asked for.
    if (calibration && (options.outputs.empty() || model.info.card))
      check_layers(model.graph, *calibration);
    if (!options.outputs.empty()) {
      engine::choose_outputs(model, std::exchange(options.outputs, {}));
      passes::remove_dead_nodes(model.graph);
    }
    if (model.info.card) engine::drop_unused_inputs(model);
    passes::check(model.graph, model.lacks);
    check_overrides(model, options.op_threads);
    start();
    for (const auto& file : model.files) file->check_unchanged();
  }

  Impl(const Impl& whole, import::ImportedModel changed, std::optional<Calibration> given)
      : model(std::move(changed)),
        options(whole.options),
        threads(whole.threads),
        device(whole.device),
        hash(whole.hash) {
    if (given) calibrate(*std::move(given));
    start();
  }

  void choose_precision() {
    std::string& name = options.precision;
    require(name.empty() || name == "float32" || name == "bfloat16" || name == "int8",
            "the precision must be float32, bfloat16 or int8, but is \"{}\"", name);
    require(name != "float32" || options.calibration.empty(),
            "the option calibration is for int8 and bfloat16, but the precision is float32");
    if (name == "bfloat16" && kernels::fastest_tile(kernels::WeightKind::kBfloat16) == nullptr)
      fail<UnsupportedError>(
          "the precision bfloat16 needs a processor with AMX or AVX512-BF16, which this one lacks; "
          "try int8");
    if (name.empty()) name = "float32";
    if (!options.calibration.empty()) calibrate(Calibration::parse(options.calibration));
  }

  void calibrate(Calibration given) {
    require(given.model == fmt::format("{:016x}", fingerprint()),
            "the calibration is of another model");
    require(!device, "a calibration is for the CPU, but the device is \"{}\"", options.device);
    require(
        given.suits_this_processor(),
        "the calibration was checked with the instructions \"{}\", but this processor has \"{}\", "
        "which round other layers; calibrate again here",
        given.instructions, Calibration::instructions_here());
    require(options.precision != "bfloat16" || given.precision != "int8",
            "the calibration is for int8, but the precision is bfloat16");
    options.precision = given.precision;
    calibration = std::move(given);
  }

  uint64_t fingerprint() const {
    constexpr size_t kPiece = size_t{4} << 20;  // so that the whole file is never in memory
    uint64_t sum = *hash;
    if (sum != 0) return sum;
    for (const auto& file : model.files) {
      for (size_t at = 0; at < file->bytes().size(); at += kPiece) {
        const std::string_view piece = file->bytes().substr(at, kPiece);
        sum = sum * 0x9E3779B97F4A7C15 + std::hash<std::string_view>()(piece);
        file->release(piece);
      }
      file->check_unchanged();
    }
    return *hash = sum;
  }

  /// So that what a device lacks is told at load. Each plan checks again, with its real shapes.
  std::vector<Shape> likely_shapes() const {
    constexpr int64_t kLikelySize = 64;
    std::vector<Shape> shapes;
    for (const ValueInfo& input : model.inputs) {
      Shape& shape = shapes.emplace_back();
      for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>()))
        shape.push_back(axis.size.value_or(shape.empty() ? 1 : kLikelySize));
    }
    return shapes;
  }

  void start() {
    graph::Graph graph = model.graph;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      model.outputs[i].dtype = graph.values[graph.outputs[i]].dtype;
      model.outputs[i].is_sequence = graph.values[graph.outputs[i]].is_sequence;
    }
    passes::widen_halves(graph);
    engine::PlanPolicy policy = {threads, options.op_threads, device};
    if (options.precision == "int8") policy.precision.least = passes::Precision::kInt8;
    if (options.precision == "bfloat16") policy.precision.least = passes::Precision::kBfloat16;
    if (calibration) {
      for (const std::string& name : calibration->bfloat16_layers)
        policy.precision.layers[name] = passes::Precision::kBfloat16;
      for (const std::string& name : calibration->float_layers)
        policy.precision.layers[name] = passes::Precision::kFloat32;
    }
    passes::simplify(graph, policy.backend());
    if (calibration) passes::equalize_channels(graph, calibration->input_magnitudes);
    executor = std::make_unique<engine::Executor>(std::move(graph), policy);
    if (device) engine::check_for_device(executor->graph(), likely_shapes(), policy);
    for (graph::Value& value : model.graph.values) {
      // Weights that were folded away go back to the file.
      if (value.constant.use_count() != 1) continue;
      if (graph::ConstantPtr twin = value.constant->unloaded()) value.constant = std::move(twin);
    }
  }

  void check_names(const std::map<std::string, Shape>& shapes) const {
    for (const auto& entry : shapes) {
      const auto has_name = [&](const ValueInfo& input) { return input.name == entry.first; };
      require(std::any_of(model.inputs.begin(), model.inputs.end(), has_name),
              "the model has no input \"{}\"", entry.first);
    }
  }

  void check_count(size_t inputs) const {
    require(inputs == model.inputs.size(), "the model takes {} inputs, but got {}",
            model.inputs.size(), inputs);
  }

  void check_inputs(std::span<const Tensor> inputs) const {
    check_count(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (fits(inputs[i], model.inputs[i])) continue;
      fail("the input \"{}\" must be {}, but is {}", model.inputs[i].name,
           describe(model.inputs[i]), describe(inputs[i].dtype(), inputs[i].shape()));
    }
  }

  /// Its graph is checked but not rewritten, so it has all of its values.
  import::ImportedModel model;
  LoadOptions options;
  int threads;
  /// Null for the CPU.
  std::shared_ptr<engine::Device> device;
  std::unique_ptr<engine::Executor> executor;
  std::optional<Calibration> calibration;
  /// 0 until it is first asked for.
  std::shared_ptr<std::atomic<uint64_t>> hash = std::make_shared<std::atomic<uint64_t>>();
};

struct ModelInternals {
  static Model make(import::ImportedModel imported, const LoadOptions& options) {
    return Model(std::make_shared<Model::Impl>(std::move(imported), options));
  }
  static const import::ImportedModel& source_of(const Model& model) { return model.impl_->model; }
  static engine::Executor& executor_of(const Model& model) { return *model.impl_->executor; }
  /// It shares the weights and the options of `whole`.
  static Model variant(const Model& whole, import::ImportedModel changed) {
    return Model(
        std::make_shared<Model::Impl>(*whole.impl_, std::move(changed), whole.calibration()));
  }
};

Model with_fewer_inputs(const Model& model, const std::set<std::string>& kept, bool fills_mask) {
  if (model.inputs().size() < 2) return model;
  import::ImportedModel changed = ModelInternals::source_of(model);
  if (fills_mask && !kept.contains("pixel_mask")) engine::fill_pixel_mask(changed);
  engine::drop_unused_inputs(changed, kept);
  if (changed.inputs.size() == model.inputs().size()) return model;
  return ModelInternals::variant(model, std::move(changed));
}

std::filesystem::path path_of(const Model& model) {
  if (const std::optional<Card>& card = model.info().card) return card->folder;
  const auto& files = ModelInternals::source_of(model).files;
  return files.empty() ? "" : files.front()->path();
}

void plan_for(const Model& model, std::span<const Tensor> inputs) {
  ModelInternals::executor_of(model).plan(inputs);
}

Model with_own_weights(const Model& model) {
  import::ImportedModel changed = ModelInternals::source_of(model);
  for (graph::Value& value : changed.graph.values) {
    if (auto twin = value.constant ? value.constant->unloaded() : nullptr)
      value.constant = std::move(twin);
  }
  return ModelInternals::variant(model, std::move(changed));
}

Model with_channel_probes(const Model& model) {
  import::ImportedModel changed = ModelInternals::source_of(model);
  changed.graph = *ModelInternals::executor_of(model).graph();
  changed.outputs.clear();
  for (const std::string& name : passes::probe_channels(changed.graph))
    changed.outputs.push_back({.name = name});
  return ModelInternals::variant(model, std::move(changed));
}

std::string last_operator(const Model& model, size_t output) {
  static const std::set<std::string_view> kKeepValues = {
      "Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  const graph::Graph& graph = ModelInternals::source_of(model).graph;
  graph::ValueId value = graph.outputs[output];
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, value) == 0) continue;
    if (!kKeepValues.contains(node->op)) return node->op;
    value = node->inputs[0];
  }
  return "";
}

Model model_of(import::ImportedModel imported, const LoadOptions& options) {
  return ModelInternals::make(std::move(imported), options);
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  if (std::error_code ignored; is_directory(path, ignored)) return load_folder(path, options);
  const auto file = std::make_shared<const MappedFile>(path);
  try {
    return model_of(read_model(file, path, options), options);
  } catch (const Error&) {
    file->check_unchanged();  // which may be why it seemed damaged
    rethrow_at(path.string());
  }
}

Model Model::from_bytes(std::span<const std::byte> bytes, const LoadOptions& options) {
  const auto file = std::make_shared<const MappedFile>(bytes);
  return model_of(read_model(file, std::nullopt, options), options);
}

const std::vector<ValueInfo>& Model::inputs() const { return impl_->model.inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return impl_->model.outputs; }
const ModelInfo& Model::info() const { return impl_->model.info; }
const std::string& Model::device() const { return impl_->options.device; }
int Model::threads() const { return impl_->threads; }

std::vector<ValueInfo> Model::values(const std::map<std::string, Shape>& shapes) const {
  impl_->check_names(shapes);
  return engine::inner_values(impl_->model, shapes);
}

std::vector<std::optional<Shape>> Model::output_shapes(std::span<const Shape> input_shapes) const {
  impl_->check_count(input_shapes.size());
  const graph::Graph& graph = *impl_->executor->graph();
  const std::vector<std::optional<Shape>> all = passes::infer_shapes(graph, input_shapes);
  std::vector<std::optional<Shape>> shapes;
  shapes.reserve(graph.outputs.size());
  for (const graph::ValueId id : graph.outputs) shapes.push_back(all[id]);
  return shapes;
}

bool Model::has_independent_rows(std::span<const Shape> input_shapes) const {
  impl_->check_count(input_shapes.size());
  const auto has_rows = [&](const Shape& shape) {
    return !shape.empty() && shape[0] > 0 && shape[0] == input_shapes[0][0];
  };
  const auto is_fixed = [](const ValueInfo& input) {
    return input.shape && !input.shape->empty() && input.shape->front().size;
  };
  return !input_shapes.empty() && std::ranges::all_of(input_shapes, has_rows) &&
         passes::has_independent_rows(impl_->executor->graph(), input_shapes,
                                      std::ranges::none_of(inputs(), is_fixed));
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  import::ImportedModel changed = impl_->model;
  engine::choose_outputs(changed, names);
  return ModelInternals::variant(*this, std::move(changed));
}

Model Model::with_calibration(Calibration calibration) const {
  return Model(std::make_shared<Impl>(*impl_, impl_->model, std::move(calibration)));
}

const std::string& Model::precision() const { return impl_->options.precision; }
const std::optional<Calibration>& Model::calibration() const { return impl_->calibration; }
uint64_t Model::fingerprint() const { return impl_->fingerprint(); }

void Model::prepare(const std::map<std::string, Shape>& shapes) const {
  impl_->check_names(shapes);
  std::vector<Tensor> zeros;
  for (const ValueInfo& input : inputs()) {
    if (input.is_sequence) {
      zeros.push_back(Tensor::sequence(input.dtype, {}));
      continue;
    }
    const auto given = shapes.find(input.name);
    Tensor& tensor =
        zeros.emplace_back(input.dtype, given != shapes.end() ? given->second : fixed_shape(input));
    std::memset(tensor.data(), 0, tensor.size_bytes());
  }
  impl_->check_inputs(zeros);
  impl_->executor->prepare(zeros, impl_->threads);
}

std::vector<Tensor> Model::run(std::span<const Tensor> inputs, const RunOptions& options) const {
  impl_->check_inputs(inputs);
  const int count = std::min(impl_->threads, threads::resolve_threads(options.threads));
  if (options.profile == nullptr) return impl_->executor->run(inputs, count);
  engine::Recorder recorder;
  const double start = now();
  std::vector<Tensor> outputs = impl_->executor->run(inputs, count, &recorder);
  *options.profile = recorder.finish(1, now() - start);
  return outputs;
}

std::vector<Tensor> Model::timed_run(std::span<const Tensor> inputs, Timing& timing) const {
  impl_->check_inputs(inputs);
  return impl_->executor->run(inputs, impl_->threads, nullptr, &timing);
}

Profile Model::profile(std::span<const Tensor> inputs, int runs) const {
  require(runs >= 1, "runs must be 1 or more, but is {}", runs);
  impl_->check_inputs(inputs);
  impl_->executor->settle(inputs, impl_->threads);
  engine::Recorder recorder;
  impl_->executor->run(inputs, impl_->threads, &recorder);
  recorder.restart(runs);
  const double start = now();
  for (int run = 0; run < runs; ++run) impl_->executor->run(inputs, impl_->threads, &recorder);
  return recorder.finish(runs, now() - start);
}

}  // namespace smalti
