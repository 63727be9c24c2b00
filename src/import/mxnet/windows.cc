// Operators that slide a window over images, or resample them.
#include <algorithm>
#include <limits>

#include "base/shape.h"
#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_zero(const Ints& values) {
  return std::all_of(values.begin(), values.end(), [](int64_t value) { return value == 0; });
}

void require_channels_first(const Builder& b) { b.choice("layout", {"NCHW", "NCW", "NCDHW"}); }

struct Window {
  explicit Window(const Builder& b) : kernel(b.ints("kernel")) {
    require(!kernel.empty(), "the attribute \"kernel\" is missing");
    require_channels_first(b);
    strides = list(b, "stride", 1);
    dilations = list(b, "dilate", 1);
    pads = list(b, "pad", 0);
  }

  Ints list(const Builder& b, std::string_view name, int64_t otherwise) const {
    Ints values = b.ints(name, Ints(kernel.size(), otherwise));
    // Old files spell out defaults of two dimensions, whatever the kernel has.
    if (values == Ints(2, otherwise)) values.resize(kernel.size(), otherwise);
    require(values.size() == kernel.size(), "{} is {}, but the kernel is {}", name,
            to_string(values), to_string(kernel));
    return values;
  }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
};

Results convolution(Builder& b) {
  const Window window(b);
  const int64_t filters = b.integer("num_filter");
  return b.emit("Conv",
                {b.input(), b.weight(1, joined({filters, -1}, window.kernel)),
                 b.flag("no_bias") ? kAbsent : b.weight(2, {filters})},
                {{"strides", window.strides},
                 {"dilations", window.dilations},
                 {"pads", joined(window.pads, window.pads)},
                 {"group", b.integer("num_group", 1)}});
}

Results deconvolution(Builder& b) {
  const Window window(b);
  const int64_t filters = b.integer("num_filter");
  const int64_t groups = b.integer("num_group", 1);
  require(groups >= 1, "num_group must be 1 or more, but is {}", groups);
  const ValueId y =
      b.emit("ConvTranspose",
             {b.input(), b.weight(1, joined({-1, filters / groups}, window.kernel)),
              b.flag("no_bias", true) ? kAbsent : b.weight(2, {filters})},
             {{"strides", window.strides}, {"dilations", window.dilations}, {"group", groups}});
  graph::Attributes& attributes = b.last_node()->attributes;
  if (const Ints target = window.list(b, "target_shape", 0); !is_zero(target)) {
    attributes.set("output_shape", target);
  } else {
    attributes.set("pads", joined(window.pads, window.pads));
    attributes.set("output_padding", window.list(b, "adj", 0));
  }
  return y;
}

/// Rounding the output's size up is the same as more padding at the end, and unlike ONNX's
/// ceil_mode that keeps a last window which starts beyond the data.
Ints overhang(const Builder& b, const Window& window) {
  const std::string_view rule = b.choice("pooling_convention", {"valid", "full", "same"});
  Ints extra(window.kernel.size());
  for (size_t i = 0; i < extra.size() && rule != "valid"; ++i) {
    extra[i] = (rule == "full" ? window.strides[i] : window.kernel[i]) - 1;
  }
  return extra;
}

ValueId slide(Builder& b, ValueId x, std::string_view kind) {
  const Window window(b);
  const Ints extra = overhang(b, window);
  Ints before = window.pads;
  bool counts_padding = kind == "sum" || b.flag("count_include_pad", true);
  if (kind == "avg" && counts_padding && !is_zero(extra)) {
    // The stated padding counts and the overhang does not, so make the former real.
    if (!is_zero(before)) {
      const Ints side = joined({0, 0}, before);
      x = b.emit("Pad", {x, b.constant(joined(side, side))});
    }
    before.assign(before.size(), 0);
    counts_padding = false;
  }
  Ints after = before;
  bool can_be_empty = false;
  double taps = 1;
  for (size_t i = 0; i < after.size(); ++i) {
    after[i] += extra[i];
    can_be_empty |= after[i] >= window.kernel[i];
    taps *= static_cast<double>(window.kernel[i]);
  }

  const ValueId y = b.emit(kind == "max" ? "MaxPool" : "AveragePool", {x},
                           {{"kernel_shape", window.kernel},
                            {"strides", window.strides},
                            {"pads", joined(before, after)}});
  if (kind == "max") {
    return can_be_empty ? b.with_scalar("Clip", y, std::numeric_limits<float>::lowest()) : y;
  }
  b.last_node()->attributes.set("count_include_pad", int64_t{counts_padding});
  return kind == "sum" ? b.with_scalar("Mul", y, taps) : y;
}

ValueId pool(Builder& b, ValueId x, std::string_view kind) {
  if (!b.flag("global_pool")) return slide(b, x, kind);
  require_channels_first(b);
  if (kind == "sum") return b.reduce("ReduceSum", x, {0, 1}, /*others=*/true, /*keep=*/true);
  return b.emit(kind == "max" ? "GlobalMaxPool" : "GlobalAveragePool", {x});
}

Results pooling(Builder& b) {
  const std::string_view kind = b.choice("pool_type", {"max", "avg", "sum", "lp"});
  if (kind != "lp") return pool(b, b.input(), kind);
  // Unlike ONNX's LpPool, this takes no absolute values, so an odd power keeps the sign.
  const double power = b.real("p_value");
  const ValueId sum = pool(b, b.with_scalar("Pow", b.input(), power), "sum");
  return b.emit("Mul",
                {b.with_scalar("Pow", b.emit("Abs", {sum}), 1 / power), b.emit("Sign", {sum})});
}

/// The two entries of an attribute that may give one for both.
Ints pair_of(const Builder& b, std::string_view name) {
  Ints sizes = b.ints(name, {1});
  require(sizes.size() <= 2, "{} must have one or two entries", name);
  return {sizes.front(), sizes.back()};
}

Results adaptive_pooling(Builder& b) {
  const Ints sizes = pair_of(b, "output_size");
  if (sizes == Ints{1, 1}) return b.emit("GlobalAveragePool", {b.input()});
  return b.emit("mxnet::AdaptiveAveragePool", {b.input()}, {{"sizes", sizes}});
}

ValueId height_and_width(Builder& b, ValueId x) {
  return b.emit_ints("Shape", {x}, {{"start", 2}});
}

ValueId resize(Builder& b, ValueId x, ValueId sizes, const char* mode, const char* mapping) {
  return b.emit("Resize", {x, kAbsent, kAbsent, sizes},
                {{"axes", Ints{2, 3}},
                 {"mode", mode},
                 {"nearest_mode", "floor"},
                 {"coordinate_transformation_mode", mapping}});
}

Results up_sampling(Builder& b) {
  const int64_t scale = b.integer("scale");
  require(scale >= 1, "scale must be 1 or more, but is {}", scale);
  if (b.choice("sample_type", {"nearest", "bilinear"}) == "bilinear") {
    const int64_t channels = b.integer("num_filter");
    const int64_t side = 2 * scale - scale % 2;
    return b.emit("ConvTranspose", {b.input(), b.weight(1, {channels, 1, side, side})},
                  {{"strides", Ints(2, scale)}, {"pads", Ints(4, scale / 2)}, {"group", channels}});
  }
  const ValueId sizes = b.emit("Mul", {height_and_width(b, b.input()), b.constant({scale})});
  Values parts = b.inputs();
  for (ValueId& part : parts) part = resize(b, part, sizes, "nearest", "asymmetric");
  if (parts.size() == 1) return parts;
  if (b.choice("multi_input_mode", {"concat", "sum"}) == "sum") return b.emit("Sum", parts);
  return b.emit("Concat", parts, {{"axis", 1}});
}

Results bilinear_resize(Builder& b) {
  const ValueId x = b.input();
  ValueId sizes = kAbsent;
  if (b.choice("mode", {"size", "like"}) == "like") {
    sizes = height_and_width(b, b.input(1));
  } else {
    const auto size = [&](int64_t axis, std::string_view fixed, std::string_view scale) {
      if (!b.has(scale)) return b.constant({b.integer(fixed, 1)});
      const ValueId length = b.cast(b.length_of(x, axis), DType::kFloat32);
      return b.cast(b.with_scalar("Mul", length, b.real(scale)), DType::kInt64);
    };
    sizes = b.emit("Concat", {size(2, "height", "scale_height"), size(3, "width", "scale_width")},
                   {{"axis", 0}});
  }
  return resize(b, x, sizes, "linear",
                b.flag("align_corners", true) ? "align_corners" : "pytorch_half_pixel");
}

}  // namespace

Converters windows() {
  return {
      {"Convolution Convolution_v1", convolution,
       "dilate kernel layout no_bias num_filter num_group pad stride"},
      {"Deconvolution", deconvolution,
       "adj dilate kernel layout no_bias num_filter num_group pad stride target_shape"},
      {"Pooling Pooling_v1", pooling,
       "count_include_pad global_pool kernel layout p_value pad pool_type pooling_convention "
       "stride"},
      {"_contrib_AdaptiveAvgPooling2D", adaptive_pooling, "output_size"},
      {"UpSampling", up_sampling, "multi_input_mode num_args num_filter sample_type scale"},
      {"_contrib_BilinearResize2D", bilinear_resize,
       "align_corners height mode scale_height scale_width width"},
  };
}

}  // namespace smalti::import::mxnet
