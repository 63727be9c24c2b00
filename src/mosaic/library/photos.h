// A dataset as a list of named photos. Only this knows how datasets are read.
#pragma once

#include <span>

#include "image/codecs/decoder.h"
#include "mosaic/ticker.h"

namespace smalti::mosaic {

/// One row's image, as it is stored.
class Photo {
 public:
  /// Throws if the row has no image, or its header is damaged.
  virtual std::unique_ptr<image::Decoder> open() const = 0;
  virtual int64_t bytes() const = 0;

 protected:
  ~Photo() = default;
};

class Photos {
 public:
  /// `column` may be empty if the dataset has only one of images.
  Photos(Dataset dataset, const std::string& column);

  const Dataset& dataset() const { return dataset_; }
  std::string column() const;
  int64_t size() const { return dataset_.size(); }
  /// For each row, its image's path if it has one, and else its place in the dataset.
  std::vector<std::string> names() const;
  /// The file that is this row, if one is.
  std::optional<std::filesystem::path> file_of(int64_t row) const;
  std::filesystem::path first_file() const;

  /// A column's values as text. A null is empty.
  std::vector<std::string> texts(const std::vector<std::string>& column) const;
  /// A value of the table's metadata, or nothing.
  std::string metadata(const std::string& key) const;

  /// Calls use(index, photo) on the pool for each of the rising `rows`, while the calling thread
  /// reads ahead. With `bears_loss`, a file that has gone or changed fails only its own photo.
  void for_each(std::span<const int64_t> rows, Ticker& ticker,
                FunctionRef<void(int64_t index, const Photo&)> use, bool bears_loss = false) const;

  /// Throws if `output` would replace one of the photos, or become one.
  void check_apart(const std::filesystem::path& output) const;

 private:
  Dataset dataset_;
  std::vector<std::string> column_;
};

}  // namespace smalti::mosaic
