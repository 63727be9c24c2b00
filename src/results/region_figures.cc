// Boxes and masks.
#include <cmath>

#include "base/fail.h"
#include "dataset/blobs/blob_codec.h"
#include "image/codecs/decoder.h"
#include "image/codecs/encoder.h"
#include "results/figures.h"

namespace smalti::results {
namespace {

constexpr int64_t kDrawn = 48;

/// A small PNG whose values are places in its list of classes.
Json drawn_mask(std::string_view file, const ClassNames& names) {
  constexpr size_t kMostPlaces = 255;
  const auto decoder = image::open_image(file);
  require(decoder->samples().channels == 1 && decoder->samples().bytes() <= 2,
          "expected a mask of one channel");
  image::Workspace workspace;
  const image::Pixels mask = decoder->decode_samples(workspace);
  const auto class_at = [&](int64_t x, int64_t y) {
    uint16_t index = 0;
    std::memcpy(&index, mask.at(x, y), mask.channels);
    return index;
  };
  std::vector<int64_t> pixels(UINT16_MAX + 1);
  for (int64_t y = 0; y < mask.size.height; ++y) {
    for (int64_t x = 0; x < mask.size.width; ++x) ++pixels[class_at(x, y)];
  }
  Json classes = Json::array();
  for (int64_t index = 0; index < std::ssize(pixels); ++index) {
    const double share = static_cast<double>(pixels[index]) /
                         static_cast<double>(mask.size.width * mask.size.height);
    if (share > 0) classes.push_back({{"index", index}, {"name", names[index]}, {"share", share}});
  }
  classes = most_frequent(std::move(classes), kMostPlaces, "share");
  std::vector<uint8_t> places(pixels.size(), kMostPlaces);
  for (size_t place = 0; place < classes.size(); ++place) places[classes[place]["index"]] = place;

  // Even noise then keeps the page within its size.
  constexpr int64_t kSide = 280;
  const auto [width, height] = fitted(mask.size, kSide);
  Tensor small(DType::kUint8, {height, width});
  for (int64_t at = 0; uint8_t & place : small.values<uint8_t>()) {
    place = places[class_at((2 * (at % width) + 1) * mask.size.width / (2 * width),
                            (2 * (at / width) + 1) * mask.size.height / (2 * height))];
    ++at;
  }
  return {{"classes", std::move(classes)}, {"url", data_url("png", image::encode(small))}};
}

}  // namespace

Json box_figures(const Results& results, const ClassNames& names) {
  constexpr int kSteps = 100;
  constexpr size_t kMostBoxes = 100;
  std::map<int64_t, int64_t> counts;
  std::vector<int64_t> from_score(kSteps + 1);
  int64_t empty = 0;
  results.scan({"scores", "class_indices"}, [&](int64_t /*first*/, const Columns& read) {
    const Lists<float> scores(*read.arrays[0]);
    const Lists<int64_t> classes(*read.arrays[1]);
    for (int64_t row = 0; row < read.rows; ++row) {
      empty += read.arrays[0]->IsValid(row) && scores[row].empty() ? 1 : 0;
      for (const int64_t index : classes[row]) ++counts[index];
      for (const double score : scores[row])
        ++from_score[score > 0 ? static_cast<int>(std::min(score, 1.0) * kSteps) : 0];
    }
  });
  std::partial_sum(from_score.rbegin(), from_score.rend(), from_score.rbegin());

  Json sample = Json::array();
  const std::vector<int64_t> rows = good_sample(results, kDrawn);
  results.pick(rows, {"scores", "class_indices", "boxes"}, [&](int64_t first, const Columns& read) {
    const Lists<float> scores(*read.arrays[0]), corners(*read.arrays[2], /*depth=*/2);
    const Lists<int64_t> classes(*read.arrays[1]);
    for (int64_t row = 0; row < read.rows; ++row) {
      Json boxes = Json::array();
      for (size_t at = 0; at < std::min({scores[row].size(), classes[row].size(),
                                         corners[row].size() / 4, kMostBoxes});
           ++at) {
        const std::span<const float> box = corners[row].subspan(4 * at, 4);
        boxes.push_back({{"box", std::vector(box.begin(), box.end())},
                         {"index", classes[row][at]},
                         {"label", names[classes[row][at]]},
                         {"score", scores[row][at]}});
      }
      sample.push_back({{"row", rows[first + row]}, {"boxes", std::move(boxes)}});
    }
  });
  Json classes = Json::array();
  for (const auto& [index, count] : counts)
    classes.push_back({{"index", index}, {"name", names[index]}, {"count", count}});
  return {{"count", from_score[0]},
          {"rows_without_boxes", empty},
          {"from_each_percent_of_score", from_score},
          {"classes", most_frequent(std::move(classes), kMostClasses)},
          {"sample", std::move(sample)}};
}

Json mask_figures(const Results& results, const ClassNames& names) {
  Json sample = Json::array();
  const auto masks = results.source().read_blobs({"mask"}, arrow::system_memory_pool());
  for (const int64_t row : good_sample(results, kDrawn)) {
    Json& one = sample.emplace_back(drawn_mask(masks->at(row).text(), names));
    one["row"] = row;
  }
  return {{"sample", std::move(sample)}};
}

}  // namespace smalti::results
