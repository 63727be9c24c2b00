// Boxes and masks.
#include <cstring>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/blobs/blob_codec.h"
#include "image/codecs/decoder.h"
#include "image/codecs/encoder.h"
#include "results/figures.h"
#include "threads/pool.h"

namespace smalti::results {
namespace {

constexpr int64_t kDrawn = 48;

/// How often each index occurs. The few words of a row that have an edge are listed first, with no
/// branch to mispredict, and what lies between them is one run.
template <class Index>
std::vector<int64_t> histogram_of(const image::Pixels& mask) {
  constexpr int64_t kInWord = sizeof(uint64_t) / sizeof(Index);
  const auto [width, height] = mask.size;
  std::vector<int64_t> counts(size_t{1} << 8 * sizeof(Index));
  std::vector<int32_t> edges(width / kInWord + 1);
  for (int64_t y = 0; y < height; ++y) {
    const auto load = [row = mask.at(0, y)](int64_t x, auto value) {
      std::memcpy(&value, row + x * sizeof(Index), sizeof value);
      return value;
    };
    int64_t x = 0, found = 0;
#pragma GCC unroll 4
    for (; x + kInWord < width; x += kInWord) {
      edges[found] = static_cast<int32_t>(x);
      found += load(x, uint64_t{}) != load(x + 1, uint64_t{}) ? 1 : 0;
    }
    int64_t start = 0;
    for (const int64_t edge : std::span(edges).first(found)) {
      counts[load(start, Index{})] += edge - start;
#pragma GCC unroll 8
      for (int64_t at = 0; at < kInWord; ++at) ++counts[load(edge + at, Index{})];
      start = edge + kInWord;
    }
    counts[load(start, Index{})] += x - start;
    for (; x < width; ++x) ++counts[load(x, Index{})];
  }
  return counts;
}

/// A mask's class indices.
class Mask {
 public:
  explicit Mask(std::string_view file) {
    const auto decoder = image::open_image(file);
    require(decoder->samples().channels == 1 && decoder->samples().bytes() <= 2,
            "expected a mask of one channel");
    pixels_ = decoder->decode_samples(workspace_);
  }

  image::Size size() const { return pixels_.size; }
  uint16_t at(int64_t x, int64_t y) const {
    const uint8_t* bytes = pixels_.at(x, y);
    return pixels_.channels == 1 ? bytes[0] : bytes[0] | bytes[1] << 8;
  }

  /// Of the picture, for each class that it has.
  std::map<int64_t, double> shares() const {
    const auto [width, height] = size();
    const std::vector<int64_t> counts =
        (pixels_.channels == 1 ? histogram_of<uint8_t> : histogram_of<uint16_t>)(pixels_);
    std::map<int64_t, double> found;
    for (int64_t index = 0; index < std::ssize(counts); ++index) {
      if (counts[index] > 0) found[index] = static_cast<double>(counts[index]) / (width * height);
    }
    return found;
  }

 private:
  image::Workspace workspace_;
  image::Pixels pixels_;
};

/// A small PNG whose values are places in its list of classes.
Json drawn_mask(const Mask& mask, const ClassNames& names) {
  constexpr size_t kMostPlaces = 255;
  Json classes = Json::array();
  for (const auto& [index, share] : mask.shares())
    classes.push_back({{"index", index}, {"name", names[index]}, {"share", share}});
  classes = most_frequent(std::move(classes), kMostPlaces, "share");
  std::vector<uint8_t> places(UINT16_MAX + 1, kMostPlaces);
  for (size_t place = 0; place < classes.size(); ++place) places[classes[place]["index"]] = place;

  // Even noise then keeps the page within its size.
  constexpr int64_t kSide = 280;
  const auto [width, height] = fitted(mask.size(), kSide);
  Tensor small(DType::kUint8, {height, width});
  for (int64_t at = 0; uint8_t & place : small.values<uint8_t>()) {
    place = places[mask.at((2 * (at % width) + 1) * mask.size().width / (2 * width),
                           (2 * (at / width) + 1) * mask.size().height / (2 * height))];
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

Json mask_figures(const Results& results, const ClassNames& names, int threads) {
  threads = threads::resolve_threads(threads);
  const auto masks = results.source().read_blobs({"mask"}, arrow::system_memory_pool());
  Json sample = Json::array();
  for (const int64_t row : good_sample(results, kDrawn))
    sample.emplace_back(drawn_mask(Mask(masks->at(row).text()), names))["row"] = row;

  int64_t rows = 0;
  std::map<int64_t, std::pair<int64_t, double>> totals;
  results.scan({"error"}, [&](int64_t first, const Columns& read) {
    constexpr int64_t kAtOnce = 256;
    for (int64_t row = 0; row < read.rows;) {
      Interruption::check();
      std::vector<dataset::Blob> files;
      for (; row < read.rows && files.size() < kAtOnce; ++row) {
        if (read.arrays[0]->IsNull(row)) files.push_back(masks->at(first + row));
      }
      rows += std::ssize(files);
      std::vector<std::map<int64_t, double>> found(files.size());
      threads::parallel_for(std::ssize(files), threads, [&](int64_t at, int /*slot*/) {
        found[at] = Mask(files[at].text()).shares();
      });
      for (const auto& shares : found) {
        for (const auto& [index, share] : shares)
          ++totals[index].first, totals[index].second += share;
      }
    }
  });
  Json classes = Json::array();
  for (const auto& [index, total] : totals) {
    classes.push_back({{"index", index},
                       {"name", names[index]},
                       {"count", total.first},
                       {"share", total.second / static_cast<double>(rows)}});
  }
  return {{"classes", most_frequent(std::move(classes), kMostClasses, "share")},
          {"sample", std::move(sample)}};
}

}  // namespace smalti::results
