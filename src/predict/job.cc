#include "predict/job.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include <set>

#include "base/clock.h"
#include "base/fail.h"
#include "dataset/exchange.h"
#include "dataset/identity.h"
#include "dataset/json.h"
#include "dataset/opening/survey.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "dataset/selection.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"
#include "image/recipe/recipe_source.h"

namespace smalti {
namespace job {
namespace {

/// Of the columns and their meaning, as docs/predict.md gives them.
constexpr const char* kFormatVersion = "1";

std::vector<dataset::ColumnPath> kept_columns(const arrow::Schema& schema,
                                              const dataset::ColumnPath& image,
                                              const PredictOptions& options) {
  if (!options.keep) return dataset::scalar_columns(schema, image);
  std::vector<dataset::ColumnPath> columns;
  for (const std::string& name : *options.keep) {
    columns.push_back(dataset::find_column(schema, name));
  }
  return columns;
}

Dataset first_rows(const Dataset& dataset, std::optional<int64_t> limit) {
  if (!limit) return dataset;
  require(*limit > 0, "the limit must be 1 row or more, but is {}", *limit);
  return dataset_of(dataset::slice_rows(shared_source_of(dataset), {0, *limit}));
}

std::string as_text(const dataset::Json& json) {
  return json.dump(-1, ' ', false, dataset::Json::error_handler_t::replace);
}

std::shared_ptr<arrow::KeyValueMetadata> metadata_of(const Job& job, const Model& model) {
  auto pairs = arrow::key_value_metadata(
      {dataset::kPredictionsKey, "smalti.version", "smalti.preprocess"},
      {kFormatVersion, SMALTI_VERSION, job.recipe() ? job.recipe()->to_json() : "null"});
  if (const std::optional<Card>& card = model.info().card) {
    pairs->Append("smalti.model", dataset::to_utf8(card->source));
    pairs->Append("smalti.revision", card->revision);
  }
  if (const dataset::Source& source = source_of(job.dataset()); !source.contents().origin.empty()) {
    dataset::Json origin = dataset::parse_json(source.contents().origin);
    const std::vector<Range> rows = source.selected();
    origin["image"] = dataset::to_utf8(dataset::dotted(job.feeds().main_column()));
    origin["first_row"] = rows.size() == 1 ? dataset::Json(rows[0].begin) : dataset::Json();
    pairs->Append(kDatasetKey, origin.dump());
  }
  const PredictOptions& options = job.options();
  if (!options.outputs.empty()) pairs->Append(kOutputsKey, as_text(options.outputs));
  if (!options.task.empty()) pairs->Append("smalti.task", options.task);
  if (!options.task.empty() || !options.labels.empty())
    pairs->Append("smalti.labels", as_text(options.labels));
  return pairs;
}

}  // namespace

void Job::add_metadata(const std::string& key, const std::string& value) {
  schema_ =
      schema_->WithMetadata(schema_->metadata()->Merge(*arrow::key_value_metadata({key}, {value})));
}

Job::Job(const Model& model, const Dataset& dataset, const std::optional<Preprocess>& recipe,
         PredictOptions options, threads::Trace* trace)
    : start_(now()),
      options_(with_defaults(model, std::move(options))),
      recipe_(recipe || !model.info().card ? recipe : recipe_for(model)),
      dataset_(first_rows(dataset, options_.limit)),
      inference_(model, source_of(dataset_), recipe_, options_),
      results_(inference_.values(), options_),
      clock_(trace),
      progress_{.total = dataset_.size()} {
  require(options_.max_failed >= 0 && options_.max_failed <= 1,
          "max_failed must be a share from 0 to 1, but is {}", options_.max_failed);
  const dataset::Source& source = source_of(dataset_);
  std::vector<dataset::ColumnPath> kept =
      kept_columns(source.schema(), feeds().main_column(), options_);
  arrow::FieldVector fields;
  dataset::Json classes;
  fields.reserve(kept.size());
  for (const dataset::ColumnPath& path : kept) {
    fields.push_back(dataset::unique_field_at(source.schema(), path)->RemoveMetadata());
    if (!arrow::is_integer(fields.back()->type()->id())) continue;
    if (const dataset::Field field = dataset::field_of(source, path); !field.classes.empty())
      classes[field.name] = field.classes;
  }
  fields.insert(fields.end(), result_schema()->fields().begin(), result_schema()->fields().end());
  std::set<std::string_view> names;
  for (const auto& field : fields) {
    require(names.insert(field->name()).second,
            "the results would have two columns named \"{}\"; choose others with "
            "the option keep or the option outputs",
            field->name());
  }
  schema_ = arrow::schema(std::move(fields), metadata_of(*this, model));
  if (!classes.is_null()) add_metadata(kClassesKey, as_text(classes));
  kept_ = source.read_columns(std::move(kept));
}

void Job::calibrate(const std::string& earlier) {
  const auto is_unchecked = [&] {
    return inference_.model().precision() != "float32" && !calibration();
  };
  if (is_unchecked() && earlier.starts_with('{')) {
    Calibration found = Calibration::parse(earlier);
    const bool is_allowed = found.precision != "int8" || inference_.model().precision() == "int8";
    if (is_allowed && found.suits_this_processor() &&
        found.model == fmt::format("{:016x}", inference_.model().fingerprint()))
      inference_.use(std::move(found));
  }
  if (is_unchecked() && progress_.total > 0) {
    const double start = now();
    inference_.calibrate([this] { report_progress(); });
    calibration_seconds_ = now() - start;
    clock_.record(Stage::kModel, start, now(), inference_.threads());
  }
  if (calibration()) add_metadata("smalti.calibration", calibration()->to_json());
  add_metadata("smalti.precision", inference_.model().precision());
}

void Job::report_progress() const {
  if (options_.on_progress) options_.on_progress(progress_);
}

void Job::accept(std::shared_ptr<arrow::RecordBatch> results) {
  const auto& errors = static_cast<const arrow::StringArray&>(*results->columns().back());
  for (int64_t row = 0; row < errors.length(); ++row) {
    if (errors.IsNull(row) || progress_.failed++ > 0) continue;
    const std::string column =
        feeds().is_images_alone()
            ? fmt::format("column \"{}\": ", dataset::dotted(feeds().main_column()))
            : "";
    first_error_ = fmt::format("{}, {}{}", source_of(dataset_).place_of(progress_.rows + row),
                               column, errors.GetView(row));
  }
  if (progress_.failed > 0 && options_.on_error == OnError::kFail) throw RowError(first_error_);
  progress_.rows += results->num_rows();
  unjoined_ = std::move(results);
}

bool Job::has_mended_row(const arrow::RecordBatch& results) const {
  require(results.num_rows() <= progress_.total - progress_.rows,
          "the stopped job has more rows than the dataset's {}", progress_.total);
  const auto& errors = static_cast<const arrow::StringArray&>(*results.columns().back());
  std::vector<std::unique_ptr<dataset::BlobCursor>> cursors;
  for (int64_t row = 0; row < errors.length(); ++row) {
    if (errors.IsNull(row) || errors.GetView(row).find(dataset::kNoSuchFile) == std::string::npos)
      continue;
    bool is_there = true;
    for (size_t index = 0; const dataset::ColumnPath& column : feeds().columns()) {
      if (index == cursors.size())
        cursors.push_back(source_of(dataset_).read_blobs(column, arrow::system_memory_pool()));
      is_there &=
          !cursors[index++]->at(progress_.rows + row).error.starts_with(dataset::kNoSuchFile);
    }
    if (is_there) return true;
  }
  return false;
}

void Job::restore(std::shared_ptr<arrow::RecordBatch> results) {
  progress_.resumed += results->num_rows();
  accept(std::move(results));
  report_progress();
}

void Job::compute_only(std::vector<int64_t> rows) {
  inference_.share_threads(std::ssize(rows));
  wanted_.emplace(std::move(rows), /*window=*/1);
}

dataset::PipelineOptions Job::pipeline_options() const {
  return {.blobs = feeds().columns(),
          .order = wanted_.value_or(dataset::Order(progress_.total)),
          .first_position = wanted_ ? 0 : progress_.rows,
          .workers = inference_.workers(),
          .memory_budget = inference_.memory_budget(),
          .gather_seconds = gather_seconds_};
}

std::shared_ptr<arrow::RecordBatch> Job::compute(int64_t max_rows) {
  // Progress comes first, so that when it stops the job the rows before have been saved.
  for (report_progress(); progress_.rows < progress_.total; report_progress()) {
    if (!pipeline_) {
      inference_.plan(clock_);
      pipeline_.emplace(source_of(dataset_), inference_, clock_, pipeline_options());
    }
    const std::vector<Row> rows = pipeline_->take(max_rows);
    if (rows.empty()) continue;
    std::vector<RowKey> keys;
    keys.reserve(rows.size());
    for (const Row& row : rows) keys.push_back(row.error.empty() ? row.key : RowKey{});
    arrow::ArrayVector columns = results_.build(rows);
    columns.insert(columns.begin(), column_of(keys));
    accept(arrow::RecordBatch::Make(keyed_schema_, std::ssize(rows), std::move(columns)));
    return unjoined_;
  }
  pipeline_.reset();
  dataset::check_unchanged(source_of(dataset_));
  return nullptr;
}

std::shared_ptr<arrow::RecordBatch> Job::joined(int64_t max_rows) {
  if (!unjoined_ || unjoined_->num_rows() == 0) return nullptr;
  auto [rows, arrays] = kept_->next(std::min(max_rows, unjoined_->num_rows()));
  for (int index = 1; index < unjoined_->num_columns(); ++index)
    arrays.push_back(unjoined_->column(index)->Slice(0, rows));
  unjoined_ = unjoined_->Slice(rows);
  return arrow::RecordBatch::Make(schema_, rows, std::move(arrays));
}

std::shared_ptr<arrow::RecordBatch> Job::answer(std::span<const std::byte> encoded) const {
  const dataset::Blob blob = {encoded};
  StageClock clock;
  const std::vector<Row> rows = inference_.process({&blob, 1}, {0, 1}, clock);
  if (!rows[0].error.empty() && options_.on_error == OnError::kFail) throw RowError(rows[0].error);
  return arrow::RecordBatch::Make(result_schema(), 1, results_.build(rows));
}

PredictSummary Job::summary() const {
  const double seconds = now() - start_;
  return {.rows = progress_.rows,
          .failed = progress_.failed,
          .resumed = progress_.resumed,
          .first_error = first_error_,
          .threads = inference_.threads(),
          .seconds = seconds,
          .stages = times_of(clock_, seconds * inference_.threads()),
          .calibration = calibration(),
          .calibration_seconds = calibration_seconds_,
          .held_back = clock_.held_back()};
}

}  // namespace job

std::string_view PredictSummary::bottleneck() const {
  if (5 * held_back > seconds * threads) return "memory budget";
  const auto shorter = [&](const job::StageField& a, const job::StageField& b) {
    return stages.*a.seconds < stages.*b.seconds;
  };
  return std::max_element(job::kStages.begin(), job::kStages.end() - 1, shorter)->name;
}

Preprocess recipe_for(const Model& model, std::string_view recipe) {
  const std::optional<Card>& card = model.info().card;
  require(card || !recipe.empty(), "the model has no card, and so no recipe of its own");
  if (!card || (!recipe.empty() && !image::is_list_of_options(recipe)))
    return Preprocess::parse(recipe);
  return Preprocess::parse(card->folder.native(), recipe.empty() ? "{}" : recipe);
}

Calibration calibrate(const Model& model, const Dataset& dataset,
                      const std::optional<Preprocess>& recipe, const PredictOptions& options) {
  require(model.precision() != "float32" && !model.calibration(),
          "expected a model with the precision int8 or bfloat16, and no calibration yet");
  require(dataset.size() > 0, "the dataset has no rows to calibrate on");
  job::Job job(model, dataset, recipe, options);
  job.calibrate();
  return job.calibration().value();
}

Predictor::Predictor(const Model& model, const std::optional<Preprocess>& recipe,
                     const PredictOptions& options) {
  // One row, so that the job gives all of its threads to each image.
  const auto contents = std::make_shared<dataset::Contents>();
  contents->schema = arrow::schema({arrow::field("image", arrow::binary())});
  const auto blank = dataset::value_of(arrow::MakeArrayOfNull(arrow::binary(), 1));
  const auto source =
      dataset::open_batches(contents, {arrow::RecordBatch::Make(contents->schema, 1, {blank})});
  PredictOptions chosen = options;
  if (recipe || model.info().card) chosen.image = "image";
  job_ = std::make_shared<job::Job>(model, dataset_of(source), recipe, std::move(chosen));
}

ArrowBatch Predictor::operator()(std::span<const std::byte> encoded) const {
  return dataset::export_batch(*job_->answer(encoded));
}

PredictStream::PredictStream(const Model& model, const Dataset& dataset,
                             const std::optional<Preprocess>& recipe, const PredictOptions& options)
    : job_(new job::Job(model, dataset, recipe, options)) {
  job_->calibrate();
}

void PredictStream::Stop::operator()(job::Job* job) const {
  // In a child process, the threads that it would wait for do not exist.
  if (!job->is_inherited()) delete job;
}

ArrowBatch PredictStream::no_rows() const {
  require(job_ != nullptr, "the stream has stopped after an error");
  return dataset::export_schema(job_->schema());
}

std::optional<ArrowBatch> PredictStream::next(int64_t max_rows) {
  require(max_rows > 0, "a batch must have 1 row or more, but {} were asked for", max_rows);
  require(job_ != nullptr, "the stream has stopped after an error");
  require(!job_->is_inherited(), "a stream of predictions cannot be carried across fork");
  try {
    std::shared_ptr<arrow::RecordBatch> rows = job_->joined(max_rows);
    if (!rows && job_->compute(max_rows)) rows = job_->joined(max_rows);
    if (!rows) return std::nullopt;
    return dataset::export_batch(*rows);
  } catch (...) {
    job_.reset();
    throw;
  }
}

}  // namespace smalti
