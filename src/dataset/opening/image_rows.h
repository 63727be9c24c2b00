// The rows of a dataset of image files: which images they are, and what is known of each.
#pragma once

#include <set>

#include "dataset/opening/splits.h"
#include "dataset/opening/survey.h"
#include "dataset/source.h"

namespace smalti::dataset {

class ImageRows {
 public:
  explicit ImageRows(Contents& contents) : contents_(contents) {}

  /// Adds the `chosen` of one location's images. Only a folder has `splits`, and gives classes.
  void add(const Listing& listing, Survey& found, const Splits* splits,
           const std::vector<bool>& chosen);

  /// Once all are added.
  ImageNotes notes();

 private:
  /// The images for the rows, in order. Those that metadata names but are missing get added.
  std::vector<size_t> join_metadata(Survey& found, const Splits* splits,
                                    const std::vector<bool>& chosen);
  void add_sidecars(Survey& found, const std::vector<size_t>& rows);
  std::shared_ptr<arrow::Table> labels();

  Contents& contents_;
  /// For each row, or empty.
  std::vector<std::string> class_of_rows_;
  std::set<std::string> classes_;
  /// The metadata of some runs of rows, by the first of them.
  std::map<int64_t, std::shared_ptr<arrow::Table>> metadata_;
  bool has_metadata_ = false;
  std::map<std::string, std::vector<int64_t>> sidecars_;
};

}  // namespace smalti::dataset
