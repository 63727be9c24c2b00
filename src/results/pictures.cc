#include "results/pictures.h"

#include <arrow/util/base64.h>

#include <algorithm>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/opening/open.h"
#include "dataset/schema/columns.h"
#include "dataset/text.h"
#include "image/codecs/decoder.h"
#include "image/codecs/encoder.h"
#include "predict/job.h"
#include "threads/pool.h"

namespace smalti::results {
namespace {

using dataset::Blob;

/// RGB, at about the size wanted, and the size that it had.
std::pair<Tensor, image::Size> rough_pixels(const Blob& blob, int64_t side, bool heeds_exif) {
  if (blob.array || !image::is_image(blob.bytes)) {
    Tensor pixels = dataset::decode_image(blob);
    return {pixels, image::pixels_of(pixels).size};
  }
  const auto decoder = image::open_image(blob.text());
  const image::Orientation orientation = heeds_exif ? decoder->orientation() : image::Orientation{};
  const image::Size original = orientation.turn(decoder->size());
  decoder->reduce_towards(fitted(decoder->size(), side));
  image::Workspace workspace;
  const image::Pixels upright =
      orientation.turn(decoder->decode(image::Region::all_of(decoder->size()), workspace));
  Tensor pixels(DType::kUint8, {upright.size.height, upright.size.width, 3});
  image::copy_as_rgb(upright, pixels.values<uint8_t>().data());
  return {pixels, original};
}

class Shrinking final : public dataset::RowProcessor {
 public:
  /// It fills `pictures`. A checksum of 0 takes any image.
  Shrinking(const Thumbnails& thumbnails, std::span<const uint64_t> checksums,
            std::span<Json> pictures)
      : thumbnails_(thumbnails), checksums_(checksums), pictures_(pictures) {}

  int64_t batch() const override { return 1; }
  int64_t working_bytes(std::span<const Blob> blobs) const override {
    return dataset::decoding_bytes({.dtype = "uint8", .codec = "image"}, blobs[0]);
  }

  std::vector<dataset::Row> process(std::span<const Blob> blobs, Range positions,
                                    dataset::StageClock& /*clock*/) const override {
    const uint64_t wanted = checksums_[positions.begin];
    if (wanted == 0 || wanted == job::RowKey::of(blobs).checksum)
      fault_in_data([&] { pictures_[positions.begin] = thumbnails_.of(blobs[0]); });
    return {{}};
  }

 private:
  const Thumbnails& thumbnails_;
  std::span<const uint64_t> checksums_;
  std::span<Json> pictures_;
};

}  // namespace

std::string data_url(std::string_view type, std::string_view bytes) {
  return fmt::format("data:image/{};base64,{}", type, arrow::util::base64_encode(bytes));
}

image::Size fitted(image::Size size, int64_t side) {
  const int64_t longer = std::max({size.width, size.height, side});
  return {std::max<int64_t>(size.width * side / longer, 1),
          std::max<int64_t>(size.height * side / longer, 1)};
}

Json Thumbnails::of(const Blob& blob) const {
  constexpr int kQuality = 78;
  const auto [pixels, original] = rough_pixels(blob, side, heeds_exif);
  for (int64_t tried = side;; tried = tried * 4 / 5) {
    const std::string file =
        image::encode(image::resize(pixels, fitted(original, tried), image::Filter::kBicubic),
                      {image::Encoding::kJpeg, kQuality});
    if (std::ssize(file) <= most_bytes || tried < 16)
      return {
          {"url", data_url("jpeg", file)}, {"width", original.width}, {"height", original.height}};
  }
}

Originals::Originals(const Results& results, const Query& query)
    : results_(results),
      threads_(threads::resolve_threads(query.threads)),
      origin_(results.record(job::kDatasetKey)),
      keys_(results.keys()),
      dataset_(query.opened) {
  if (!origin_.is_object()) origin_ = Json::object();
  if (!dataset_ && query.dataset.empty()) open_recorded();
  if (dataset_ || query.dataset.empty()) return;
  DatasetOptions options = query.dataset_options;
  // The folder may be that of the job's split, or one above it.
  if (fault_in_data([&] { dataset_ = Dataset::open_all(query.dataset, options); }).empty()) return;
  if (options.split.empty()) options.split = origin_.value("split", "");
  if (options.format.empty()) options.format = origin_.value("format", "");
  dataset_ = Dataset::open_all(query.dataset, options);
}

/// A stranger's output may name any folder. Its checksums see to it that the page shows only images
/// that its writer had, and nothing is fetched for it.
void Originals::open_recorded() {
  const auto names = origin_.value("locations", std::vector<std::string>());
  if (names.empty() || keys_.empty()) {
    absence_ = "the output does not record its images";
    return;
  }
  const auto is_remote = [](const std::string& name) {
    return name.find(':') != name.npos &&
           (name.find('{') != name.npos || (dataset::is_uri(name) && !name.starts_with("file:")));
  };
  if (std::ranges::any_of(names, is_remote)) {
    absence_ = fmt::format("the images are not on this machine, but at {}", names[0]);
    return;
  }
  try {
    dataset_ =
        dataset_of(dataset::open_files({names.begin(), names.end()},
                                       {origin_.value("split", ""), origin_.value("image_root", ""),
                                        origin_.value("schema", ""), origin_.value("format", "")},
                                       origin_.value("folder", "")));
  } catch (const CancelledError&) {
    throw;
  } catch (const Error& error) {
    absence_ = error.what();
  }
}

std::vector<int64_t> Originals::find(const std::vector<int64_t>& rows) const {
  const dataset::Source& images = *source();
  const std::string column = results_.name_column();
  dataset::ColumnPath path;
  if (!column.empty()) fault_in_data([&] { path = dataset::find_column(images.schema(), column); });
  // A row's number is to be trusted if a checksum will confirm it, or if nothing else is known.
  const bool has_numbers = !keys_.empty() || (path.empty() && images.rows() == results_.rows());
  const Json first = origin_.value("first_row", Json());
  const int64_t offset = first.is_number_unsigned() && !keys_.empty()
                             ? std::min(first.get<uint64_t>(), uint64_t{1} << 60)
                             : 0;
  std::vector<int64_t> found;
  found.reserve(rows.size());
  for (const int64_t row : rows)
    found.push_back(has_numbers && row + offset < images.rows() ? row + offset : -1);
  if (path.empty()) return found;

  std::unordered_multimap<std::string, size_t> wanted;
  results_.pick(rows, {column}, [&](int64_t at, const Columns& read) {
    const auto names = as_texts(*read.arrays[0]);
    for (int64_t row = 0; row < read.rows; ++row) {
      if (!names->GetView(row).empty()) wanted.emplace(names->GetView(row), at + row);
    }
  });
  // Where a name repeats, only the row of the same number is sure to be the one.
  std::vector<int> matches(rows.size());
  std::vector<int64_t> named = found;
  scan(images, {path}, [&](int64_t at, const Columns& read) {
    const auto names = as_texts(*read.arrays[0]);
    for (int64_t row = at; row < at + read.rows; ++row) {
      for (auto [one, end] = wanted.equal_range(names->GetString(row - at)); one != end; ++one) {
        const size_t index = one->second;
        if (matches[index]++ == 0 || row == rows[index] + offset) {
          named[index] = row;
        } else if (named[index] != rows[index] + offset) {
          named[index] = found[index];
        }
      }
    }
  });
  return named;
}

std::map<int64_t, Json> Originals::pictures(const std::vector<int64_t>& rows,
                                            const Thumbnails& thumbnails) const {
  if (!dataset_) return {};
  const dataset::Source& images = *source();
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (size_t index = 0; const int64_t found : find(rows)) {
    const int64_t row = rows[index++];
    if (found >= 0 && (keys_.empty() || keys_[row].checksum != 0)) pairs.emplace_back(found, row);
  }
  std::ranges::sort(pairs);
  std::vector<int64_t> order;
  std::vector<uint64_t> checksums;
  for (const auto& [found, row] : pairs) {
    order.push_back(found);
    checksums.push_back(keys_.empty() ? 0 : keys_[row].checksum);
  }
  dataset::ColumnPath column;
  if (!fault_in_data([&] {
         column = dataset::choose_image_column(images, origin_.value("image", ""));
       }).empty())
    column = dataset::choose_image_column(images, "");

  std::vector<Json> made(pairs.size());
  const Shrinking shrinking(thumbnails, checksums, made);
  dataset::StageClock clock;
  dataset::Pipeline pipeline(images, shrinking, clock,
                             {.blobs = {column},
                              .order = dataset::Order(std::move(order), /*window=*/1),
                              .workers = threads_,
                              .memory_budget = dataset::memory_budget_for({}, threads_)});
  for (size_t done = 0; done < made.size(); done += pipeline.take(std::ssize(made)).size())
    Interruption::check();
  std::map<int64_t, Json> by_row;
  for (size_t index = 0; index < made.size(); ++index) {
    if (!made[index].is_null()) by_row[pairs[index].second] = std::move(made[index]);
  }
  return by_row;
}

}  // namespace smalti::results
