// Boxes from a DETR's queries, or from the head of one of Ultralytics' detectors.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "image/recipe/recipe.h"
#include "ops/math/box.h"
#include "predict/feeds.h"
#include "predict/tasks/task.h"
#include "predict/tasks/top_k.h"
#include "predict/tasks/ultralytics.h"

namespace smalti::job {
namespace {

using ops::Box;

struct Detection {
  /// In the pixels of the model's input.
  Box box;
  float score;
  int64_t index;
};
using Detections = std::vector<Detection>;
using Decoder = std::function<Detections(const std::vector<Tensor>&, image::Size)>;

void sort_by_score(Detections& found) {
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
}

/// Logits [queries, classes + 1], whose last is "no object", and centres and sizes from 0 to 1.
Detections from_queries(const std::vector<Tensor>& outputs, image::Size input, double threshold) {
  const int64_t width = outputs[0].shape().back();
  const std::vector<double> logits = as_doubles(outputs[0]);
  const std::vector<double> boxes = as_doubles(outputs[1]);
  require(width > 1 && std::ssize(boxes) == outputs[0].size() / width * 4,
          "expected a box for each query");
  Detections found;
  for (int64_t query = 0; query < outputs[0].size() / width; ++query) {
    const std::span row(logits.data() + query * width, width);
    const auto best = std::max_element(row.begin(), row.end() - 1);
    double total = 0;
    for (const double logit : row) total += std::exp(logit - *best);
    if (!std::isgreater(1 / total, threshold)) continue;
    const double* box = &boxes[query * 4];
    found.push_back({Box::around(box[0] * input.width, box[1] * input.height,
                                 box[2] * input.width / 2, box[3] * input.height / 2),
                     static_cast<float>(1 / total), best - row.begin()});
  }
  sort_by_score(found);
  return found;
}

/// [4 + classes, anchors]: centres and sizes in pixels, and probabilities. Of the boxes of a class
/// that overlap, the best stays. The limits are Ultralytics' own.
Detections from_anchors(const Tensor& head, double threshold) {
  constexpr float kMostOverlap = 0.7F;
  constexpr size_t kMostDetections = 300;
  const int64_t anchors = head.shape().back();
  const std::vector<double> values = as_doubles(head);
  Detections candidates;
  for (int64_t anchor = 0; anchor < anchors; ++anchor) {
    const auto at = [&](int64_t field) {
      return static_cast<float>(values[field * anchors + anchor]);
    };
    int64_t best = 4;
    for (int64_t field = 5; field < head.size() / anchors; ++field) {
      if (at(field) > at(best)) best = field;
    }
    if (at(best) > threshold)
      candidates.push_back({Box::around(at(0), at(1), at(2) / 2, at(3) / 2), at(best), best - 4});
  }
  sort_by_score(candidates);
  Detections kept;
  for (const Detection& one : candidates) {
    const auto hides = [&](const Detection& better) {
      return better.index == one.index &&
             intersection_over_union(better.box, one.box) > kMostOverlap;
    };
    if (kept.size() < kMostDetections && std::ranges::none_of(kept, hides)) kept.push_back(one);
  }
  return kept;
}

/// [boxes, 6]: corners in pixels, a probability and a class.
Detections from_final_boxes(const Tensor& head, double threshold, size_t labels) {
  const std::vector<double> values = as_doubles(head);
  Detections found;
  for (size_t first = 0; first < values.size(); first += 6) {
    const auto at = [&](size_t field) { return static_cast<float>(values[first + field]); };
    if (!std::isgreater(at(4), threshold)) continue;
    require(at(5) >= 0 && at(5) < (labels > 0 ? labels : INT32_MAX), "a box has the class {}",
            at(5));
    found.push_back({{at(0), at(1), at(2), at(3)}, at(4), static_cast<int64_t>(at(5))});
  }
  sort_by_score(found);
  return found;
}

Decoder decoder_for(const TaskInputs& inputs) {
  const auto shape_of = [&](size_t output) {
    return inputs.outputs[output].shape.value_or(Shape());
  };
  const Shape first = shape_of(0);
  const std::optional<double> given = inputs.options.threshold;
  if (inputs.outputs.size() == 2 && first.size() == 2 && shape_of(1) == Shape{first[0], 4}) {
    // Later kinds of DETR have no class for "no object", and score each class by itself.
    const std::string& family =
        inputs.model.info().card ? inputs.model.info().card->architecture : "detr";
    if (family != "detr" && family != "table-transformer" && family != "yolos")
      fail<UnsupportedError>("detect does not know how \"{}\" scores its boxes", family);
    require(inputs.recipe->fit != image::Fit::kLetterbox,
            "a DETR loses objects in a padded image; give its recipe no size, or the fit stretch");
    inputs.check_labels(first[1] - 1);
    return
        [threshold = given.value_or(0.5)](const std::vector<Tensor>& outputs, image::Size input) {
          return from_queries(outputs, input, threshold);
        };
  }
  // The heads that also give masks, poses or angles have the same shape, with more fields.
  const std::string task = ultralytics::task_of(inputs.model.info());
  const bool gives_more = !task.empty() && task != "detect";
  const double threshold = given.value_or(0.25);
  if (!gives_more && first.size() == 2 && first[1] == 6 &&
      ultralytics::gives_final_boxes(inputs.model.info())) {
    return [=, labels = inputs.options.labels.size()](const std::vector<Tensor>& outputs,
                                                      image::Size) {
      return from_final_boxes(outputs[0], threshold, labels);
    };
  }
  if (inputs.outputs.size() != 1 || first.size() != 2 || first[0] <= 4 || first[0] >= first[1] ||
      gives_more) {
    fail<UnsupportedError>(
        "detect needs DETR's logits and pred_boxes, or a head of [4 + classes, anchors] as "
        "Ultralytics exports for detection, but the model gives {}",
        describe_all(inputs.model.outputs()));
  }
  inputs.check_labels(first[0] - 4);
  return [=](const std::vector<Tensor>& outputs, image::Size) {
    return from_anchors(outputs[0], threshold);
  };
}

}  // namespace

Task detect(const TaskInputs& inputs) {
  const double threshold = inputs.options.threshold.value_or(0);
  require(threshold >= 0 && threshold <= 1, "the threshold must be from 0 to 1, but is {}",
          threshold);
  Task task = {{{"boxes", DType::kFloat32, Shape{-1, 4}, Form::kBoxes},
                {"scores", DType::kFloat32, Shape{-1}},
                {"class_indices", DType::kInt64, Shape{-1}}}};
  const int64_t labels = std::ssize(inputs.options.labels);
  if (labels > 0) task.columns.push_back({"class_labels", DType::kInt64, Shape{-1}, Form::kLabels});
  const Frame frame(inputs);
  task.finish = [=, decode = decoder_for(inputs)](const std::vector<Tensor>& outputs,
                                                  const Geometry& at) {
    const Detections found = decode(outputs, frame.size(at));
    const int64_t count = std::ssize(found);
    Tensor boxes(DType::kFloat32, {count, 4});
    Tensor scores(DType::kFloat32, {count});
    Tensor indices(DType::kInt64, {count});
    const auto x = [&](float value) {
      return static_cast<float>((value - at.offset_x) / at.scale_x);
    };
    const auto y = [&](float value) {
      return static_cast<float>((value - at.offset_y) / at.scale_y);
    };
    for (int64_t i = 0; i < count; ++i) {
      const auto& [box, score, index] = found[i];
      Box{x(box.left), y(box.top), x(box.right), y(box.bottom)}
          .within(at.width, at.height)
          .store(&boxes.values<float>()[i * 4]);
      scores.values<float>()[i] = score;
      indices.values<int64_t>()[i] = index;
    }
    return std::vector{boxes, scores, indices, indices};
  };
  return task;
}

}  // namespace smalti::job
