// MXNet's operators for anchors and boxes. Unlike ONNX's, they pad their results to a fixed shape.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/shape.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/math/box.h"

namespace smalti::ops {
namespace {

struct Candidate {
  Box box;
  float score;
  float kind;
  int64_t row;
};
using Candidates = std::span<Candidate>;

/// The `most` best, or all if that is negative, by falling score and then by row.
Candidates best(Candidates all, int64_t most) {
  const auto is_better = [](const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score > b.score : a.row < b.row;
  };
  if (most >= 0 && most < std::ssize(all)) {
    std::nth_element(all.begin(), all.begin() + most, all.end(), is_better);
    all = all.first(most);
  }
  std::sort(all.begin(), all.end(), is_better);
  return all;
}

/// Moves to the front, in order, up to `most` that no better survivor suppresses.
template <class Suppresses>
Candidates survivors(Candidates ranked, size_t most, Suppresses suppresses) {
  size_t count = 0;
  for (size_t i = 0; i < ranked.size() && count < most; ++i) {
    const auto beats = [&](const Candidate& kept) { return suppresses(kept, ranked[i]); };
    if (std::none_of(ranked.begin(), ranked.begin() + count, beats)) {
      std::swap(ranked[count++], ranked[i]);
    }
  }
  return ranked.first(count);
}

/// Emits a step that calls work(call, image, room for its candidates) for each image.
template <class Work>
void emit_by_image(Lowering& op, int64_t images, int64_t candidates, Work work) {
  Step step = {.kernel = "suppress",
               .cost = {100.0 * static_cast<double>(images * candidates)},
               .scratch_bytes = checked_bytes(DType::kUint8, {candidates, sizeof(Candidate)})};
  for (size_t i = 0; i < op.count(); ++i) step.operands.push_back(op.dense_input(i));
  for (size_t i = 0; i < op.output_count(); ++i) {
    step.operands.push_back(op.output(i, row_major(op.output_shape(i).size())));
  }
  step.run = [=](const Call& call) {
    call.for_each(images, [&](int64_t image, void* scratch) {
      work(call, image, Candidates(static_cast<Candidate*>(scratch), candidates));
    });
  };
  op.emit(std::move(step));
}

const Floats& floats(const Args& args, std::string_view name, size_t count = 0) {
  const Floats& values = args.attributes().get<Floats>(name);
  require(count == 0 || values.size() == count, "{} must have {} entries", name, count);
  return values;
}

/// MultiBoxPrior.
std::vector<Tensor> compute_anchors(const Args& args, SubgraphRunner* /*subgraphs*/) {
  require(args.rank(0) >= 4, "the rank must be 4 or more");
  const int64_t rows = args.shape(0)[2];
  const int64_t columns = args.shape(0)[3];
  const Floats& sizes = floats(args, "sizes");
  const Floats& ratios = floats(args, "ratios");
  const Floats& offsets = floats(args, "offsets", 2);
  Floats steps = floats(args, "steps", 2);
  if (steps[0] <= 0 || steps[1] <= 0) steps = {1.0F / rows, 1.0F / columns};

  std::vector<std::array<float, 2>> halves;
  const auto add = [&](float size, float ratio) {
    halves.push_back({size * rows / columns * std::sqrt(ratio) / 2, size / std::sqrt(ratio) / 2});
  };
  for (const float size : sizes) add(size, ratios[0]);
  for (size_t i = 1; i < ratios.size(); ++i) add(sizes[0], ratios[i]);

  Tensor anchors(DType::kFloat32, {1, element_count(Shape{rows, columns, std::ssize(halves)}), 4});
  float* to = anchors.values<float>().data();
  const bool clips = args.flag("clip");
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    const int64_t row = cell / columns;
    for (const auto& [half_width, half_height] : halves) {
      const Box box = Box::around((cell % columns + offsets[1]) * steps[1],
                                  (row + offsets[0]) * steps[0], half_width, half_height);
      (clips ? box.within(1, 1) : box).store(to);
      to += 4;
    }
  }
  return {anchors};
}

/// box_nms, on rows of fields.
struct Suppression {
  explicit Suppression(const Args& args)
      : most_overlap(args.real("overlap", 0)),
        least_score(args.real("least_score", 0)),
        most(args.integer("most", -1)),
        box_at(args.integer("box_at", 0)),
        score_at(args.integer("score_at", 0)),
        class_at(args.integer("class_at", -1)),
        background(static_cast<float>(args.integer("background", -1))),
        across_classes(args.flag("across_classes") || class_at < 0),
        centred_in(args.flag("centred_in")),
        centred_out(args.flag("centred_out")) {
    require(args.rank(0) >= 2, "the rank must be 2 or more");
    width = args.shape(0).back();
    require(
        box_at >= 0 && box_at + 4 <= width && score_at >= 0 && score_at < width && class_at < width,
        "the box, score and class must lie within the {} fields", width);
  }

  Box box_of(const float* row) const {
    const float* f = row + box_at;
    return centred_in ? Box::around(f[0], f[1], f[2] / 2, f[3] / 2) : Box::at(f);
  }

  void run(const float* x, float* y, Candidates room) const {
    const int64_t size = std::ssize(room) * width;
    if (most == 0) return void(std::copy_n(x, size, y));
    size_t count = 0;
    for (int64_t i = 0; i < std::ssize(room); ++i) {
      const float* row = x + i * width;
      const float kind = class_at < 0 ? 0 : row[class_at];
      if (row[score_at] > least_score && (class_at < 0 || kind != background)) {
        room[count++] = {box_of(row), row[score_at], std::trunc(kind), i};
      }
    }
    const auto suppresses = [&](const Candidate& a, const Candidate& b) {
      return (across_classes || a.kind == b.kind) &&
             intersection_over_union(a.box, b.box) > most_overlap;
    };
    std::fill_n(y, size, -1.0F);
    for (const Candidate& kept : survivors(best(room.first(count), most), count, suppresses)) {
      std::copy_n(x + kept.row * width, width, y);
      // MXNet takes a box that starts with a negative number for padding, and leaves it as it is.
      if (centred_in != centred_out && y[box_at] >= 0) {
        const auto [left, top, right, bottom] = kept.box;
        const Box centred = {(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
        (centred_out ? centred : kept.box).store(y + box_at);
      }
      y += width;
    }
  }

  float most_overlap, least_score;
  int64_t most, box_at, score_at, class_at;
  float background;
  bool across_classes, centred_in, centred_out;
  int64_t width;
};

void lower_suppression(Lowering& op) {
  const Suppression rule(op);
  const int64_t rows = op.shape(0).end()[-2];
  const int64_t size = rows * rule.width;
  emit_by_image(op, element_count(op.shape(0)) / size, rows,
                [=](const Call& call, int64_t image, Candidates room) {
                  rule.run(call.at(0) + image * size, call.at(1) + image * size, room);
                });
}

/// MultiBoxDetection, from scores [classes, anchors] and offsets to rows of class, score and box.
struct Detection {
  static constexpr int64_t kFields = 6;

  explicit Detection(const Args& args)
      : variances(floats(args, "variances", 4)),
        most_overlap(args.real("overlap", 0)),
        least_score(args.real("least_score", 0)),
        most(args.integer("most", -1)),
        clips(args.flag("clip")),
        across_classes(args.flag("across_classes")) {
    const Shape& shape = args.shape(0);
    require(shape.size() == 3 && args.shape(1) == Shape{shape[0], 4 * shape[2]} &&
                args.shape(2) == Shape{1, shape[2], 4},
            "expected [batch, classes, anchors], [batch, 4 x anchors] and [1, anchors, 4]");
    classes = shape[1];
  }

  Box decode(const Box& anchor, const float* offset) const {
    const float width = anchor.right - anchor.left;
    const float height = anchor.bottom - anchor.top;
    const Box box =
        Box::around(offset[0] * variances[0] * width + (anchor.left + anchor.right) / 2,
                    offset[1] * variances[1] * height + (anchor.top + anchor.bottom) / 2,
                    std::exp(offset[2] * variances[2]) * width / 2,
                    std::exp(offset[3] * variances[3]) * height / 2);
    return clips ? box.within(1, 1) : box;
  }

  void run(const float* scores, const float* offsets, const float* anchors, float* y,
           Candidates room) const {
    const int64_t length = std::ssize(room);
    int64_t count = 0;
    for (int64_t i = 0; i < length; ++i) {
      Candidate found = {.score = -1, .kind = -1, .row = count};
      for (int64_t c = 1; c < classes; ++c) {
        if (!(scores[c * length + i] > found.score)) continue;
        found.score = scores[c * length + i];
        found.kind = static_cast<float>(c - 1);
      }
      if (found.kind < 0 || found.score < least_score) continue;
      found.box = decode(Box::at(anchors + 4 * i), offsets + 4 * i);
      room[count++] = found;
    }
    const auto write = [&](Candidates all, bool with_class) {
      for (const Candidate& one : all) {
        y[one.row * kFields] = with_class ? one.kind : -1;
        y[one.row * kFields + 1] = one.score;
        one.box.store(y + one.row * kFields + 2);
      }
    };
    // What is dropped loses only its class, so all rows are written without one first.
    const bool suppressing = most_overlap > 0 && most_overlap <= 1;
    std::fill_n(y, length * kFields, -1.0F);
    write(room.first(count), !suppressing);
    if (!suppressing) return;
    const Candidates ranked = best(room.first(count), most > 0 ? most : -1);
    for (int64_t i = 0; i < std::ssize(ranked); ++i) ranked[i].row = i;
    write(ranked, false);
    write(survivors(ranked, ranked.size(),
                    [&](const Candidate& a, const Candidate& b) {
                      return (across_classes || a.kind == b.kind) &&
                             intersection_over_union(a.box, b.box) >= most_overlap;
                    }),
          true);
  }

  Floats variances;
  float most_overlap, least_score;
  int64_t most;
  bool clips, across_classes;
  int64_t classes;
};

Shapes infer_detection(const Args& args) {
  const Detection checked(args);
  return {{args.shape(0)[0], args.shape(0)[2], Detection::kFields}};
}

void lower_detection(Lowering& op) {
  const int64_t anchors = op.shape(0)[2];
  emit_by_image(op, op.shape(0)[0], anchors,
                [anchors, rule = Detection(op)](const Call& call, int64_t image, Candidates room) {
                  rule.run(call.at(0) + image * rule.classes * anchors,
                           call.at(1) + image * 4 * anchors, call.at(2),
                           call.at(3) + image * Detection::kFields * anchors, room);
                });
}

/// Faster R-CNN's Proposal, in pixels.
struct Proposal {
  explicit Proposal(const Args& args)
      : stride(args.real("stride", 0)),
        most_overlap(args.real("overlap", 0)),
        least_size(args.real("least_size", 0)),
        most(args.integer("candidates", -1)),
        regions(args.integer("regions", 0)) {
    const Floats& ratios = floats(args, "ratios");
    const Floats& scales = floats(args, "scales");
    const Shape& shape = args.shape(0);
    const int64_t count = std::ssize(ratios) * std::ssize(scales);
    require(shape.size() == 4 && shape[1] == 2 * count && shape[2] > 0 && shape[3] > 0 &&
                args.shape(1) == Shape{shape[0], 4 * count, shape[2], shape[3]} &&
                args.shape(2) == Shape{shape[0], 3},
            "expected [batch, {}, height, width], [batch, {}, height, width] and [batch, 3]",
            2 * count, 4 * count);
    columns = shape[3];
    cells = shape[2] * columns;
    for (const float ratio : ratios) {
      const float width = std::floor(std::sqrt(std::floor(stride * stride / ratio)) + 0.5F);
      for (const float scale : scales) {
        sizes.push_back({width * scale, std::floor(width * ratio + 0.5F) * scale});
      }
    }
  }

  /// `image` has the height, the width and the scale.
  Candidates run(const float* scores, const float* offsets, const float* image,
                 Candidates room) const {
    const int64_t count = std::ssize(sizes);
    const float least = least_size * image[2];
    for (int64_t i = 0; i < std::ssize(room); ++i) {
      const int64_t cell = i / count;
      const int64_t row = cell / columns;
      const auto [width, height] = sizes[i % count];
      const float* offset = offsets + 4 * (i % count) * cells + cell;
      const float x = (stride - 1) / 2 + cell % columns * stride;
      const float y = (stride - 1) / 2 + row * stride;
      Box box = Box::around(offset[0] * width + x, offset[cells] * height + y,
                            (std::exp(offset[2 * cells]) * width - 1) / 2,
                            (std::exp(offset[3 * cells]) * height - 1) / 2)
                    .within(image[1] - 1, image[0] - 1);
      float score = scores[(count + i % count) * cells + cell];
      if (std::isnan(score) || row + 1 > image[0] / stride ||
          cell % columns + 1 > image[1] / stride) {
        score = -1;
      }
      if (box.right - box.left + 1 < least || box.bottom - box.top + 1 < least) {
        box = {box.left - least / 2, box.top - least / 2, box.right + least / 2,
               box.bottom + least / 2};
        score = -1;
      }
      room[i] = {box, score, 0, i};
    }
    return survivors(best(room, most > 0 ? most : -1), regions,
                     [&](const Candidate& a, const Candidate& b) {
                       return intersection_over_union(a.box, b.box, 1) > most_overlap;
                     });
  }

  float stride, most_overlap, least_size;
  int64_t most, regions, columns, cells;
  std::vector<std::array<float, 2>> sizes;
};

Shapes infer_proposal(const Args& args) {
  const int64_t regions = Proposal(args).regions;
  const int64_t rows = element_count(Shape{args.shape(0)[0], regions});
  return {{rows, 5}, {rows, 1}};
}

void lower_proposal(Lowering& op) {
  const Proposal rule(op);
  const int64_t count = rule.cells * std::ssize(rule.sizes);
  emit_by_image(
      op, op.shape(0)[0], count,
      [=, has_scores = op.has_output(1)](const Call& call, int64_t image, Candidates room) {
        const Candidates kept =
            rule.run(call.at(0) + image * 2 * count, call.at(1) + image * 4 * count,
                     call.at(2) + image * 3, room);
        // Too few are repeated.
        for (int64_t i = 0, row = image * rule.regions; i < rule.regions; ++i, ++row) {
          call.at(3)[5 * row] = static_cast<float>(image);
          kept[i % kept.size()].box.store(call.at(3) + 5 * row + 1);
          if (has_scores) call.at(4)[row] = kept[i % kept.size()].score;
        }
      });
}

}  // namespace

Family mxnet_detection() {
  return {
      {.name = "mxnet::Anchors",
       .attributes = "clip offsets ratios sizes steps",
       .types = kFloat,
       .compute = compute_anchors,
       .reads_only_shapes = true},
      {.name = "mxnet::SuppressBoxes",
       .attributes = "across_classes background box_at centred_in centred_out class_at "
                     "least_score most overlap score_at",
       .types = kFloat,
       .infer = same_shape,
       .lower = lower_suppression},
      {.name = "mxnet::DetectBoxes",
       .min_inputs = 3,
       .attributes = "across_classes clip least_score most overlap variances",
       .types = kFloat,
       .infer = infer_detection,
       .lower = lower_detection},
      {.name = "mxnet::ProposeRegions",
       .min_inputs = 3,
       .max_outputs = 2,
       .attributes = "candidates least_size overlap ratios regions scales stride",
       .types = kFloat,
       .infer = infer_proposal,
       .lower = lower_proposal},
  };
}

}  // namespace smalti::ops
