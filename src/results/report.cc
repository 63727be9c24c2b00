#include <fmt/format.h>

#include <cctype>

#include "base/fail.h"
#include "dataset/text.h"
#include "predict/job.h"
#include "results/figures.h"
#include "results/least.h"

namespace smalti::results {
namespace {

/// Without the numbers and names that differ from row to row.
std::string kind_of_error(std::string_view message) {
  std::string kind;
  const size_t first = message.find('"'), last = message.rfind('"');
  for (size_t at = 0; at < message.size(); ++at) {
    const bool varies =
        (at > first && at < last) || std::isdigit(static_cast<unsigned char>(message[at])) != 0;
    if (!varies) kind += message[at];
    if (varies && !kind.ends_with("…")) kind += "…";
  }
  return dataset::to_utf8(kind);
}

/// Failed rows have no pictures, so they are named apart from the other figures.
void add_failures(const Results& results, Json& figures) {
  constexpr size_t kMostKinds = 1000, kKindsShown = 30, kExamples = 50;
  std::map<std::string, Json> kinds;
  int64_t failed = 0;
  results.scan({"error"}, [&](int64_t first, const Columns& read) {
    const auto errors = as_texts(*read.arrays[0]);
    for (int64_t row = 0; row < read.rows; ++row) {
      if (errors->IsNull(row)) continue;
      ++failed;
      std::string reason = kind_of_error(errors->GetView(row));
      if (kinds.size() >= kMostKinds && !kinds.contains(reason)) reason = "other reasons";
      Json& kind = kinds[reason];
      if (kind.is_null()) kind = {{"reason", reason}, {"count", 0}, {"examples", Json::array()}};
      kind["count"] = kind["count"].get<int64_t>() + 1;
      if (kind["examples"].size() < kExamples)
        kind["examples"].push_back(
            {{"row", first + row}, {"error", dataset::to_utf8(errors->GetView(row))}});
    }
  });
  Json list = Json::array();
  for (auto& [reason, kind] : kinds) list.push_back(std::move(kind));
  figures["failed"] = failed;
  figures["failures"] = most_frequent(std::move(list), kKindsShown);
}

Json job_figures(const Results& results) {
  const auto text = [&](const char* key) {
    const std::string value = results.metadata(key);
    return value.empty() ? Json() : Json(dataset::to_utf8(value));
  };
  const std::filesystem::path file = results.metadata(job::kModelPathKey);
  const Json origin = results.record(job::kDatasetKey);
  return {
      {"model", text("smalti.model").is_null() && !file.empty()
                    ? Json(dataset::to_utf8(file.filename().native()))
                    : text("smalti.model")},
      {"revision", text("smalti.revision")},
      {"digest", text("smalti.digest")},
      {"task", text("smalti.task")},
      {"precision", text("smalti.precision")},
      {"recipe", text("smalti.preprocess")},
      {"version", text("smalti.version")},
      {"dataset", origin.is_object() ? Json(origin.value("locations", std::vector<std::string>()))
                                     : Json::array()},
      {"split", origin.is_object() ? origin.value("split", "") : ""}};
}

}  // namespace

ClassNames::ClassNames(const Results& results, const Query& query, const std::string& indices,
                       const std::string& labels) {
  const Json all = query.labels.empty() ? results.record("smalti.labels") : Json(query.labels);
  for (size_t index = 0; all.is_array() && index < all.size(); ++index)
    names_[static_cast<int64_t>(index)] = dataset::to_utf8(all[index].get<std::string>());
  are_all_known_ = !names_.empty();
  if (are_all_known_ || !results.has(labels)) return;
  results.scan({indices, labels}, [&](int64_t /*first*/, const Columns& read) {
    const Lists<int64_t> numbers(*read.arrays[0]);
    const auto* lists = dynamic_cast<const arrow::ListArray*>(read.arrays[1].get());
    for (int64_t row = 0; lists != nullptr && row < read.rows; ++row) {
      const std::span<const int64_t> own = numbers[row];
      for (int64_t at = 0; at < std::min<int64_t>(std::ssize(own), lists->value_length(row));
           ++at) {
        if (!names_.contains(own[at]))
          names_[own[at]] = dataset::to_utf8(as_texts(*lists->value_slice(row))->GetView(at));
      }
    }
  });
}

std::string ClassNames::operator[](int64_t index) const {
  const auto found = names_.find(index);
  require(found != names_.end() || !are_all_known_,
          "a row has the class {}, but there are {} labels", index, names_.size());
  return found != names_.end() ? found->second : fmt::format("class {}", index);
}

Json most_frequent(Json list, size_t most, const char* count) {
  auto& items = list.get_ref<Json::array_t&>();
  std::ranges::stable_sort(items, std::greater(),
                           [&](const Json& item) { return item[count].get<double>(); });
  items.resize(std::min(items.size(), most));
  return list;
}

std::vector<int64_t> good_sample(const Results& results, int64_t count) {
  Least sample(count);
  results.scan({"error"}, [&](int64_t first, const Columns& read) {
    for (int64_t row = first; row < first + read.rows; ++row) {
      if (read.arrays[0]->IsNull(row - first)) sample.offer({Least::at_random(row), row});
    }
  });
  return sample.rows();
}

Json report(const Query& query) {
  const Results results(query.results);
  require(results.has("error"), "expected the output of a job, but {} has no column \"error\"",
          results.name());
  Page page(results, query);
  Json figures = {
      {"job", job_figures(results)}, {"rows", results.rows()}, {"time", results.summary()}};
  add_failures(results, figures);
  const bool has_labels = results.has("top_indices") && results.has("top_scores");
  require(has_labels || query.truth.empty(),
          "the option truth needs a job that classifies, but {} has no column \"top_indices\"",
          results.name());
  int64_t side = Page::kSmall;
  if (has_labels) {
    const ClassNames names(results, query, "top_indices", "top_labels");
    if (!query.truth.empty())
      figures["accuracy"] = accuracy_figures(results, names, query.truth, page);
    figures["labels"] = label_figures(results, names);
  } else if (results.has("boxes") && results.has("scores") && results.has("class_indices")) {
    figures["boxes"] =
        box_figures(results, ClassNames(results, query, "class_indices", "class_labels"));
    side = Page::kLarge;
  } else if (results.has("mask") && results.metadata("smalti.task") == "segment") {
    figures["masks"] = mask_figures(results, ClassNames(results, query, "", ""), query.threads);
    side = Page::kLarge;
  } else if ((results.has("embedding") || !query.column.empty()) &&
             figures["failed"] != figures["rows"]) {
    figures["embeddings"] =
        embedding_figures(Vectors(results, query.column, query.threads), query.threshold);
  } else {
    constexpr int64_t kSample = 48;
    figures["sample"] = Json::array();
    for (const int64_t row : good_sample(results, kSample))
      figures["sample"].push_back({{"row", row}});
  }
  results.add_paths(figures);
  Json shown = page.is_wanted() ? figures : Json();
  for_each_mention(figures, [](Json& mention) { mention.erase("url"); });
  if (!page.is_wanted()) return figures;
  // A failed row has no picture to look for.
  for_each_mention(shown["failures"], [](Json& mention) {
    mention["row"] = std::to_string(mention["row"].get<int64_t>());
  });
  figures["pictures"] = page.write("report", std::move(shown), side);
  return figures;
}

}  // namespace smalti::results
