// Where each of a model's inputs comes from: the images, through a recipe, or a column of numbers.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/read/pipeline.h"
#include "image/device.h"
#include "smalti/error.h"
#include "smalti/predict.h"

namespace smalti::job {

/// An input has no column of numbers, and there is no recipe to make it from images.
class NoRecipeError : public InvalidInputError {
 public:
  using InvalidInputError::InvalidInputError;
};

class Feeds {
 public:
  /// Throws if the model, the dataset and the recipe do not fit together.
  Feeds(const Model& model, const dataset::Source& source, std::optional<Preprocess> recipe,
        const PredictOptions& options);

  /// One for each input.
  std::vector<dataset::ColumnPath> columns() const;
  /// Each input, and the column that feeds it.
  std::string summary() const;
  /// The images' column or, without a recipe, the first input's.
  const dataset::ColumnPath& main_column() const { return feeds_[image_.value_or(0)].column; }
  bool is_images_alone() const { return image_ && feeds_.size() == 1; }

  /// Absent if the model takes one row with no batch axis.
  const std::optional<Dimension>& batch_axis() const { return batch_axis_; }
  /// Of one row, in the inputs whose size does not vary.
  int64_t fixed_bytes() const;
  int64_t working_bytes(std::span<const dataset::Blob> blobs) const;

  /// Room for `batch` rows. An input whose size varies takes one row, and is made by `fill`.
  std::vector<Tensor> new_inputs(int64_t batch) const;
  /// Null unless an input takes images of one size.
  std::unique_ptr<image::DeviceBatch> new_device_batch(const Gpu& gpu, int64_t batch) const;

  /// Inputs that are being filled. If there is a device's batch, the images go there.
  struct Batch {
    std::vector<Tensor> inputs;
    image::DeviceBatch* images = nullptr;
  };
  /// Puts one row's blobs into the batch. Returns the row's error, if it has one.
  std::string fill(std::span<const dataset::Blob> blobs, Batch& batch, int64_t row,
                   Geometry& geometry, dataset::StageClock& clock) const;
  void fill_with_zeros(Batch& batch, int64_t row) const;
  /// Waits for the device, and makes the images' input point into its memory.
  void finish(Batch& batch) const;
  /// Whether every input has the same shape for all rows.
  bool has_fixed_shapes() const;
  /// Up to `count` batches, each of one of the dataset's first good rows over and over. If the
  /// shapes vary, no two have the same.
  std::vector<std::vector<Tensor>> examples(int64_t batch, size_t count) const;

  /// Such batches for a seeded sample of good rows, from all over the whole dataset. Parts 0 and 1
  /// have no row in common.
  std::vector<std::vector<Tensor>> sample(int64_t batch, int64_t part) const;

 private:
  struct Feed {
    ValueInfo input;
    dataset::ColumnPath column;
    dataset::Field field;
    bool has_batch_axis = false;
    /// One row's shape, with kAnySize where it is free. Absent if the model states no rank.
    std::optional<Shape> sample;
    /// Absent if that has a free size.
    std::optional<size_t> sample_bytes;
  };

  /// Shows `take` a batch of each good one of the whole dataset's `rows`, while it returns true.
  void visit_rows(const std::vector<int64_t>& rows, int64_t batch,
                  FunctionRef<bool(std::vector<Tensor>)> take) const;
  void choose_columns(const Model& model, const PredictOptions& options);
  void fit(Feed& feed, bool is_image);
  static void put_numbers(const Feed& feed, const dataset::Blob& blob, Tensor& input, int64_t row);

  const dataset::Source& source_;
  std::optional<Preprocess> recipe_;
  std::vector<Feed> feeds_;
  std::optional<size_t> image_;
  std::optional<Dimension> batch_axis_;
};

/// Such as: "x" float32[n,3], "y" int64[n].
std::string describe_all(const std::vector<ValueInfo>& values);

}  // namespace smalti::job
