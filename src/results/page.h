// One HTML file that needs nothing else: the files in page/, the figures as JSON, and the pictures
// of the rows that those mention. The script lays them out, and only ever adds text as text.
#pragma once

#include "base/os/staged_output.h"
#include "results/pictures.h"

namespace smalti::results {

/// Writes a page of HTML with the common style, its script and its data in their places.
void fill_page(File& file, std::string_view html, std::string_view script, std::string_view json);

class Page {
 public:
  static constexpr size_t kMostPictures = 1200;
  /// The longer side of a picture in a gallery, and of one that is drawn on.
  static constexpr int64_t kSmall = 224;
  static constexpr int64_t kLarge = 560;

  /// Claims the query's output, if it has one, so that a mistake shows before the work.
  Page(const Results& results, const Query& query);

  bool is_wanted() const { return output_.has_value(); }
  const Originals& originals();
  /// For an image that is no row's.
  static Json picture_of(std::string_view file);

  /// `kind` names the query. Returns how many pictures it has, and how many are missing and why.
  Json write(std::string_view kind, Json figures, int64_t side = kSmall);

 private:
  const Results& results_;
  const Query& query_;
  std::optional<StagedOutput> output_;
  std::optional<Originals> originals_;
};

}  // namespace smalti::results
