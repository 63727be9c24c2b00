#include <fmt/format.h>

#include "base/fail.h"
#include "base/limits.h"
#include "dataset/exchange.h"
#include "dataset/text.h"
#include "predict/job.h"
#include "results/least.h"
#include "results/page.h"
#include "results/vectors.h"

#include <arrow/record_batch.h>

namespace smalti::results {
namespace {

namespace fs = std::filesystem;

/// Only from this machine, as a file from a stranger must not start a download.
Model model_of(const Results& results, const Query& query) {
  const fs::path path =
      query.model.empty() ? fs::path(results.metadata(job::kModelPathKey)) : query.model;
  require(!path.empty(), "{} does not say where its model is; name it with the option model",
          results.name());
  if (std::error_code ignored; query.model.empty() && !exists(path, ignored)) {
    const std::string revision = results.metadata("smalti.revision");
    fail<FileError>("the model of {} is no longer at {}; name it with the option model{}",
                    results.name(), path.native(),
                    revision.empty()
                        ? ""
                        : fmt::format(", as {}@{}", results.metadata("smalti.model"), revision));
  }
  const std::string calibration = results.metadata("smalti.calibration");
  const Model model = Model::load(path, {.threads = query.threads});
  const std::string digest = results.metadata("smalti.digest");
  require(digest.empty() || digest == fmt::format("{:016x}", model.fingerprint()),
          "{} is not the model that made {}, so their vectors cannot be compared", path.native(),
          results.name());
  return calibration.starts_with('{') ? model.with_calibration(Calibration::parse(calibration))
                                      : model;
}

/// As the job would have made it.
std::vector<float> vector_of_image(const Results& results, const Query& query,
                                   const std::string& column, std::string_view file) {
  const Model model = model_of(results, query);
  const std::string recipe = results.metadata("smalti.preprocess");
  require(recipe.starts_with('{'), "{} does not record a recipe for images", results.name());
  PredictOptions options = {.outputs = {column}, .on_error = OnError::kFail, .task = "raw"};
  if (results.metadata("smalti.task") == "embed" && column == "embedding") {
    options.task = "embed";
    const Json outputs = results.record(job::kOutputsKey);
    options.outputs =
        outputs.is_array() ? outputs.get<std::vector<std::string>>() : std::vector<std::string>();
  }
  const ArrowBatch answer =
      Predictor(model, Preprocess::parse(recipe), options)(std::as_bytes(std::span(file)));
  const Lists<float> row(
      *dataset::import_batch(answer.schema.get(), answer.array.get())->column(0));
  return {row[0].begin(), row[0].end()};
}

std::vector<float> vector_of_text(const Results& results, const Query& query,
                                  const std::string& text) {
  const Model model = model_of(results, query);
  const std::optional<Card>& card = model.info().card;
  require(card && card->reads_text,
          "the option text needs a model that reads text too, such as CLIP or SigLIP, but that of "
          "{} reads only "
          "images; use the option like",
          results.name());
  const Json outputs = results.record(job::kOutputsKey);
  require(outputs.is_null() || outputs == Json::array({"embedding"}),
          "the option text needs the model's own embeddings, but {} holds other values",
          results.name());
  require(!trimmed(text).empty(), "expected words to search for, but got none");
  if (!query.tokenize)
    fail<UnsupportedError>("the option text needs a tokenizer, which only the Python package has");
  const std::vector<double> weights = embed_classes(model, {text}, query.tokenize).front();
  return {weights.begin(), weights.end() - 1};  // without the bias
}

int64_t row_named(const Results& results, const std::string& name) {
  int64_t found = -1;
  if (const std::string column = results.name_column(); !column.empty()) {
    results.scan({column}, [&](int64_t first, const Columns& read) {
      const auto names = as_texts(*read.arrays[0]);
      for (int64_t row = 0; row < read.rows && found < 0; ++row) {
        if (names->GetView(row) == name) found = first + row;
      }
    });
  }
  if (found < 0)
    fail<FileError>("there is no file {}, and no row of {} has that path", name, results.name());
  return found;
}

}  // namespace

Json search(const Query& query) {
  require(query.like.empty() + !query.like_bytes + !query.text == 2,
          "expected either the option like or the option text");
  require(query.top_k > 0, "top_k must be 1 or more, but is {}", query.top_k);
  const Results results(query.results);
  Page page(results, query);
  const Vectors vectors(results, query.column, query.threads);

  Json asked = {{"text", dataset::to_utf8(query.text.value_or(query.like))}};
  std::optional<std::string> image = query.like_bytes;
  std::vector<float> wanted;
  if (std::error_code ignored; !query.like.empty() && exists(query.like, ignored)) {
    const File file(query.like);
    check_limit(Limit::kTensorBytes, file.size(), "the image");
    image = file.read_start(file.size());
  } else if (!query.like.empty()) {
    asked["row"] = row_named(results, query.like);
    wanted = vectors.pick({asked["row"].get<int64_t>()}).values;
  }
  if (image) wanted = vector_of_image(results, query, vectors.column(), *image);
  if (query.text) wanted = vector_of_text(results, query, *query.text);
  require(std::ssize(wanted) == vectors.length(),
          "the model gives {} numbers, but column \"{}\" has {}", wanted.size(), vectors.column(),
          vectors.length());
  require(normalize(wanted, wanted.data()), "the query's embedding is missing or all zeros");

  std::vector<Least> nearest(vectors.threads(), Least(query.top_k));
  std::vector<int64_t> skipped(vectors.threads());
  vectors.scan({0, vectors.rows()}, [&](int64_t first, const Matrix& part, int slot) {
    for (int64_t row = 0; row < part.rows(); ++row) {
      if (part.has[row] != 0) nearest[slot].offer({-dot(part[row], wanted), first + row});
    }
    skipped[slot] += std::ranges::count(part.has, 0);
  });
  Json figures = {{"rows", vectors.rows()},
                  {"without_vector", std::accumulate(skipped.begin(), skipped.end(), int64_t{0})},
                  {"results", Json::array()}};
  for (size_t slot = 1; slot < nearest.size(); ++slot) nearest[0].merge(nearest[slot]);
  for (const Least::Entry& hit : nearest[0].sorted())
    figures["results"].push_back({{"row", hit.row}, {"score", std::min(-hit.rank, 1.0)}});
  results.add_paths(figures);

  if (page.is_wanted()) {
    Json shown = figures;
    shown["results"].get_ref<Json::array_t&>().resize(
        std::min(figures["results"].size(), Page::kMostPictures));
    if (image) asked["picture"] = page.picture_of(*image);
    shown["query"] = std::move(asked);
    figures["pictures"] = page.write("search", std::move(shown));
  }
  return figures;
}

}  // namespace smalti::results
