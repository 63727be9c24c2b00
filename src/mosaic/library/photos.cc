#include "mosaic/library/photos.h"

#include <arrow/array/array_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>

#include "base/fail.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/blobs/npy.h"
#include "dataset/identity.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::mosaic {
namespace {

/// A batch that is read ahead ends at either of these, once each thread has a photo.
constexpr int64_t kBatchBytes = int64_t{32} << 20;
constexpr int64_t kBatchPhotos = 256;

/// For rows that hold pixels, and no image file.
class ArrayDecoder final : public image::Decoder {
 public:
  explicit ArrayDecoder(Tensor array)
      : array_(std::move(array)), pixels_(image::pixels_of(array_)) {}

  image::Size size() const override { return pixels_.size; }
  image::Orientation orientation() const override { return {}; }
  int64_t working_bytes() const override { return 0; }
  image::Pixels decode(const image::Region& region, image::Workspace& /*workspace*/) override {
    return pixels_.crop(region);
  }

 private:
  Tensor array_;
  image::Pixels pixels_;
};

class StoredPhoto final : public Photo {
 public:
  explicit StoredPhoto(dataset::Blob blob) : blob_(std::move(blob)) {}

  std::unique_ptr<image::Decoder> open() const override {
    require(blob_.error.empty(), "{}", blob_.error);
    if (blob_.array || dataset::is_npy(blob_.text()) || dataset::is_npz(blob_.text())) {
      return std::make_unique<ArrayDecoder>(dataset::decode_image(blob_));
    }
    return image::open_image(blob_.text());
  }
  int64_t bytes() const override { return std::ssize(blob_.bytes); }

 private:
  dataset::Blob blob_;
};

}  // namespace

Photos::Photos(Dataset dataset, const std::string& column)
    : dataset_(std::move(dataset)),
      column_(dataset::choose_image_column(source_of(dataset_), column)) {}

std::string Photos::column() const { return dataset::dotted(column_); }

std::vector<std::string> Photos::names() const {
  const dataset::Source& source = source_of(dataset_);
  dataset::ColumnPath beside = column_;
  beside.emplace_back("path");
  std::vector<std::string> names(size());
  for (const dataset::ColumnPath& path :
       {column_, beside, {"path"}, {"name"}, {"file_name"}, {"__key__"}}) {
    const auto field = dataset::field_at(source.schema(), path);
    if (!field || !dataset::is_text(*field->type())) continue;
    names = texts(path);
    break;
  }
  for (int64_t row = 0; row < size(); ++row) {
    names[row] = dataset::to_utf8(names[row].empty() ? source.place_of(row) : names[row]);
  }
  return names;
}

std::optional<std::filesystem::path> Photos::file_of(int64_t row) const {
  std::error_code ignored;
  std::filesystem::path place = source_of(dataset_).place_of(row);
  if (!std::filesystem::is_regular_file(place, ignored)) return std::nullopt;
  return place;
}

std::filesystem::path Photos::first_file() const {
  const std::vector<dataset::DataFile>& files = source_of(dataset_).files();
  return files.empty() ? "" : files.front().path;
}

std::vector<std::string> Photos::texts(const std::vector<std::string>& column) const {
  const dataset::Source& source = source_of(dataset_);
  require(dataset::field_at(source.schema(), column) != nullptr, "the dataset has no column \"{}\"",
          dataset::dotted(column));
  const auto cursor = source.read_columns({column});
  std::vector<std::string> texts;
  while (std::ssize(texts) < size()) {
    const dataset::Columns read = cursor->at(std::ssize(texts), size() - std::ssize(texts));
    const auto cast = dataset::value_of(arrow::compute::Cast(*read.arrays[0], arrow::utf8()));
    for (const auto text : static_cast<const arrow::StringArray&>(*cast)) {
      texts.emplace_back(text.value_or(""));
    }
  }
  return texts;
}

std::string Photos::metadata(const std::string& key) const {
  const auto& pairs = source_of(dataset_).schema().metadata();
  return pairs ? pairs->Get(key).ValueOr("") : "";
}

void Photos::check_apart(const std::filesystem::path& output) const {
  dataset::check_apart(source_of(dataset_), output);
}

void Photos::for_each(std::span<const int64_t> rows, Ticker& ticker,
                      FunctionRef<void(int64_t, const Photo&)> use, bool bears_loss) const {
  const auto cursor = source_of(dataset_).read_blobs(column_, arrow::system_memory_pool());
  const auto blob_at = [&](int64_t row) -> dataset::Blob {
    try {
      return cursor->at(row);
    } catch (const FileError& error) {
      if (!bears_loss || !source_of(dataset_).contents().blocks.empty()) throw;
      return {.error = error.what()};
    }
  };
  int64_t read = 0;
  const auto read_batch = [&](std::vector<StoredPhoto>& batch) {
    batch.clear();
    for (int64_t bytes = 0; read < std::ssize(rows); ++read) {
      const bool full = bytes >= kBatchBytes || std::ssize(batch) >= kBatchPhotos;
      if (full && std::ssize(batch) >= ticker.threads()) break;
      bytes += batch.emplace_back(blob_at(rows[read])).bytes();
      ticker.tick();
    }
  };

  std::vector<StoredPhoto> batch;
  std::vector<StoredPhoto> next;
  for (read_batch(batch); !batch.empty(); std::swap(batch, next)) {
    const int64_t first = read - std::ssize(batch);
    bool has_read = false;
    threads::parallel_for(std::ssize(batch), ticker.threads(), [&](int64_t index, int slot) {
      if (slot == 0 && !std::exchange(has_read, true)) read_batch(next);
      use(first + index, batch[index]);
      ticker.tick(slot);
    });
    if (!has_read) read_batch(next);
  }
}

}  // namespace smalti::mosaic
