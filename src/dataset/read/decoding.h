#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "dataset/read/pipeline.h"
#include "dataset/storage/block_pool.h"

namespace smalti::dataset {

/// A column to read, and what to make of it.
struct Output {
  Field field;
  std::optional<Preprocess> recipe;

  /// Whether all rows have one type and shape, which the next two give.
  bool is_fixed() const { return recipe || field.is_fixed(); }
  DType dtype() const { return recipe ? recipe->dtype() : field.element().value_or(DType::kUint8); }
  Shape shape() const { return recipe ? recipe->shape() : field.shape.value_or(Shape{}); }
};

/// A row's value where it has none.
inline bool is_null(const Tensor& value) {
  return value.data() == nullptr && value.items() == nullptr;
}

/// Decodes each row's blobs. Values of a fixed shape go straight to their places in a batch.
class Decoding final : public RowProcessor {
 public:
  struct Options {
    std::vector<Output> outputs;
    Order order;
    uint64_t seed;
    uint64_t epoch;
    /// The first batch starts here.
    int64_t first_position;
    /// If 0, each value has memory of its own.
    int64_t batch_size;
  };

  Decoding(const Source& source, const BlockPool& pool, Options options);

  const std::vector<Output>& outputs() const { return options_.outputs; }

  int64_t batch() const override;
  int64_t working_bytes(std::span<const Blob> blobs) const override;
  std::vector<Row> process(std::span<const Blob> blobs, Range positions,
                           StageClock& clock) const override;

 private:
  struct OpenBatch {
    /// For each output.
    std::vector<std::shared_ptr<Tensor>> tensors;
    int64_t rows_left = 0;
  };

  /// For each output, the row's part of its batch, or else null.
  std::vector<Tensor> places_for(int64_t position) const;
  Tensor decode(const Output& output, const Blob& blob, const Tensor& place,
                int64_t position) const;

  const Source& source_;
  const BlockPool& pool_;
  const Options options_;
  mutable std::mutex mutex_;
  /// By their first positions.
  mutable std::map<int64_t, OpenBatch> open_;
};

}  // namespace smalti::dataset
