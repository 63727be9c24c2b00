// A mask at the original's size, from a map of scores or of classes.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "base/fail.h"
#include "image/codecs/encoder.h"
#include "predict/tasks/task.h"
#include "predict/tasks/top_k.h"

namespace smalti::job {
namespace {

/// Where one of the original's rows or columns falls between two of the map's.
struct Between {
  int64_t first;
  int64_t second;
  float weight;

  int64_t nearest() const { return weight < 0.5F ? first : second; }
};

std::vector<Between> places(int64_t original, double scale, double offset, int64_t input,
                            int64_t map) {
  std::vector<Between> all(original);
  for (int64_t i = 0; i < original; ++i) {
    const double centre = ((i + 0.5) * scale + offset) * map / input;
    const double place = std::clamp(centre - 0.5, 0.0, map - 1.0);
    const auto first = static_cast<int64_t>(place);
    all[i] = {first, std::min(first + 1, map - 1), static_cast<float>(place - first)};
  }
  return all;
}

/// The best class after a bilinear resize, without ever holding the resized scores.
template <class Index>
void best_classes(const Tensor& map, std::span<const Between> rows,
                  std::span<const Between> columns, Index* mask) {
  const int64_t classes = map.shape()[0];
  const int64_t height = map.shape()[1];
  const int64_t width = map.shape()[2];
  const float* scores = map.values<float>().data();
  std::vector<float> line(classes * width);
  std::vector<float> most(width);
  std::vector<int32_t> best(width);
  for (const Between& row : rows) {
    std::ranges::fill(most, -INFINITY);
    for (int32_t index = 0; index < classes; ++index) {
      const float* above = scores + (index * height + row.first) * width;
      const float* below = scores + (index * height + row.second) * width;
      for (int64_t x = 0; x < width; ++x) {
        const float score = line[index * width + x] =
            above[x] * (1 - row.weight) + below[x] * row.weight;
        best[x] = score > most[x] ? index : best[x];
        most[x] = std::max(most[x], score);
      }
    }
    for (const auto& [left, right, weight] : columns) {
      int32_t winner = best[left];
      // A class that is best on both sides is best between them.
      if (winner != best[right]) {
        float top = -INFINITY;
        for (int32_t index = 0; index < classes; ++index) {
          const float score =
              line[index * width + left] * (1 - weight) + line[index * width + right] * weight;
          if (score > top) std::tie(top, winner) = std::pair(score, index);
        }
      }
      *mask++ = static_cast<Index>(winner);
    }
  }
}

void nearest_classes(const Tensor& map, std::span<const Between> rows,
                     std::span<const Between> columns, uint8_t* mask) {
  const std::vector<double> classes = as_doubles(map);
  for (const double index : classes)
    require(index >= 0 && index <= UINT8_MAX, "expected classes from 0 to 255, but got {}", index);
  for (const Between& row : rows) {
    for (const Between& column : columns)
      *mask++ =
          static_cast<uint8_t>(classes[row.nearest() * map.shape().back() + column.nearest()]);
  }
}

}  // namespace

Task segment(const TaskInputs& inputs) {
  const RowValue& output = inputs.only_output();
  const Shape shape = output.shape.value_or(Shape());
  const bool has_scores = output.dtype == DType::kFloat32 && shape.size() == 3 && shape[0] > 1 &&
                          shape[0] <= UINT16_MAX;
  const bool has_classes =
      !is_real(output.dtype) && (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1));
  require(has_scores || has_classes,
          "segment needs float32 scores as [classes, height, width] or whole numbers as [height, "
          "width], but output \"{}\" is {} for each image",
          output.name, describe(output.dtype, shape));
  if (has_scores) inputs.check_labels(shape[0]);
  const bool is_wide = has_scores && shape[0] > UINT8_MAX + 1;
  const Frame frame(inputs);
  const auto finish = [=](const std::vector<Tensor>& outputs, const Geometry& at) {
    const Tensor& map = outputs.front();
    require(map.size() > 0 && map.shape().size() == shape.size() &&
                (!has_scores || map.shape()[0] == shape[0]),
            "the map is {}", describe(map.dtype(), map.shape()));
    const image::Size input = frame.size(at);
    const auto rows =
        places(at.height, at.scale_y, at.offset_y, input.height, map.shape().end()[-2]);
    const auto columns = places(at.width, at.scale_x, at.offset_x, input.width, map.shape().back());
    Tensor mask(is_wide ? DType::kUint16 : DType::kUint8, {at.height, at.width});
    if (is_wide) {
      best_classes(map, rows, columns, mask.values<uint16_t>().data());
    } else {
      (has_scores ? best_classes<uint8_t> : nearest_classes)(map, rows, columns,
                                                             mask.values<uint8_t>().data());
    }
    const std::string png = image::encode(mask, {.is_flat = true});
    return std::vector{Tensor(DType::kUint8, {std::ssize(png)}, png.data()).clone()};
  };
  return {{{"mask", DType::kUint8, Shape{-1}, Form::kBytes}}, finish};
}

}  // namespace smalti::job
