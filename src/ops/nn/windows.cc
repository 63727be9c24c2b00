#include "ops/nn/windows.h"

#include "base/shape.h"

namespace smalti::ops {
namespace {

Ints checked_list(std::string_view name, Ints values, size_t count, int64_t least) {
  constexpr int64_t kMost = 1 << 28;  // keeps products of these far from overflow
  if (values.empty()) values.assign(count, least);
  require(values.size() == count, "{} has {} entries, but {} are needed", name, values.size(),
          count);
  for (const int64_t value : values) {
    require(value >= least && value <= kMost, "{} has the invalid entry {}", name, value);
  }
  return values;
}

}  // namespace

AutoPad auto_pad_of(const Args& args) {
  return static_cast<AutoPad>(
      args.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

DType check_window(const Args& args, size_t output) {
  auto_pad_of(args);
  return output == 0 ? args.dtype(0) : DType::kInt64;
}

Ints window_list(const Args& args, std::string_view name, size_t count, int64_t least) {
  return checked_list(name, args.attributes().get<Ints>(name, {}), count, least);
}

void check_kernel_shape(const Args& args, const Shape& kernel) {
  const Ints declared = args.attributes().get<Ints>("kernel_shape", {});
  require(declared.empty() || declared == Ints(kernel.begin(), kernel.end()),
          "kernel_shape is {}, but the weights' is {}", to_string(declared), to_string(kernel));
}

std::vector<kernels::WindowAxis> read_window_axes(const Args& args, const Shape& kernel) {
  const size_t count = kernel.size();
  require(count >= 1 && args.shape(0).size() == count + 2,
          "a kernel of {} dimensions needs an input of rank {}", count, count + 2);
  checked_list("the kernel's shape", kernel, count, 1);
  check_kernel_shape(args, kernel);
  const Ints strides = window_list(args, "strides", count, 1);
  const Ints dilations = window_list(args, "dilations", count, 1);
  const Ints pads = window_list(args, "pads", 2 * count, 0);
  const AutoPad auto_pad = auto_pad_of(args);

  std::vector<kernels::WindowAxis> axes(count);
  for (size_t i = 0; i < count; ++i) {
    kernels::WindowAxis& axis = axes[i];
    axis = {args.shape(0)[2 + i], 0, kernel[i], strides[i], dilations[i], pads[i], pads[count + i]};
    const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    if (auto_pad != kNotSet) {
      const int64_t needed = (ceil_div(axis.input, axis.stride) - 1) * axis.stride + reach;
      const int64_t total = auto_pad == kValid ? 0 : std::max<int64_t>(needed - axis.input, 0);
      axis.pad_before = auto_pad == kSameLower ? total - total / 2 : total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    int64_t slack = axis.input + axis.pad_before + axis.pad_after - reach;
    const bool rounds_up = auto_pad == kNotSet && args.flag("ceil_mode");
    if (rounds_up) slack += axis.stride - 1;
    require(slack >= 0, "the window spans {}, but axis {} has only {} with its padding", reach,
            2 + i, axis.input + axis.pad_before + axis.pad_after);
    axis.output = slack / axis.stride + 1;
    // A last window may overhang the padding, but not start in it.
    if (rounds_up && axis.position(axis.output - 1, 0) >= axis.input) --axis.output;
  }
  return axes;
}

kernels::Window read_window(const Args& args, const Shape& kernel) {
  const std::vector<kernels::WindowAxis> axes = read_window_axes(args, kernel);
  return {axes.size() == 2 ? axes[0] : kernels::WindowAxis{}, axes.back()};
}

Shape window_output_shape(const Args& args, const kernels::Window& window, int64_t channels) {
  if (args.rank(0) == 3) return {args.shape(0)[0], channels, window.x.output};
  return {args.shape(0)[0], channels, window.y.output, window.x.output};
}

}  // namespace smalti::ops
