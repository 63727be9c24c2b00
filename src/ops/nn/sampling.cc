// Operators that read channels-last images at places that another input names.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/shape.h"
#include "kernels/bilinear.h"
#include "kernels/reduction.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"

namespace smalti::ops {
namespace {

/// The pixels around a point, with their weights. Each axis multiplies their number.
struct Taps {
  static constexpr size_t kMost = 64;

  explicit Taps(int64_t image) { pixels[0] = image; }

  /// A negative position stands for padding with zeros.
  void add_axis(int64_t length, std::span<const int64_t> positions, const float* factors) {
    const Taps before = *this;
    count = 0;
    for (int64_t i = 0; i < before.count; ++i) {
      for (size_t j = 0; j < positions.size(); ++j) {
        if (positions[j] < 0) continue;
        pixels[count] = before.pixels[i] * length + positions[j];
        weights[count++] = before.weights[i] * factors[j];
      }
    }
  }

  int64_t count = 1;
  std::array<int64_t, kMost> pixels;
  std::array<float, kMost> weights = {1};
};

/// Far outside any image, and safe to convert. NaN goes there too.
float bounded(float position) { return position > -1e9F ? std::min(position, 1e9F) : -1e9F; }

class GridSampler {
 public:
  explicit GridSampler(const Args& args)
      : padding_(
            static_cast<Padding>(args.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(args.flag("align_corners")) {
    constexpr size_t kTaps[] = {2, 2, 1, 4, 4};
    taps_ = kTaps[args.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  }

  /// The usual case has a vector kernel.
  std::optional<kernels::Bilinear> as_bilinear(const Shape& input) const {
    if (input.size() != 4 || taps_ != 2 || padding_ == kReflection ||
        input[2] * input[3] > kernels::Bilinear::kMostPixels)
      return std::nullopt;
    return {{input[2], input[3], input[1], aligns_corners_, padding_ == kBorder}};
  }

  void add_axis(Taps& taps, int64_t length, float coordinate) const {
    const auto size = static_cast<float>(length);
    const float at = bounded(aligns_corners_ ? (coordinate + 1) / 2 * (size - 1)
                                             : ((coordinate + 1) * size - 1) / 2);
    const float first = taps_ == 1 ? std::rint(at) : std::floor(at) - (taps_ == 4 ? 1.0F : 0.0F);
    std::array<int64_t, 4> positions{};
    std::array<float, 4> factors{};
    for (size_t i = 0; i < taps_; ++i) {
      positions[i] = inside(static_cast<int64_t>(first) + static_cast<int64_t>(i), length);
      factors[i] = weight_at(std::abs(at - first - static_cast<float>(i)));
    }
    taps.add_axis(length, std::span(positions).first(taps_), factors.data());
  }

 private:
  enum Padding : size_t { kZeros, kBorder, kReflection };

  float weight_at(float distance) const {
    constexpr float kA = -0.75F;
    if (taps_ < 4) return taps_ == 1 ? 1 : 1 - distance;
    return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                         : ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
  }

  int64_t inside(int64_t position, int64_t length) const {
    if (position >= 0 && position < length) return position;
    if (padding_ == kZeros) return -1;
    if (padding_ == kBorder || length == 1) return std::clamp<int64_t>(position, 0, length - 1);
    const int64_t period = 2 * (aligns_corners_ ? length - 1 : length);
    const int64_t phase = (position % period + period) % period;
    return phase < length ? phase : period - phase - (aligns_corners_ ? 0 : 1);
  }

  Padding padding_;
  bool aligns_corners_;
  size_t taps_;
};

DType check_grid_sample(const Args& args, size_t /*output*/) {
  [[maybe_unused]] const GridSampler checked(args);
  return args.dtype(0);
}

Shapes infer_grid_sample(const Args& args) {
  const Shape& grid = args.shape(1);
  require(args.rank(0) >= 3 && args.rank(1) == args.rank(0) && grid[0] == args.shape(0)[0] &&
              grid.back() == args.rank(0) - 2,
          "the grid does not fit the input");
  require(element_count(std::span(args.shape(0)).subspan(2)) > 0, "the input has no pixels");
  require_support(args.rank(0) <= 5, "more than three spatial dimensions are not supported");
  Shape shape = {grid[0], args.shape(0)[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  return {shape};
}

void lower_grid_sample(Lowering& op) {
  const AxisOrder order = channels_last(op.rank(0));
  const View y = op.output(0, order);
  const int64_t channels = y.shape[1];
  const int64_t points = y.size() / channels;
  const std::vector<View> operands = {op.dense_input(0, order), op.dense_input(1), y};
  const int64_t each = points / y.shape[0];
  if (const auto bilinear = GridSampler(op).as_bilinear(op.shape(0))) {
    return op.emit({.kernel = "bilinear",
                    .operands = operands,
                    .cost = {static_cast<double>(points) * (100 + 8 * channels)},
                    .run = [=, image_size = operands[0].size() / y.shape[0]](const Call& call) {
                      call.split(points, [&](Range range) {
                        for (int64_t first = range.begin, end = 0; first < range.end; first = end) {
                          end = std::min(range.end, round_up(first + 1, each));
                          bilinear->sample(call.at(0) + first / each * image_size,
                                           call.at(1) + 2 * first, end - first,
                                           call.at(2) + first * channels);
                        }
                      });
                    }});
  }
  op.emit({.kernel = "grid sample",
           .operands = operands,
           .cost = {static_cast<double>(points) * (400 + 8 * channels)},
           .run = [=, sampler = GridSampler(op),
                   sizes = Shape(op.shape(0).begin() + 2, op.shape(0).end())](const Call& call) {
             call.split(points, [&](Range range) {
               for (int64_t point = range.begin; point < range.end; ++point) {
                 // A point lists its coordinates from the innermost axis out.
                 const float* coordinate = call.at(1) + (point + 1) * std::ssize(sizes);
                 Taps taps(point / each);
                 for (const int64_t size : sizes) sampler.add_axis(taps, size, *--coordinate);
                 kernels::blend_rows({call.at(0), channels}, taps.pixels.data(),
                                     taps.weights.data(), taps.count, call.at(2) + point * channels,
                                     channels);
               }
             });
           }});
}

void expand_affine_grid(Expansion& op) {
  const Ints size = op.ints(1);
  const int64_t count = std::ssize(size) - 2;
  require(count == 2 || count == 3, "the size must have 4 or 5 entries");
  const Term theta = op.in(0).reshape({size[0], count, count + 1});
  Shape matrix(count + 2, 1);
  matrix.front() = size[0];
  matrix.back() = count;
  const auto column = [&](int64_t index) {
    return theta.slice(2, {index, index + 1}).reshape(matrix);
  };
  Term grid = column(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto length = static_cast<double>(size[2 + i]);
    const Term steps = op.count_to(size[2 + i]).cast(DType::kFloat64);
    const Term places = op.flag("align_corners") ? steps * 2 / std::max(length - 1, 1.0) - 1
                                                 : (steps * 2 + 1) / length - 1;
    grid = grid + places.cast(theta.dtype()).along(1 + i, count + 2) * column(count - 1 - i);
  }
  op.result(grid);
}

/// Emits a step that calls `pool(call, region, bin, y, scratch)` for each bin of each region.
template <class Pool>
void emit_bins(Lowering& op, const View& image_indices, Pool pool) {
  const View y = op.output(0, channels_last(4));
  op.emit({.kernel = "regions",
           .operands = {op.dense_input(0, channels_last(4)), op.dense_input(1), y, image_indices},
           .cost = {40.0 * static_cast<double>(y.size())},
           .scratch_bytes = y.shape[1] * sizeof(float),
           .run = [pool, shape = y.shape](const Call& call) {
             call.for_each(shape[0], [&](int64_t region, void* scratch) {
               for (int64_t bin = 0; bin < shape[2] * shape[3]; ++bin) {
                 float* to = call.at(2) + (region * shape[2] * shape[3] + bin) * shape[1];
                 pool(call, region, std::array{bin / shape[3], bin % shape[3]}, to,
                      static_cast<float*>(scratch));
               }
             });
           }});
}

Shapes infer_regions(const Args& args, int64_t numbers, const Ints& bins) {
  require(args.rank(0) == 4 && args.shape(0)[2] > 0 && args.shape(0)[3] > 0,
          "the input must be a batch of images");
  require(args.rank(1) == 2 && args.shape(1)[1] == numbers, "each region must be {} numbers",
          numbers);
  require(bins.size() == 2, "the pooled shape must have 2 entries");
  return {{args.shape(1)[0], args.shape(0)[1], bins[0], bins[1]}};
}

Shapes infer_roi_align(const Args& args) {
  Shapes shapes =
      infer_regions(args, 4, {args.integer("output_height", 1), args.integer("output_width", 1)});
  require(args.shape(2) == Shape{shapes[0][0]}, "each region needs the index of its image");
  return shapes;
}

struct RoiAlign {
  Shape input;
  Shape output;
  float scale;
  int64_t samples;
  bool is_centred;
  bool takes_maximum;

  /// The samples of one bin along one axis.
  struct Samples {
    float start;
    float size;
    int64_t count;

    void add_axis(Taps& taps, int64_t length, int64_t index) const {
      const auto last = static_cast<float>(length - 1);
      const float given =
          start + (static_cast<float>(index) + 0.5F) * size / static_cast<float>(count);
      const float at = std::clamp(bounded(given), 0.0F, last);
      const auto low = std::min(static_cast<int64_t>(at), length - 1);
      const float near = given >= -1 && given <= last + 1 ? 1 : 0;
      const float factors[] = {near * (1 - (at - static_cast<float>(low))),
                               near * (at - static_cast<float>(low))};
      taps.add_axis(length, std::array{low, std::min(low + 1, length - 1)}, factors);
    }
  };

  Samples samples_of(const float* box, size_t axis, int64_t bin) const {
    const float shift = is_centred ? 0.5F : 0;
    const float start = box[1 - axis] * scale - shift;
    const float extent = box[3 - axis] * scale - shift - start;
    const float size =
        (is_centred ? extent : std::max(extent, 1.0F)) / static_cast<float>(output[2 + axis]);
    const auto count = samples > 0 ? samples : static_cast<int64_t>(std::ceil(bounded(size)));
    if (count > std::max<int64_t>(4 * input[2 + axis], 1024))
      fail<LimitError>("a bin needs {} samples across", count);
    return {start + static_cast<float>(bin) * size, size, std::max<int64_t>(count, 0)};
  }

  void operator()(const Call& call, int64_t region, std::array<int64_t, 2> bin, float* y,
                  float* sample) const {
    const int64_t channels = input[1];
    const kernels::Rows<const float> pixels = {call.at(0), channels};
    const int64_t image = checked_index(call.at<int64_t>(3)[region], input[0]);
    const Samples down = samples_of(call.at(1) + 4 * region, 0, bin[0]);
    const Samples across = samples_of(call.at(1) + 4 * region, 1, bin[1]);
    const int64_t count = down.count * across.count;
    std::fill_n(y, channels, takes_maximum && count > 0 ? lowest<float>() : 0);
    for (int64_t i = 0; i < count; ++i) {
      Taps taps(image);
      down.add_axis(taps, input[2], i / across.count);
      across.add_axis(taps, input[3], i % across.count);
      if (!takes_maximum) {
        kernels::blend_rows(pixels, taps.pixels.data(), taps.weights.data(), taps.count, sample,
                            channels);
        kernels::combine(kernels::Arithmetic::kAdd, {{y, 0}}, {{sample, 0}}, nullptr, {}, {y, 0}, 1,
                         channels);
        continue;
      }
      // The standard takes the maximum of the weighted taps, not of the samples.
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        for (int64_t c = 0; c < channels; ++c)
          y[c] = std::max(y[c], taps.weights[tap] * pixels.row(taps.pixels[tap])[c]);
      }
    }
    if (takes_maximum || count == 0) return;
    for (int64_t c = 0; c < channels; ++c) y[c] /= static_cast<float>(count);
  }
};

void lower_roi_align(Lowering& op) {
  const bool is_centred = op.opset() >= 16 && op.choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == 0;
  emit_bins(op, cast(op, op.dense_input(2), DType::kInt64),
            RoiAlign{op.shape(0), op.output_shape(), op.real("spatial_scale", 1),
                     op.integer("sampling_ratio", 0), is_centred,
                     op.choice("mode", {"avg", "max"}) == 1});
}

void lower_roi_pool(Lowering& op) {
  emit_bins(op, {},
            [input = op.shape(0), output = op.output_shape(), scale = op.real("spatial_scale", 1)](
                const Call& call, int64_t region, std::array<int64_t, 2> bin, float* y,
                float* /*scratch*/) {
              const float* box = call.at(1) + 5 * region;
              const int64_t image = checked_index(convert<int64_t>(box[0]), input[0]);
              const auto range_of = [&](size_t axis) {
                const float start = std::round(bounded(box[2 - axis] * scale));
                const float extent =
                    std::max(std::round(bounded(box[4 - axis] * scale)) - start + 1, 1.0F);
                const float size = extent / static_cast<float>(output[2 + axis]);
                const auto clamped = [&](float offset) {
                  return std::clamp<int64_t>(convert<int64_t>(start + offset), 0, input[2 + axis]);
                };
                return Range{clamped(std::floor(static_cast<float>(bin[axis]) * size)),
                             clamped(std::ceil(static_cast<float>(bin[axis] + 1) * size))};
              };
              const Range rows = range_of(0);
              const Range columns = range_of(1);
              std::fill_n(y, input[1], rows.size() > 0 && columns.size() > 0 ? lowest<float>() : 0);
              for (int64_t row = rows.begin; row < rows.end; ++row) {
                for (int64_t column = columns.begin; column < columns.end; ++column) {
                  const float* pixel =
                      call.at(0) + ((image * input[2] + row) * input[3] + column) * input[1];
                  for (int64_t c = 0; c < input[1]; ++c) y[c] = std::max(y[c], pixel[c]);
                }
              }
            });
}

}  // namespace

Family sampling() {
  return {
      {.name = "GridSample",
       .min_inputs = 2,
       .attributes = "align_corners mode padding_mode",
       .types = kFloat,
       .check = check_grid_sample,
       .infer = infer_grid_sample,
       .lower = lower_grid_sample},
      {.name = "AffineGrid",
       .min_inputs = 2,
       .attributes = "align_corners",
       .types = kReal,
       .static_inputs = {1},
       .expand = expand_affine_grid},
      {.name = "RoiAlign",
       .min_inputs = 3,
       .attributes = "coordinate_transformation_mode mode output_height output_width "
                     "sampling_ratio spatial_scale",
       .types = kFloat,
       .own_types = {2},
       .infer = infer_roi_align,
       .lower = lower_roi_align},
      {.name = "MaxRoiPool",
       .min_inputs = 2,
       .attributes = "pooled_shape spatial_scale",
       .types = kFloat,
       .infer =
           [](const Args& args) {
             return infer_regions(args, 5, args.attributes().get<Ints>("pooled_shape"));
           },
       .lower = lower_roi_pool},
  };
}

}  // namespace smalti::ops
