// The report's figures for each kind of result. They cover all rows, and mention a sample.
#pragma once

#include "results/page.h"
#include "results/vectors.h"

namespace smalti::results {

/// What the model calls its classes: as the query or the metadata has them, or else as far as the
/// column `labels` shows them beside `indices`.
class ClassNames {
 public:
  ClassNames(const Results& results, const Query& query, const std::string& indices,
             const std::string& labels);

  /// "class 7" if it has none.
  std::string operator[](int64_t index) const;
  const std::map<int64_t, std::string>& known() const { return names_; }
  bool are_all_known() const { return are_all_known_; }

 private:
  std::map<int64_t, std::string> names_;
  bool are_all_known_ = false;
};

/// Those of the classes that are shown at most, by their counts.
constexpr size_t kMostClasses = 5000;

Json label_figures(const Results& results, const ClassNames& names);
Json accuracy_figures(const Results& results, const ClassNames& names, const std::string& truth,
                      Page& page);
Json box_figures(const Results& results, const ClassNames& names);
Json mask_figures(const Results& results, const ClassNames& names, int threads);
Json embedding_figures(const Vectors& vectors, std::optional<double> threshold);

/// The first `most` of a list by their "count". Ties keep their order.
Json most_frequent(Json list, size_t most, const char* count = "count");

/// Up to `count` of the rows that did not fail, in order.
std::vector<int64_t> good_sample(const Results& results, int64_t count);

}  // namespace smalti::results
