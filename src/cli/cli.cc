// The command line's grammar. CLI11 compiles slowly, so no other file includes it.
#include "cli/cli.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/fail.h"
#include "base/gpu.h"
#include "base/os/terminal.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/mosaic_command.h"
#include "cli/report.h"
#include "dataset/opening/formats.h"
#include "dataset/text.h"
#include "dataset/write/table_writer.h"
#include "import/checkpoint/checkpoint.h"
#include "predict/feeds.h"

namespace smalti::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

using Command = void (*)(const Arguments&);

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

template <class T>
T whole_number(const std::string& option, const std::string& text, T least) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least) {
    throw CLI::ValidationError(
        option, fmt::format("expected a whole number of {} or more, but got \"{}\"", least, text));
  }
  return value;
}

/// Reads sizes such as "512MB", "1.5g" and "64 KiB", all in powers of 1,024. CLI11's own reader
/// takes no fractions.
int64_t byte_size(const std::string& option, const std::string& text) {
  double amount = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
  const std::string unit = lower_case(std::string(trimmed(end)));
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    const bool named = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (named && amount >= 1 && amount < 0x1p62) return static_cast<int64_t>(amount);
    amount *= 1024;
  }
  throw CLI::ValidationError(
      option, fmt::format("expected a size such as 512MiB or 1.5GiB, but got \"{}\"", text));
}

/// Cuts NAME=VALUE at its last sign, as the names in a model may hold any character.
std::pair<std::string, std::string> assignment(const std::string& option, const std::string& text) {
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos || sign == 0) {
    throw CLI::ValidationError(option, fmt::format("expected NAME=VALUE, but got \"{}\"", text));
  }
  return {text.substr(0, sign), text.substr(sign + 1)};
}

std::pair<int64_t, int64_t> shard_of(const std::string& text) {
  if (const size_t slash = text.find('/'); slash != std::string::npos) {
    const auto index = whole_number<int64_t>("--shard", text.substr(0, slash), 0);
    const auto count = whole_number<int64_t>("--shard", text.substr(slash + 1), 1);
    if (index < count) return {index, count};
  }
  throw CLI::ValidationError(
      "--shard", fmt::format("expected I/N with I from 0 to N - 1, but got \"{}\"", text));
}

class Parser {
 public:
  explicit Parser(const Services& services) : arguments_{.services = services} {
    app_.set_version_flag("--version", "smalti " SMALTI_VERSION);
    app_.require_subcommand(0, 1);
    add_predict();
    add_calibrate();
    add_search();
    add_duplicates();
    add_report();
    add_pack();
    add_inspect();
    add_bench();
    add_profile();
    add_mosaic();
    // The Python package's command takes this one before it gets here.
    for (const auto& [name, help] :
         {std::pair{"studio", "Make a photomosaic on a local page, with a live preview"},
          {"run", "Run a Python program with Smalti as onnxruntime and petastorm"}}) {
      add_command(name, help, []() -> Command {
        fail<UnsupportedError>("only the Python package's command can do this");
      });
      current_->prefix_command();
    }
    add_command("doctor", "Show the CPUs, GPUs and libraries, and check each GPU against the CPU",
                [] { return doctor; });
  }

  /// Returns the exit status.
  int run(std::vector<std::string> words) {
    try {
      std::reverse(words.begin(), words.end());
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadUsage;
    }
    if (command_ == nullptr) {
      fmt::print(stderr, "{}", app_.help());
      return kBadUsage;
    }
    if (!arguments_.trace.empty()) check_trace_path(arguments_.trace);
    command_(arguments_);
    if (std::fflush(stdout) != 0) fail_with_errno("write", "standard output");
    return 0;
  }

 private:
  using Take = std::function<void(const std::string&)>;

  /// `choose` is called once the command's arguments are parsed, and may refuse them.
  void add_command(const char* name, const char* help, std::function<Command()> choose) {
    current_ = app_.add_subcommand(name, help);
    current_->callback([this, choose = std::move(choose)] { command_ = choose(); });
    current_->add_flag("--json", arguments_.json, "Report as JSON");
  }

  CLI::Option* option(const char* name, const char* value, const char* help, const Take& take) {
    return current_->add_option_function<std::string>(name, take, help)->type_name(value);
  }

  template <class Text>
  CLI::Option* text(const char* name, const char* value, const char* help, Text& target) {
    return option(name, value, help, [&target](const std::string& given) { target = given; });
  }

  template <class T>
  CLI::Option* count(const char* name, const char* help, T& target) {
    return option(name, "N", help, [name, &target](const std::string& given) {
      target = whole_number<T>(name, given, 1);
    });
  }

  /// An option that may be given many times.
  CLI::Option* repeated(const char* name, const char* value, const char* help, const Take& take) {
    return current_->add_option(name)->description(help)->type_name(value)->take_all()->each(take);
  }

  CLI::Option* paths(const char* name, const char* help) {
    const auto take = [this](const std::vector<std::string>& given) {
      arguments_.dataset.assign(given.begin(), given.end());
    };
    return current_->add_option_function<std::vector<std::string>>(name, take, help)->type_name("");
  }

  void add_weights() {
    text("--weights", "FILE", "An MXNet model's .params file; by default, the one beside it",
         arguments_.weights)
        ->group(kModelGroup);
  }

  CLI::Option* add_device() {
    return option("--device", "NAME", "cpu or cuda, or such as cuda:1 or cuda+tf32 [cpu]",
                  [this](const std::string& given) {
                    try {
                      gpu_named(arguments_.device = given);
                    } catch (const Error& error) {
                      throw CLI::ValidationError("--device", error.what());
                    }
                  });
  }

  void add_precision() {
    text("--precision", "NAME",
         "float32, bfloat16 or int8; a job checks the last two on its own images [float32]",
         arguments_.precision)
        ->check(CLI::IsMember({"float32", "bfloat16", "int8"}).description(""))
        ->group(kModelGroup);
    text("--calibration", "FILE", "Use the result of `smalti calibrate`, and skip the check",
         arguments_.calibration)
        ->group(kModelGroup);
  }

  void add_threads(bool sweep) {
    const char* help = sweep ? "Thread counts to try; 0 means all" : "The most threads to use";
    option("--threads", sweep ? "N,N" : "N", help, [this, sweep](const std::string& given) {
      arguments_.threads.clear();
      for (const std::string& one :
           sweep && !given.empty() ? split(given, ',') : std::vector{given}) {
        arguments_.threads.push_back(whole_number("--threads", one, 0));
      }
    });
    repeated("--op-threads", "OP=N,OP=N",
             "Threads by operator type, node name or * for the rest; 0 means all",
             [this](const std::string& given) {
               for (const std::string& one : split(given, ',')) {
                 const auto [name, value] = assignment("--op-threads", one);
                 arguments_.op_threads[name] = whole_number("--op-threads", value, 0);
               }
             })
        ->group(kModelGroup);
  }

  void add_shapes() {
    repeated("--shape", "INPUT=1x3x224x224", "The sizes of an input that has free axes",
             [this](const std::string& given) {
               const auto [name, sizes] = assignment("--shape", given);
               Shape& shape = arguments_.shapes[name] = {};
               for (const std::string& size : split(sizes, 'x')) {
                 shape.push_back(whole_number<int64_t>("--shape", size, 0));
               }
             })
        ->group(kTimingGroup);
  }

  void add_timing() {
    add_shapes();
    count("--runs", "Runs to time; by default, about a second's worth", arguments_.runs)
        ->group(kTimingGroup);
  }

  CLI::Option* add_format() {
    return option("--format", "KIND",
                  "images, parquet, webdataset, zip, arrow or csv, if a folder holds several",
                  [this](const std::string& given) {
                    as_usage("--format", [&] {
                      dataset::format_named(arguments_.dataset_options.format = given);
                    });
                  });
  }

  void add_max_failed(double& share) {
    current_
        ->add_option("--max-failed", share,
                     "Exit with status 1 if a greater share of the rows fails [0.5]")
        ->type_name("SHARE")
        ->check(CLI::Range(0.0, 1.0).description(""));
  }

  void add_split(const char* group = kDatasetGroup) {
    text("--split", "NAME", "The split to read, such as test", arguments_.dataset_options.split)
        ->group(group);
    add_format()->group(group);
    text("--image-root", "FOLDER", "Allow image paths in a table to point into this folder",
         arguments_.dataset_options.image_root)
        ->group(group);
  }

  void add_loading() {
    current_->option_defaults()->group(kDatasetGroup);
    add_split();
    text("--preprocess", "RECIPE", "imagenet, clip, inception, yolo, a JSON file or inline JSON",
         arguments_.preprocess);
    text("--image", "COLUMN", "The column of images, if there are several",
         arguments_.predict.image);
    option("--memory-budget", "SIZE",
           "The memory for images and results in progress [128MiB a thread, and 512MiB at least]",
           [this](const std::string& given) {
             arguments_.predict.memory_budget = byte_size("--memory-budget", given);
           });
  }

  /// What the model reads, and what is wanted of it.
  void add_values() {
    PredictOptions& predict = arguments_.predict;
    repeated("--inputs", "INPUT=COLUMN,...",
             "Columns of numbers for the model's inputs; by default, those of the same names",
             [&predict](const std::string& given) {
               for (const std::string& one : split(given, ','))
                 predict.inputs.insert(assignment("--inputs", one));
             })
        ->group(kDatasetGroup);
    option("--outputs", "A,B",
           "The outputs or intermediate values to write; by default all outputs",
           [&predict](const std::string& given) { predict.outputs = split(given, ','); });
    text("--task", "NAME",
         "classify, embed, zero-shot, detect, segment or raw; by default the model's own",
         predict.task)
        ->check(CLI::IsMember({"classify", "embed", "zero-shot", "detect", "segment", "raw"})
                    .description(""));
  }

  void add_results(const char* output_help) {
    PredictOptions& predict = arguments_.predict;
    current_->option_defaults()->group(kResultsGroup);
    CLI::Option* output = option("-o,--output", "FILE", output_help, [this](const auto& given) {
      if (given == "-") return;
      try {
        dataset::table_format_of(arguments_.output.path = given);
      } catch (const Error& error) {
        throw CLI::ValidationError("--output", error.what());
      }
    });
    current_->add_flag("--overwrite", arguments_.output.overwrite, "Replace an existing output")
        ->needs(output);
    add_values();
    option("--keep", "A,B", "Columns to copy; by default the scalar ones and the image's path",
           [&predict](const std::string& given) { predict.keep = split(given, ','); });
    count("--top-k", "Write the N best classes only [5 for a task]", predict.top_k);
    current_->add_flag("--softmax", predict.softmax, "Give probabilities that add up to 1");
    CLI::Option* labels =
        text("--labels", "FILE", "Class names, one on each line or as JSON", arguments_.labels);
    text("--classes", "A,B|FILE", "Classes in your own words, for CLIP or SigLIP",
         arguments_.classes)
        ->excludes(labels);
    current_
        ->add_option_function<double>(
            "--threshold", [&predict](double given) { predict.threshold = given; },
            "The score that a box must pass [0.5 for DETR, 0.25 for YOLO]")
        ->type_name("P")
        ->check(CLI::Range(0.0, 1.0).description(""));
    option("--limit", "N", "Take only the first N rows", [&predict](const std::string& given) {
      predict.limit = whole_number<int64_t>("--limit", given, 1);
    });
    current_->add_flag("--geometry", predict.geometry, "Add each image's size, scale and offset");
    option("--on-error", "record|fail", "What to do about a missing or damaged image [record]",
           [&predict](const std::string& given) {
             predict.on_error = given == "fail" ? OnError::kFail : OnError::kRecord;
           })
        ->check(CLI::IsMember({"record", "fail"}).description(""));
    add_max_failed(predict.max_failed);
  }

  void add_predict() {
    add_command("predict", "Run a model over a dataset", [this] {
      locate_model();
      return run_predict;
    });
    current_->footer(
        "Examples:\n"
        "  smalti predict timm/resnet50.a1_in1k photos/\n"
        "  smalti predict facebook/dinov2-small photos/ -o vectors.parquet\n"
        "  smalti predict facebook/detr-resnet-50 photos/ -o boxes.parquet\n"
        "  smalti predict google/siglip-base-patch16-224 photos/ --classes \"a cat,a dog\" -o "
        "tags.csv\n"
        "  smalti predict model.onnx photos/ --preprocess imagenet --task classify --labels "
        "names.txt");
    text("MODEL", "", kModelHelp, arguments_.model)->required();
    paths("DATASET", kDatasetHelp)->required();
    add_weights();
    add_device()->group(kModelGroup);
    add_precision();
    add_threads(/*sweep=*/false);
    add_loading();
    option("--shard", "I/N", "Process only contiguous shard I of N, counted from 0",
           [this](const std::string& given) { arguments_.shard = shard_of(given); });
    add_results(".parquet, .jsonl or .csv; by default, standard output");
    current_->add_flag("--resume", arguments_.output.resume, "Continue a job that was stopped")
        ->needs("--output");
    current_
        ->add_flag("--update", arguments_.output.update,
                   "Compute only the rows that are new or changed since the output was written")
        ->needs("--output")
        ->excludes("--resume");
  }

  void add_calibrate() {
    add_command("calibrate",
                "Check int8 or bfloat16 against float32 on a dataset, and save the result", [this] {
                  locate_model();
                  if (arguments_.precision.empty()) arguments_.precision = "int8";
                  return run_calibrate;
                });
    text("MODEL", "", kModelHelp, arguments_.model)->required();
    paths("DATASET", "The images that the model will meet, or others like them")->required();
    text("-o,--output", "FILE", "The JSON file to write", arguments_.output.path)->required();
    current_->add_flag("--overwrite", arguments_.output.overwrite, "Replace an existing output");
    text("--precision", "NAME", "int8 or bfloat16 [int8]", arguments_.precision);
    add_values();
    add_weights();
    add_threads(/*sweep=*/false);
    add_loading();
  }

  /// What the commands on a job's output share.
  void add_query() {
    results::Query& query = arguments_.query;
    text("RESULTS", "", "The Parquet file that `smalti predict` wrote", query.results)->required();
    text("--column", "NAME", "The column of vectors [embedding]", query.column);
    add_thread_count();
    current_->option_defaults()->group("For the page");
    CLI::Option* output =
        text("-o,--output", "FILE.html", "Write a page with the pictures", query.output);
    current_->add_flag("--overwrite", query.overwrite, "Replace an existing page")->needs(output);
    repeated("--dataset", "PATH", "Where the images are now, if they have moved",
             [this](const std::string& given) { arguments_.dataset.emplace_back(given); });
    add_split("For the page");
    current_->option_defaults()->group("Options");
  }

  void add_cosine() {
    current_
        ->add_option_function<double>(
            "--threshold", [this](double given) { arguments_.query.threshold = given; },
            "The cosine at which two rows count as copies; by default 0.9 to 0.98, by the data")
        ->type_name("C")
        ->check(CLI::Range(0.0, 1.0).description(""));
  }

  void add_search() {
    add_command("search", "Find the rows nearest to an image or to words, among embeddings",
                [this] {
                  if (arguments_.query.like.empty() && !arguments_.query.text)
                    throw CLI::RequiredError("--like or --text");
                  if (!arguments_.model.empty()) locate_model();
                  return run_search;
                });
    add_query();
    CLI::Option* like = text("--like", "IMAGE", "An image file, or the path of one of the rows",
                             arguments_.query.like);
    text("--text", "WORDS", "What the image shows, for CLIP or SigLIP", arguments_.query.text)
        ->excludes(like);
    count("--top-k,--limit", "How many rows to give [10]", arguments_.query.top_k);
    text("--model", "MODEL", "The job's model, if it has moved", arguments_.model);
  }

  void add_duplicates() {
    add_command("duplicates", "Find groups of near-copies, among embeddings",
                [] { return run_duplicates; });
    add_query();
    add_cosine();
  }

  void add_report() {
    add_command("report", "Write a page that shows a job's results", [this] {
      if (arguments_.query.output.empty() && !arguments_.json)
        throw CLI::RequiredError("--output or --json");
      return run_report;
    });
    add_query();
    text("--truth", "COLUMN", "The column of true classes, to measure accuracy",
         arguments_.query.truth);
    text("--labels", "FILE", "Names for the model's classes, in place of those recorded",
         arguments_.labels);
    add_cosine();
  }

  void add_thread_count() {
    option("--threads", "N", "The most threads to use", [this](const std::string& given) {
      arguments_.threads = {whole_number("--threads", given, 0)};
    });
  }

  void add_pack() {
    dataset::PackOptions& pack = arguments_.pack;
    add_command("pack", "Rewrite a dataset in Petastorm's layout, which reads fastest",
                [] { return run_pack; });
    paths("SOURCE", kDatasetHelp)->required();
    text("-o,--output", "DATASET", "The folder to create", arguments_.output.path)->required();
    current_->add_flag("--overwrite", pack.write.overwrite, "Replace a dataset that Smalti wrote");
    option("--columns", "A,B", "The columns to write; by default all",
           [&pack](const std::string& given) { pack.columns = split(given, ','); });
    CLI::Option* codec = text("--codec", "png|jpeg|webp",
                              "Convert images; by default they keep their format", pack.codec)
                             ->check(CLI::IsMember({"png", "jpeg", "webp"}).description(""));
    count("--quality", "From 1 to 100, for images that are converted [90]", pack.quality)
        ->needs(codec);
    CLI::Option* shuffle = current_->add_flag("--shuffle", pack.shuffle, "Shuffle the rows");
    option("--seed", "N", "The seed of the shuffle [0]", [&pack](const std::string& given) {
      pack.seed = whole_number<uint64_t>("--seed", given, 0);
    })->needs(shuffle);
    option("--row-group-size", "SIZE", "The bytes in a row group [128MiB]",
           [&pack](const std::string& given) {
             pack.write.row_group_bytes = byte_size("--row-group-size", given);
           });
    option("--on-error", "fail|skip", "What to do about a damaged image or array [fail]",
           [&pack](const std::string& given) { pack.skip_bad_rows = given == "skip"; })
        ->check(CLI::IsMember({"fail", "skip"}).description(""));
    add_max_failed(pack.max_failed);
    add_thread_count();
    add_split();
  }

  void add_inspect() {
    add_command("inspect", "Describe a model or a dataset",
                [this] { return take_model() ? inspect_model : inspect_dataset; });
    paths("PATH", "A model or a dataset")->required();
    add_weights();
    current_->add_flag("--values", arguments_.values, "List every value that the model computes")
        ->group(kModelGroup);
    add_shapes();
    add_split();
  }

  void add_bench() {
    add_command("bench", "Time a model's runs, or a dataset's reading and decoding",
                [this] { return take_model() ? bench_model : bench_dataset; });
    paths("PATH", "A model or a dataset")->required();
    add_weights();
    add_device()->group(kModelGroup);
    add_precision();
    add_threads(/*sweep=*/true);
    add_timing();
    add_loading();
    count("--rows", "Stop after this many rows", arguments_.rows);
  }

  void add_profile() {
    add_command(
        "profile", "Show where the time goes: in a model, in reading a dataset, or in a job",
        [this] {
          locate_model();
          const bool has_model = !is_dataset(arguments_.model);
          if (has_model && arguments_.dataset.empty()) {
            refuse_options({kDatasetGroup, kResultsGroup}, "needs a dataset");
            return profile_model;
          }
          refuse_options({kTimingGroup}, "applies only to a model without a dataset");
          if (arguments_.threads.size() > 1)
            throw CLI::ValidationError("--threads", "takes one count with a dataset");
          if (has_model) return profile_job;
          refuse_options({kModelGroup, kResultsGroup}, "applies to a model, but this is a dataset");
          arguments_.dataset.insert(arguments_.dataset.begin(), arguments_.model);
          return profile_dataset;
        });
    text("MODEL", "", "A model, or a dataset whose reading alone is profiled", arguments_.model)
        ->required();
    paths("DATASET", "Profiles the whole predict job over this dataset");
    text("--trace", "FILE", "Write a Chrome trace, which Perfetto opens", arguments_.trace);
    add_weights();
    add_device()->group(kModelGroup);
    add_precision();
    add_threads(/*sweep=*/true);
    add_timing();
    add_loading();
    add_results("Where to keep the results; by default they are discarded");
  }

  /// Makes what `check` throws a mistake of usage.
  static void as_usage(const std::string& place, const std::function<void()>& check) {
    try {
      check();
    } catch (const InvalidInputError& error) {
      throw CLI::ValidationError(place, error.what());
    }
  }

  void add_mosaic() {
    add_command("mosaic", "Make a photomosaic", [this] {
      as_usage("mosaic", [this] { check_mosaic_usage(arguments_); });
      return make_mosaic;
    });
    for (const OptionGroup& group : mosaic_options(arguments_)) {
      for (const OptionSpec& spec : group.options) {
        const auto take = [spec](const std::string& given) {
          as_usage(spec.name, [&] { spec.take(given); });
        };
        (spec.value == nullptr ? current_->add_flag_callback(
                                     spec.name, [take] { take(""); }, spec.help)
         : spec.repeats ? repeated(spec.name, spec.value, spec.help, take)->allow_extra_args(false)
                        : option(spec.name, spec.value, spec.help, take))
            ->group(group.title)
            ->required(spec.name[0] != '-');
      }
    }
    add_device();
    add_format();
    paths("TILES", "The photos to build it from: any dataset, or a saved library")->required();
  }

  void locate_model() {
    if (arguments_.services.locate) arguments_.model = arguments_.services.locate(arguments_.model);
    const PredictOptions& predict = arguments_.predict;
    if (predict.top_k > 0 || !predict.task.empty() ||
        import::is_checkpoint_folder(arguments_.model))
      return;
    if (predict.softmax || !arguments_.labels.empty())
      throw CLI::RequiresError(predict.softmax ? "--softmax" : "--labels", "--top-k or --task");
  }

  /// For a command that takes a model or a dataset: returns whether it got a model.
  bool take_model() {
    std::vector<std::filesystem::path>& given = arguments_.dataset;
    if (given.size() == 1 && arguments_.services.locate)
      given[0] = arguments_.services.locate(given[0]);
    if (given.size() > 1 || is_dataset(given[0])) {
      refuse_options({kModelGroup, kTimingGroup}, "applies to a model, but this is a dataset");
      return false;
    }
    refuse_options({kDatasetGroup}, "applies to a dataset, but this is a model");
    arguments_.model = given.front();
    return true;
  }

  static bool is_dataset(const std::filesystem::path& path) {
    return dataset::could_be_dataset(path) && !import::is_checkpoint_folder(path);
  }

  void refuse_options(const std::set<std::string>& groups, const char* reason) const {
    for (const CLI::Option* given : app_.get_subcommands().front()->parse_order()) {
      if (groups.contains(given->get_group()))
        throw CLI::ValidationError(given->get_name(), reason);
    }
  }

  static constexpr const char* kModelHelp =
      "A name on the Hugging Face Hub, a checkpoint's folder, an ONNX file or an MXNet symbol";
  static constexpr const char* kDatasetHelp =
      "A folder of images; Parquet, tar or zip files; a CSV of paths; a pattern or URI; or several";
  static constexpr const char* kModelGroup = "For a model";
  static constexpr const char* kTimingGroup = "For a model alone";
  static constexpr const char* kDatasetGroup = "For a dataset";
  static constexpr const char* kResultsGroup = "Results";

  CLI::App app_{"Runs neural networks over image datasets.", "smalti"};
  /// The command that options are being added to.
  CLI::App* current_ = nullptr;
  Arguments arguments_;
  Command command_ = nullptr;
};

}  // namespace

int main(const std::vector<std::string>& arguments, const Services& services) {
  set_command_signals();
  int status = kFailure;
  try {
    status = Parser(services).run(arguments);
  } catch (const std::exception& error) {
    const std::string message = printable_message(dataset::to_utf8(in_command_terms(error.what())));
    std::fputs(("smalti: " + message + '\n').c_str(), stderr);
    if (dynamic_cast<const job::NoRecipeError*>(&error) != nullptr) status = kBadUsage;
  }
  resend_interrupt();
  return status;
}

}  // namespace smalti::cli
