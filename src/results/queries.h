// What can be asked of a job's output. Each gives figures as JSON, and may write them as a page.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "smalti/predict.h"

namespace smalti::results {

/// An option has one meaning in all three.
struct Query {
  std::filesystem::path results;
  /// The column of vectors, where there are several.
  std::string column;
  int threads = 0;

  /// Ends in .html, if there is to be a page.
  std::filesystem::path output;
  bool overwrite = false;
  /// Where the page's pictures are, if not where the output says: locations, or a dataset.
  std::vector<std::filesystem::path> dataset;
  DatasetOptions dataset_options;
  std::optional<Dataset> opened;

  /// For search, one of: an image's file or a row's path; an image's bytes; or words.
  std::filesystem::path like;
  std::optional<std::string> like_bytes;
  std::optional<std::string> text;
  Tokenizer tokenize;
  /// The job's model, if it is not where the output says.
  std::filesystem::path model;
  int64_t top_k = 10;

  /// The least cosine of two copies.
  std::optional<double> threshold;

  /// For the report: the column of true classes, and the names of the model's.
  std::string truth;
  std::vector<std::string> labels;
};

nlohmann::ordered_json search(const Query& query);
nlohmann::ordered_json duplicates(const Query& query);
nlohmann::ordered_json report(const Query& query);

/// Calls one of those. An output whose records have the wrong types is an error like any other.
nlohmann::ordered_json checked(nlohmann::ordered_json (*ask)(const Query&), const Query& query);

}  // namespace smalti::results
