#include "dataset/read/decoding.h"

#include <algorithm>

#include "base/fail.h"
#include "dataset/blobs/blob_codec.h"

namespace smalti::dataset {

Decoding::Decoding(const Source& source, const BlockPool& pool, Options options)
    : source_(source), pool_(pool), options_(std::move(options)) {}

int64_t Decoding::batch() const {
  // Small rows go together, so that handing them over does not cost more than decoding them.
  constexpr double kTaskBytes = 16 << 10;
  constexpr double kMostRows = 16;
  constexpr int64_t kPlainRows = 1024;
  if (outputs().empty()) return kPlainRows;
  const double rows = kTaskBytes / (source_.contents().row_bytes() + 1);
  return static_cast<int64_t>(std::clamp(rows, 1.0, kMostRows));
}

int64_t Decoding::working_bytes(std::span<const Blob> blobs) const {
  int64_t bytes = 0;
  for (size_t index = 0; index < blobs.size(); ++index) {
    const Output& output = outputs()[index % outputs().size()];
    bytes += output.recipe ? static_cast<int64_t>(output.recipe->working_bytes(blobs[index].bytes))
                           : decoding_bytes(output.field, blobs[index]);
  }
  return bytes;
}

std::vector<Tensor> Decoding::places_for(int64_t position) const {
  std::vector<Tensor> places(outputs().size());
  if (options_.batch_size == 0) return places;
  const int64_t slot = (position - options_.first_position) % options_.batch_size;
  const int64_t rows = std::min(options_.batch_size, options_.order.size() - (position - slot));
  const std::lock_guard lock(mutex_);
  OpenBatch& batch = open_.try_emplace(position - slot, OpenBatch{{}, rows}).first->second;
  batch.tensors.resize(places.size());
  for (size_t column = 0; column < places.size(); ++column) {
    const Output& output = outputs()[column];
    if (!output.is_fixed()) continue;
    std::shared_ptr<Tensor>& all = batch.tensors[column];
    if (!all) {
      Shape shape = output.shape();
      shape.insert(shape.begin(), rows);
      all = std::make_shared<Tensor>(pool_.tensor(output.dtype(), std::move(shape)));
    }
    const std::byte* place = static_cast<std::byte*>(all->data()) + all->size_bytes() / rows * slot;
    places[column] = Tensor(output.dtype(), output.shape(), place, all);
  }
  if (--batch.rows_left == 0) open_.erase(position - slot);
  return places;
}

Tensor Decoding::decode(const Output& output, const Blob& blob, const Tensor& place,
                        int64_t position) const {
  const auto allocate = [&](DType dtype, const Shape& shape) {
    return is_null(place) ? pool_.tensor(dtype, shape) : place;
  };
  if (!output.recipe) return blob.is_null ? Tensor() : decode_blob(output.field, blob, allocate);
  const auto row = static_cast<uint64_t>(source_.origin(options_.order.row_at(position)));
  const Draw draw{options_.seed, options_.epoch, row};
  Tensor sample = allocate(output.dtype(), output.shape());
  preprocess_blob(*output.recipe, output.field, blob, {sample.data()}, nullptr, draw);
  return sample;
}

std::vector<Row> Decoding::process(std::span<const Blob> blobs, Range positions,
                                   StageClock& /*clock*/) const {
  std::vector<Row> rows(positions.size());
  const size_t columns = outputs().size();
  for (int64_t index = 0; columns > 0 && index < positions.size(); ++index) {
    Row& row = rows[index];
    row.values = places_for(positions.begin + index);
    for (size_t column = 0; column < columns && row.error.empty(); ++column) {
      const Output& output = outputs()[column];
      const std::string fault = fault_in_data([&] {
        row.values[column] = decode(output, blobs[index * columns + column], row.values[column],
                                    positions.begin + index);
      });
      if (!fault.empty()) row.error = fmt::format("column \"{}\": {}", output.field.name, fault);
    }
  }
  return rows;
}

}  // namespace smalti::dataset
