// Resize, one axis at a time: each output position is a weighted sum of a few input positions.
#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/reduction.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/take.h"

namespace smalti::ops {
namespace {

struct Method {
  enum Mode : size_t { kNearest, kLinear, kCubic };
  enum Mapping : size_t {
    kHalfPixel,
    kSymmetric,
    kPytorch,
    kCorners,
    kAsymmetric,
    kTfNearest,
    kCrop
  };
  enum Rounding : size_t { kPreferFloor, kPreferCeil, kFloor, kCeil };
  enum Aspect : size_t { kStretch, kNotLarger, kNotSmaller };

  explicit Method(const Args& args)
      : mode(Mode(args.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping(Mapping(args.choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        rounding(Rounding(args.choice(
            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        aspect(Aspect(
            args.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
        cubic_a(args.real("cubic_coeff_a", -0.75F)),
        antialias(args.flag("antialias")),
        excludes_outside(args.flag("exclude_outside")),
        is_legacy(args.opset() < 11) {
    if (is_legacy) mapping = kAsymmetric;
  }

  Mode mode;
  Mapping mapping;
  Rounding rounding;
  Aspect aspect;
  double cubic_a;
  bool antialias;
  bool excludes_outside;
  /// Upsample, and Resize of opset 10.
  bool is_legacy;
};

struct ResizedAxis {
  int64_t input;
  int64_t output;
  double scale;
  /// For kCrop, as fractions of the input.
  double start = 0;
  double end = 1;

  double source(const Method& method, int64_t position) const {
    const auto x = static_cast<double>(position);
    const double exact_output = scale * input;
    const double centred = (x + 0.5) / scale - 0.5;
    switch (method.mapping) {
      case Method::kHalfPixel: return centred;
      case Method::kSymmetric: return input / 2.0 * (1 - output / exact_output) + centred;
      case Method::kPytorch: return output > 1 ? centred : 0;
      case Method::kCorners: return output > 1 ? x * (input - 1) / (output - 1) : 0;
      case Method::kAsymmetric: return x / scale;
      case Method::kTfNearest: return centred + 0.5;
      case Method::kCrop:
        return (output > 1 ? start + x * (end - start) / (output - 1) : (start + end) / 2) *
               (input - 1);
    }
    return 0;
  }
};

std::vector<ResizedAxis> resized_axes(const Args& args) {
  const Method method(args);
  std::vector<ResizedAxis> result;
  for (const int64_t size : args.shape(0)) result.push_back({size, size, 1});
  const Ints* listed = args.attributes().find<Ints>("axes");
  const std::vector<int> axes =
      listed != nullptr ? normalize_axes(*listed, args.rank(0)) : row_major(result.size());

  const size_t scales_input = method.is_legacy ? 1 : 2;
  const Floats attribute = args.attributes().get<Floats>("scales", {});
  const std::vector<double> scales = args.has(scales_input)
                                         ? args.reals(scales_input)
                                         : std::vector<double>(attribute.begin(), attribute.end());
  const Ints sizes = args.has(3) ? args.ints(3) : Ints{};
  require(scales.size() + sizes.size() == axes.size() && (scales.empty() || sizes.empty()),
          "either scales or sizes must have {} entries", axes.size());

  double common = method.aspect == Method::kNotLarger ? INFINITY : 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = result[axes[i]];
    if (sizes.empty()) {
      require(scales[i] > 0, "the scale {} is not positive", scales[i]);
      // In float32, as other engines do: 0.7F * 10 is 7 there, but just under it in double.
      axis = {axis.input, convert<int64_t>(static_cast<float>(scales[i] * axis.input)), scales[i]};
    } else {
      axis = {axis.input, sizes[i], static_cast<double>(sizes[i]) / axis.input};
    }
    require(axis.input > 0 || axis.output == 0, "axis {} is empty", axes[i]);
    common = method.aspect == Method::kNotLarger ? std::min(common, axis.scale)
                                                 : std::max(common, axis.scale);
  }
  if (!sizes.empty() && method.aspect != Method::kStretch) {
    for (const int index : axes) {
      ResizedAxis& axis = result[index];
      axis = {axis.input, convert<int64_t>(common * axis.input + 0.5), common};
    }
  }
  if (method.mapping == Method::kCrop) {
    const std::vector<double> region = args.has(1) ? args.reals(1) : std::vector<double>();
    require(region.size() == 2 * axes.size(), "roi must have {} entries", 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      require(std::isfinite(region[i] + region[axes.size() + i]), "roi must be finite");
      result[axes[i]].start = region[i];
      result[axes[i]].end = region[axes.size() + i];
    }
  }
  return result;
}

DType check_resize(const Args& args, size_t /*output*/) {
  require_support(
      Method(args).mode == Method::kNearest || (kFloat | kBytes).contains(args.dtype(0)),
      fmt::format("interpolation of {}", name_of(args.dtype(0))));
  return args.dtype(0);
}

Shapes infer_resize(const Args& args) {
  Shape shape;
  for (const ResizedAxis& axis : resized_axes(args)) shape.push_back(axis.output);
  return {shape};
}

View resize_nearest(Lowering& op, const View& x, int index, const Method& method,
                    const ResizedAxis& axis) {
  Method::Rounding rounding = method.rounding;
  if (method.is_legacy) rounding = axis.scale < 1 ? Method::kCeil : Method::kFloor;
  Ints sources(checked_bytes(DType::kInt64, {axis.output}) / sizeof(int64_t));
  for (int64_t i = 0; i < axis.output; ++i) {
    // Rounding to float32 puts what should be a whole number or a half exactly on it.
    const double at = static_cast<float>(axis.source(method, i));
    const double nearest = rounding == Method::kPreferFloor  ? std::ceil(at - 0.5)
                           : rounding == Method::kPreferCeil ? std::floor(at + 0.5)
                           : rounding == Method::kFloor      ? std::floor(at)
                                                             : std::ceil(at);
    sources[i] = std::clamp<int64_t>(convert<int64_t>(nearest), 0, axis.input - 1);
  }
  return take(op, x, index, sources);
}

double filter(const Method& method, double distance) {
  if (method.mode == Method::kLinear) return std::max(1 - distance, 0.0);
  const double a = method.cubic_a;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// As kernels::blend_rows, along the elements of one row.
void blend_within(const float* x, const int64_t* indices, const float* weights, int64_t taps,
                  std::span<float> y) {
  for (float& result : y) {
    float sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) sum += *weights++ * x[*indices++];
    result = sum;
  }
}

View interpolate(Lowering& op, const View& x, int index, const Method& method,
                 const ResizedAxis& axis) {
  const double stretch = method.antialias ? std::max(1 / axis.scale, 1.0) : 1;
  const auto reach = convert<int64_t>(std::ceil((method.mode == Method::kCubic ? 2 : 1) * stretch));
  Tensor sources(DType::kInt64, {axis.output, 2, reach});
  Tensor weights(DType::kFloat32, sources.shape());
  const int64_t taps = 2 * reach;
  for (int64_t i = 0; i < axis.output; ++i) {
    const double at = std::clamp(axis.source(method, i), -1.0, static_cast<double>(axis.input));
    const int64_t first = convert<int64_t>(std::floor(at)) - reach + 1;
    const std::span row = weights.values<float>().subspan(i * taps, taps);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t inside = std::clamp<int64_t>(first + tap, 0, axis.input - 1);
      const bool dropped = method.excludes_outside && inside != first + tap;
      sources.values<int64_t>()[i * taps + tap] = inside;
      row[tap] =
          dropped ? 0 : static_cast<float>(filter(method, std::abs(first + tap - at) / stretch));
      total += row[tap];
    }
    for (float& weight : row) weight = static_cast<float>(weight / total);
  }

  const AxisOrder order = x.order();
  Shape shape = x.shape;
  shape[index] = axis.output;
  View y = op.temporary(x.dtype, shape, order);
  const AroundAxes sizes(x.shape, order, index, index);
  op.emit({.kernel = "interpolate",
           .operands = {x.is_dense(order) ? x : op.copy(x, order), op.constant_view(sources),
                        op.constant_view(weights), y},
           .cost = {2.0 * static_cast<double>(y.size()) * taps},
           .work = work::Interpolate{sizes, taps},
           .run = [=, outputs = axis.output](const Call& call) {
             if (sizes.inner == 1) {
               return call.split(sizes.outer, [&](Range rows) {
                 for (int64_t row = rows.begin; row < rows.end; ++row)
                   blend_within(call.at(0) + row * sizes.length, call.at<int64_t>(1), call.at(2),
                                taps, {call.at(3) + row * outputs, static_cast<size_t>(outputs)});
               });
             }
             call.split(sizes.outer * outputs, [&](Range range) {
               for (int64_t i = range.begin; i < range.end; ++i) {
                 const int64_t first_tap = i % outputs * taps;
                 kernels::blend_rows(
                     {call.at(0) + i / outputs * sizes.length * sizes.inner, sizes.inner},
                     call.at<int64_t>(1) + first_tap, call.at(2) + first_tap, taps,
                     call.at(3) + i * sizes.inner, sizes.inner);
               }
             });
           }});
  return y;
}

template <class Byte>
struct ToNearest {
  Byte operator()(float x) const {
    return std::clamp<float>(std::nearbyint(x), lowest<Byte>(), highest<Byte>());
  }
};

void lower_resize(Lowering& op) {
  const Method method(op);
  const std::vector<ResizedAxis> axes = resized_axes(op);
  View x = method.mode == Method::kNearest ? op.input(0) : cast(op, op.input(0), DType::kFloat32);
  // The pass over the most data should work on the longest rows. So axes shrink from the first on,
  // and then grow from the last.
  AxisOrder order = row_major(axes.size());
  const auto shrinks = [&](int index) { return axes[index].scale < 1; };
  std::reverse(std::stable_partition(order.begin(), order.end(), shrinks), order.end());
  for (const int index : order) {
    const ResizedAxis& axis = axes[index];
    if (axis.scale == 1 && axis.start == 0 && axis.end == 1) continue;
    x = (method.mode == Method::kNearest ? resize_nearest : interpolate)(op, x, index, method,
                                                                         axis);
  }
  if (x.dtype == op.dtype(0)) return op.alias(0, x);
  emit_loop(op, {},
            op.dtype(0) == DType::kInt8 ? kernels::plain_loop<ToNearest<int8_t>, int8_t, float>
                                        : kernels::plain_loop<ToNearest<uint8_t>, uint8_t, float>,
            op.output(0, x.order()), x);
}

/// A crop may reach outside the input, where the result is a constant.
bool extrapolates(const Args& args) {
  return Method(args).mapping == Method::kCrop && !args.flag("clamped");
}

void expand_crop(Expansion& op) {
  graph::Attributes attributes = op.attributes();
  attributes.set("clamped", 1);
  const Term inputs[] = {op.in(0), op.in(1), op.in(2), op.in(3)};
  Term y = op.add("Resize", inputs, std::move(attributes));
  const Method method(op);
  const std::vector<ResizedAxis> axes = resized_axes(op);
  for (int64_t index = 0; index < y.rank(); ++index) {
    const ResizedAxis& axis = axes[index];
    Tensor outside(DType::kBool, {axis.output});
    for (int64_t i = 0; i < axis.output; ++i) {
      const auto at = static_cast<float>(axis.source(method, i));
      outside.values<bool>()[i] = at < 0 || at > static_cast<float>(axis.input - 1);
    }
    y = y.number(op.real("extrapolation_value", 0))
            .where(op.tensor_term(outside).along(index, y.rank()), y);
  }
  op.result(y);
}

}  // namespace

Family resizes() {
  return {
      {.name = "Resize",
       .max_inputs = 4,
       .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       .static_inputs = {1, 2, 3},
       .check = check_resize,
       .infer = infer_resize,
       .lower = lower_resize,
       .expand = expand_crop,
       .expands_if = extrapolates},
      {.name = "Upsample",
       .max_inputs = 2,
       .attributes = "mode scales",
       .static_inputs = {1},
       .check = check_resize,
       .infer = infer_resize,
       .lower = lower_resize},
  };
}

}  // namespace smalti::ops
