// Finding the images that rows of results were made from, and making them small.
#pragma once

#include <map>

#include "results/queries.h"
#include "results/results.h"
#include "smalti/image.h"

namespace smalti::results {

std::string data_url(std::string_view type, std::string_view bytes);

/// No larger than it is.
image::Size fitted(image::Size size, int64_t side);

struct Thumbnails {
  int64_t side = 0;
  /// Of one JPEG file.
  int64_t most_bytes = 0;
  bool heeds_exif = true;

  /// Its "url", and the original's "width" and "height". Throws if the image is damaged.
  Json of(const dataset::Blob& blob) const;
};

/// The dataset that the results are of.
class Originals {
 public:
  /// Throws only if the query names a dataset that cannot be opened.
  Originals(const Results& results, const Query& query);

  /// Null if it cannot be had, and then this says why.
  const dataset::Source* source() const { return dataset_ ? &source_of(*dataset_) : nullptr; }
  const std::string& absence() const { return absence_; }

  /// By row, for those of the ascending `rows` whose images are still as the job read them.
  std::map<int64_t, Json> pictures(const std::vector<int64_t>& rows,
                                   const Thumbnails& thumbnails) const;

 private:
  void open_recorded();
  /// Each one's row in the dataset, or -1.
  std::vector<int64_t> find(const std::vector<int64_t>& rows) const;

  const Results& results_;
  int threads_;
  Json origin_;
  std::vector<job::RowKey> keys_;
  std::optional<Dataset> dataset_;
  std::string absence_;
};

}  // namespace smalti::results
