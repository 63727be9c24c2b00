// Running a model over a dataset: read, decode, preprocess, run and write, on one pool.
//
//   const auto summary = smalti::predict(Model::load("resnet18.onnx"), Dataset::open("photos/"),
//                                        Preprocess::parse("imagenet"), {.path = "out.parquet"},
//                                        {.top_k = 5});
//
// There is one row of results for each row of the dataset, in the same order. docs/predict.md
// describes the columns.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "smalti/dataset.h"
#include "smalti/model.h"
#include "smalti/preprocess.h"

namespace smalti {

namespace job {
class Job;
}

/// What a null or damaged image does.
enum class OnError : uint8_t {
  /// Its row gets null results and a message in `error`.
  kRecord,
  /// The job stops.
  kFail,
};

struct Progress {
  /// Rows that are finished, those of an earlier run included.
  int64_t rows = 0;
  int64_t failed = 0;
  int64_t resumed = 0;
  int64_t total = 0;
};

struct PredictOptions {
  /// The column of images. It may be left empty if the dataset has only one.
  std::string image;
  /// The column of numbers for each input that has none of its own name. The one input that is left
  /// over gets the images. If none is, there is no recipe.
  std::map<std::string, std::string> inputs;
  /// Columns to copy to the results; dotted names reach into structs. By default, every scalar
  /// column and the image's path.
  std::optional<std::vector<std::string>> keep;
  /// Any of the model's values; empty means its outputs.
  std::vector<std::string> outputs;
  /// If above 0, the output is replaced by its largest values and their indices.
  int top_k = 0;
  /// With top_k: gives probabilities in place of raw scores.
  bool softmax = false;
  /// A name for each class.
  std::vector<std::string> labels;
  /// Adds each image's upright size, and its scale and offset within the model's input.
  bool geometry = false;
  OnError on_error = OnError::kRecord;
  /// If a greater share of the rows fails, the output is written and then the job throws.
  double max_failed = 0.5;
  /// The most threads to compute on; 0 means the model's own cap.
  int threads = 0;
  /// Bytes of images and results in flight. One Parquet page may come on top. The default is as in
  /// ReadOptions.
  std::optional<int64_t> memory_budget;
  /// Called on the calling thread, at least ten times a second. Throwing from it stops the job.
  std::function<void(const Progress&)> on_progress;
  /// "classify", "embed", "zero-shot", "detect", "segment" or "raw". By default it is that of the
  /// model's card, unless there is none or `outputs` are named.
  std::string task;
  /// For zero-shot: what embed_classes gives for the labels.
  std::vector<std::vector<double>> class_vectors;
  /// For detect: the score that a box must pass. By default, that of the model's own library.
  std::optional<double> threshold;
  /// Takes only so many of the first rows.
  std::optional<int64_t> limit;
};

struct PredictOutput {
  /// Ends in .parquet, .jsonl or .csv. If empty, JSON Lines go to standard output.
  std::filesystem::path path;
  /// Allows an existing file to be replaced, once the new one is whole.
  bool overwrite = false;
  /// Continues from the rows that a stopped job left, if there are any. If the same job has
  /// finished, nothing is computed.
  bool resume = false;
  /// Files that the job was made from, such as its labels. Like the dataset's, none is replaced.
  std::vector<std::filesystem::path> inputs;
  /// Computes only the rows that are new, changed or failed since the Parquet output was written,
  /// or since its job was stopped. The result is that of a fresh run.
  bool update = false;
};

/// How the threads spent a job, in seconds. The parts add up to threads times the wall time.
struct StageTimes {
  /// Waiting for images to be read.
  double read = 0;
  double decode = 0;
  double preprocess = 0;
  double model = 0;
  /// Shaping results, and waiting for them to be written.
  double write = 0;
  /// With no work left, or none that fits the memory budget.
  double idle = 0;
};

struct PredictSummary {
  int64_t rows = 0;
  int64_t failed = 0;
  /// Rows that an earlier run had finished.
  int64_t resumed = 0;
  /// The first failed row's place and message.
  std::string first_error;
  int threads = 0;
  double seconds = 0;
  StageTimes stages;
  /// For int8 and bfloat16, and the part of the job's time that making it took.
  std::optional<Calibration> calibration;
  double calibration_seconds = 0;
  /// Of an update: the earlier output's results whose images are gone or changed.
  int64_t dropped = 0;
  /// The part of `stages.idle` in which the memory budget held threads back.
  double held_back = 0;

  /// "memory budget" if that took a fifth of the time, and else the longest stage but idling.
  std::string_view bottleneck() const;
  double rows_per_second() const {
    return seconds > 0 ? static_cast<double>(rows - resumed) / seconds : 0;
  }
};

/// Writes the results to a file, which appears only once it is whole. If too many rows fail, it is
/// still written, and InvalidInputError is thrown afterwards; but no file is replaced by one in
/// which every row failed.
PredictSummary predict(const Model& model, const Dataset& dataset,
                       const std::optional<Preprocess>& recipe, const PredictOutput& output,
                       const PredictOptions& options = {});

/// What that job would find of a model that is loaded with the precision int8 or bfloat16.
Calibration calibrate(const Model& model, const Dataset& dataset,
                      const std::optional<Preprocess>& recipe, const PredictOptions& options = {});

/// The same results with no file. Work runs a little ahead, and stops when the stream is destroyed.
/// One thread at a time may use a stream.
class PredictStream {
 public:
  PredictStream(const Model& model, const Dataset& dataset, const std::optional<Preprocess>& recipe,
                const PredictOptions& options = {});

  /// A batch that has the columns and no rows. It starts no work.
  ArrowBatch no_rows() const;

  /// The next 1 to `max_rows` rows, or nothing at the end.
  std::optional<ArrowBatch> next(int64_t max_rows);

 private:
  struct Stop {
    void operator()(job::Job* job) const;
  };
  std::unique_ptr<job::Job, Stop> job_;
};

/// Answers one request at a time with the very row that a job would write, less the kept columns.
/// Any number of threads may use it at once.
class Predictor {
 public:
  explicit Predictor(const Model& model, const std::optional<Preprocess>& recipe = {},
                     const PredictOptions& options = {});

  /// A batch of one row, for an image file.
  ArrowBatch operator()(std::span<const std::byte> encoded) const;

 private:
  std::shared_ptr<const job::Job> job_;
};

/// Takes what Preprocess::parse does. For a model with a card, options alone as JSON change the
/// card's recipe, and an empty text gives it as it is. A job without a recipe uses that too.
Preprocess recipe_for(const Model& model, std::string_view recipe = "");

/// The ids of a text's tokens, for the checkpoint in a folder, padded to `length` unless that is 0.
using Tokenizer = std::function<std::vector<int64_t>(const std::filesystem::path& folder,
                                                     const std::string& text, int64_t length)>;

/// For PredictOptions::class_vectors: each class's weights on a unit embedding, and then its bias.
std::vector<std::vector<double>> embed_classes(const Model& model,
                                               const std::vector<std::string>& classes,
                                               const Tokenizer& tokenize);

/// For PredictOptions::labels: the lines of a UTF-8 text file, or JSON with a list of names or an
/// object from numbers to names.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace smalti
