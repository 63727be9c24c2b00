// The commands, once their arguments are parsed. Each prints its report, or throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/cli.h"
#include "dataset/write/pack.h"
#include "results/queries.h"
#include "smalti/predict.h"

namespace smalti::cli {

struct MosaicArguments;

/// An option has one meaning in all of the commands that take it.
struct Arguments {
  std::filesystem::path model;
  std::filesystem::path weights;
  std::vector<std::filesystem::path> dataset;
  DatasetOptions dataset_options;
  /// Its number, and how many there are.
  std::optional<std::pair<int64_t, int64_t>> shard;
  /// The counts to try, where 0 means all. Only `bench` and `profile MODEL` take more than one.
  std::vector<int> threads = {0};
  std::map<std::string, int> op_threads;
  std::string device = "cpu";
  std::string precision;
  std::string calibration;
  bool json = false;

  std::string preprocess;
  std::filesystem::path labels;
  /// Names with commas between them, or a file of them.
  std::optional<std::string> classes;
  PredictOptions predict;
  PredictOutput output;
  dataset::PackOptions pack;
  results::Query query;

  bool values = false;
  std::map<std::string, Shape> shapes;
  int runs = 0;
  int64_t rows = 0;
  std::filesystem::path trace;

  std::shared_ptr<MosaicArguments> mosaic;
  Services services;

  Model load_model(int thread_count) const {
    return Model::load(model, {.threads = thread_count,
                               .op_threads = op_threads,
                               .device = device,
                               .weights = weights,
                               .outputs = predict.outputs,
                               .precision = precision,
                               .calibration = calibration});
  }
  Dataset open_dataset() const {
    const Dataset whole = Dataset::open_all(dataset, dataset_options);
    return shard ? whole.shard(shard->first, shard->second) : whole;
  }
};

void run_predict(const Arguments& arguments);
void run_calibrate(const Arguments& arguments);
void run_search(const Arguments& arguments);
void run_duplicates(const Arguments& arguments);
void run_report(const Arguments& arguments);
void run_pack(const Arguments& arguments);
void inspect_model(const Arguments& arguments);
void inspect_dataset(const Arguments& arguments);
void bench_model(const Arguments& arguments);
void bench_dataset(const Arguments& arguments);
void profile_model(const Arguments& given);
void profile_dataset(const Arguments& arguments);
void profile_job(const Arguments& arguments);
void doctor(const Arguments& arguments);

}  // namespace smalti::cli
