#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/fail.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "dataset/text.h"
#include "predict/job.h"
#include "results/figures.h"
#include "results/least.h"

#include <arrow/type_traits.h>

namespace smalti::results {
namespace {

constexpr int64_t kExtremes = 48;

/// A row's best classes and the first one's score.
using Ranking = FunctionRef<void(int64_t row, std::span<const int64_t> classes, double score,
                                 const arrow::StringArray* truths, int64_t at)>;

void for_each_ranking(const Results& results, const std::string& truth, Ranking visit) {
  std::vector<std::string> columns = {"top_indices", "top_scores"};
  if (!truth.empty()) columns.push_back(truth);
  results.scan(columns, [&](int64_t first, const Columns& read) {
    const Lists<int64_t> classes(*read.arrays[0]);
    const Lists<float> scores(*read.arrays[1]);
    const auto truths = truth.empty() ? nullptr : as_texts(*read.arrays[2]);
    for (int64_t row = 0; row < read.rows; ++row) {
      if (classes[row].empty() || scores[row].empty()) continue;
      visit(first + row, classes[row], std::isnan(scores[row][0]) ? 0 : scores[row][0],
            truths.get(), row);
    }
  });
}

/// As folders and models differ in spelling: "Golden_Retriever" is "golden retriever".
std::string plain_name(std::string_view name) {
  std::string plain = lower_case(std::string(name));
  std::ranges::replace_if(
      plain, [](char letter) { return letter == '_' || letter == '-'; }, ' ');
  return std::string(trimmed(plain));
}

/// Finds the model's class for a true one: by its name as it is, or else in plain spelling, or else
/// among its synonyms, as "tabby" is in "tabby, tabby cat" and "cat" in "a cat".
class NameMatcher {
 public:
  explicit NameMatcher(const ClassNames& names) {
    for (const auto& [index, name] : names.known()) {
      tiers_[0][name].insert(index);
      tiers_[1][plain_name(name)].insert(index);
      for (size_t at = 0, end = 0; end != name.npos; at = end + 1) {
        end = name.find(',', at);
        std::string synonym = plain_name(name.substr(at, end - at));
        for (const std::string_view lead : {"a photo of ", "a ", "an ", "the "}) {
          if (synonym.starts_with(lead)) synonym.erase(0, lead.size());
        }
        tiers_[2][synonym].insert(index);
      }
    }
  }

  /// -1 if there is none. Throws if there are several.
  int64_t find(const std::string& name) const {
    for (const auto& tier : tiers_) {
      const auto found = tier.find(&tier == tiers_.data() ? name : plain_name(name));
      if (found == tier.end()) continue;
      require(found->second.size() == 1,
              "the true class \"{}\" could be any of the model's classes {}; name those apart with "
              "the option labels",
              name, fmt::join(found->second, ", "));
      return *found->second.begin();
    }
    return -1;
  }

 private:
  std::array<std::map<std::string, std::set<int64_t>>, 3> tiers_;
};

/// What a column of numbers stands for.
std::vector<std::string> names_of_numbers(const Results& results, const std::string& column,
                                          Page& page) {
  const Json recorded = results.record(job::kClassesKey);
  if (recorded.contains(column)) return recorded[column];
  if (const dataset::Source* source = page.originals().source();
      source != nullptr && source->schema().GetFieldByName(column)) {
    if (std::vector<std::string> names = dataset::field_of(*source, {column}).classes;
        !names.empty())
      return names;
  }
  fail(
      "column \"{}\" holds numbers, and nothing says which classes they stand for; use a column of "
      "names, or name a "
      "dataset that has them with the option dataset",
      column);
}

/// From each value of the column, as text, to the model's class.
std::map<std::string, int64_t, std::less<>> match_truths(const Results& results,
                                                         const ClassNames& names,
                                                         const std::string& column, Page& page) {
  constexpr size_t kMostUnmatched = 5;
  const arrow::DataType& type = results.type_of(column);
  require(dataset::is_text(type) || arrow::is_integer(type.id()),
          "column \"{}\" should hold classes as names or numbers, but is {}", column,
          type.ToString());
  require(!names.known().empty(),
          "the model's classes have no names to match; give them with the option labels");
  const std::vector<std::string> numbered =
      dataset::is_text(type) ? std::vector<std::string>() : names_of_numbers(results, column, page);
  const NameMatcher matcher(names);
  std::map<std::string, int64_t, std::less<>> classes;
  std::vector<std::string> unmatched;
  results.scan({column}, [&](int64_t /*first*/, const Columns& read) {
    const auto values = as_texts(*read.arrays[0]);
    for (int64_t row = 0; row < read.rows && unmatched.size() < kMostUnmatched; ++row) {
      const std::string_view value = values->GetView(row);
      // Hugging Face marks a row that has no label with -1.
      if (trimmed(value).empty() || classes.contains(value) || (!numbered.empty() && value == "-1"))
        continue;
      std::string name(value);
      if (!numbered.empty()) {
        const auto number = std::strtoull(name.c_str(), nullptr, 10);
        require(number < numbered.size(), "column \"{}\" has the number {}, but {} classes", column,
                value, numbered.size());
        name = numbered[number];
      }
      const int64_t found = classes[std::string(value)] = matcher.find(name);
      if (found < 0) unmatched.push_back(name.substr(0, 60));
    }
  });
  require(
      unmatched.empty(),
      "the classes of column \"{}\" do not match the model's: it has no \"{}\". Its classes have "
      "names such as \"{}\"; {} with the option labels",
      column, fmt::join(unmatched, "\", \""), names.known().begin()->second,
      names.are_all_known() ? "if they are the same, give their names in the model's order"
                            : "give all of its names");
  return classes;
}

double share(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

Json label_figures(const Results& results, const ClassNames& names) {
  constexpr int64_t kExamples = 12, kPictures = 900;
  std::map<int64_t, std::pair<int64_t, Least>> seen;
  Least doubtful(kExtremes);
  for_each_ranking(
      results, "", [&](int64_t row, auto classes, double score, auto* /*truths*/, int64_t /*at*/) {
        auto& [count, sample] = seen.try_emplace(classes[0], 0, Least(kExamples)).first->second;
        ++count;
        sample.offer({Least::at_random(row), row, score});
        doubtful.offer({score, row, score, classes[0]});
      });
  Json list = Json::array();
  for (const auto& [index, found] : seen)
    list.push_back({{"index", index},
                    {"name", names[index]},
                    {"count", found.first},
                    {"examples", Json::array()}});
  list = most_frequent(std::move(list), kMostClasses);
  // The classes take a picture each in turn, the most frequent first.
  for (int64_t turn = 0, left = kPictures; turn < kExamples; ++turn) {
    for (Json& one : list) {
      const std::vector<Least::Entry> sample = seen.at(one["index"]).second.sorted();
      if (turn < std::ssize(sample) && left-- > 0)
        one["examples"].push_back({{"row", sample[turn].row}, {"score", sample[turn].score}});
    }
  }
  Json figures = {
      {"class_count", seen.size()}, {"classes", std::move(list)}, {"least_certain", Json::array()}};
  for (const Least::Entry& one : doubtful.sorted())
    figures["least_certain"].push_back(
        {{"row", one.row}, {"label", names[one.label]}, {"score", one.score}});
  return figures;
}

Json accuracy_figures(const Results& results, const ClassNames& names, const std::string& truth,
                      Page& page) {
  constexpr size_t kConfusions = 20, kTop = 5;
  struct Counts {
    int64_t support = 0;
    int64_t predicted = 0;
    int64_t right = 0;
  };
  const auto matched = match_truths(results, names, truth, page);
  std::map<int64_t, Counts> counts;
  std::map<std::pair<int64_t, int64_t>, int64_t> confusions;
  Least mistakes(kExtremes);
  int64_t rows = 0, unlabelled = 0, right = 0, among_top = 0;
  size_t depth = kTop;
  for_each_ranking(
      results, truth,
      [&](int64_t row, std::span<const int64_t> classes, double score, auto* truths, int64_t at) {
        const auto found = matched.find(truths->GetView(at));
        if (found == matched.end()) return void(++unlabelled);
        const int64_t wanted = found->second;
        ++rows;
        ++counts[wanted].support;
        ++counts[classes[0]].predicted;
        depth = std::min(depth, classes.size());
        among_top +=
            std::ranges::count(classes.first(std::min(kTop, classes.size())), wanted) > 0 ? 1 : 0;
        if (classes[0] == wanted) {
          ++right;
          ++counts[wanted].right;
          return;
        }
        ++confusions[{wanted, classes[0]}];
        mistakes.offer({-score, row, score, classes[0], wanted});
      });
  require(rows > 0, "no row has both a result and a value in column \"{}\"", truth);

  // With fewer classes than five, all of them are the top five.
  const bool has_top = depth == kTop || (names.are_all_known() && depth == names.known().size());
  Json classes = Json::array(), pairs = Json::array(), worst = Json::array();
  for (const auto& [index, own] : counts) {
    classes.push_back({{"name", names[index]},
                       {"support", own.support},
                       {"predicted", own.predicted},
                       {"precision", share(own.right, own.predicted)},
                       {"recall", share(own.right, own.support)}});
  }
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> ranked(confusions.begin(),
                                                                      confusions.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.second; });
  for (const auto& [pair, count] : std::span(ranked).first(std::min(kConfusions, ranked.size())))
    pairs.push_back(
        {{"truth", names[pair.first]}, {"label", names[pair.second]}, {"count", count}});
  for (const Least::Entry& one : mistakes.sorted())
    worst.push_back({{"row", one.row},
                     {"truth", names[one.truth]},
                     {"label", names[one.label]},
                     {"score", one.score}});
  return {{"column", dataset::to_utf8(truth)},
          {"rows", rows},
          {"without_truth", unlabelled},
          {"top1", share(right, rows)},
          {"top5", has_top ? Json(share(among_top, rows)) : Json()},
          {"classes", most_frequent(std::move(classes), kMostClasses, "support")},
          {"confusions", std::move(pairs)},
          {"mistakes", std::move(worst)}};
}

}  // namespace smalti::results
