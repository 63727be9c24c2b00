// ConvTranspose as one ordinary convolution.
//
// With stride s, output q * s + p is the sum over j of x[q - j] * w[j * s + p]. So each phase p is
// a convolution of stride 1, and no product with an inserted zero is made. The phases are more
// output channels, and in one dimension channels-last data already lies as the result needs it.
#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/nn/windows.h"

namespace smalti::ops {
namespace {

struct Axis {
  int64_t stride;
  int64_t dilation;
  /// Of each phase's kernel.
  int64_t taps;
  /// The outputs to keep, and the values of q that cover them.
  Range kept;
  Range groups;
};

std::vector<Axis> read_axes(const Args& args) {
  require(args.rank(0) >= 3 && args.rank(1) == args.rank(0),
          "the input and the weights must have one rank, of 3 or more");
  check_kernel_shape(args, Shape(args.shape(1).begin() + 2, args.shape(1).end()));
  const size_t count = args.rank(0) - 2;
  const Ints strides = window_list(args, "strides", count, 1);
  const Ints dilations = window_list(args, "dilations", count, 1);
  const Ints pads = window_list(args, "pads", 2 * count, 0);
  const Ints extra = window_list(args, "output_padding", count, 0);
  const size_t listed = args.attributes().get<Ints>("output_shape", {}).size();
  const Ints wanted = window_list(args, "output_shape", listed == count + 2 ? listed : count, 0);
  const AutoPad auto_pad = auto_pad_of(args);

  std::vector<Axis> axes;
  for (size_t i = 0; i < count; ++i) {
    const int64_t input = args.shape(0)[2 + i];
    const int64_t kernel = args.shape(1)[2 + i];
    require(input >= 1 && kernel >= 1 && std::max(input, kernel) < (int64_t{1} << 32),
            "axis {} is empty or too long", 2 + i);
    const int64_t reach = (kernel - 1) * dilations[i] + 1;
    const int64_t full = (input - 1) * strides[i] + reach + extra[i];
    Range kept = auto_pad == kValid ? Range{0, full} : Range{pads[i], full - pads[count + i]};
    if (listed > 0 || auto_pad >= kSameUpper) {
      const int64_t length = listed > 0 ? wanted[wanted.size() - count + i] : input * strides[i];
      const int64_t total = std::max<int64_t>(full - length, 0);
      kept.begin = auto_pad == kSameUpper ? total / 2 : total - total / 2;
      kept.end = kept.begin + length;
    }
    require(kept.size() > 0, "the padding leaves nothing of axis {}", 2 + i);
    axes.push_back({strides[i],
                    dilations[i],
                    ceil_div(reach, strides[i]),
                    kept,
                    {kept.begin / strides[i], ceil_div(kept.end, strides[i])}});
  }
  return axes;
}

/// From [group, in, out, kernel...] to [group * phases... * out, in, taps...].
Term phase_filters(Term w, std::span<const Axis> axes) {
  const auto count = std::ssize(axes);
  for (int64_t i = count; i-- > 0;) {
    const Axis& axis = axes[i];
    const int64_t at = 3 + i;
    Shape shape = w.shape();
    shape[at] *= axis.dilation;
    w = w.unsqueeze(at + 1).pad(at + 1, 0, axis.dilation - 1).reshape(shape);
    w = w.pad(at, 0, axis.taps * axis.stride - shape[at]);
    shape[at] = axis.stride;
    shape.insert(shape.begin() + at, axis.taps);
    w = w.reshape(shape).slice(at, {-1, INT64_MIN}, -1);
  }
  Ints permutation = {0};
  Shape filters = {-1, w.size(1)};
  for (int64_t i = 0; i < count; ++i) permutation.push_back(4 + 2 * i);
  permutation.insert(permutation.end(), {2, 1});
  for (int64_t i = 0; i < count; ++i) {
    permutation.push_back(3 + 2 * i);
    filters.push_back(axes[i].taps);
  }
  return w.transpose(permutation).reshape(filters);
}

void expand_transposed(Expansion& op) {
  const std::vector<Axis> axes = read_axes(op);
  const auto count = std::ssize(axes);
  const int64_t groups = op.integer("group", 1);
  Shape grouped = op.shape(1);
  require(groups >= 1 && grouped[0] % groups == 0 && grouped[0] == op.shape(0)[1],
          "the weights expect {} input channels in {} groups", grouped[0], groups);
  const int64_t each = grouped[1];
  grouped[0] /= groups;
  grouped.insert(grouped.begin(), groups);

  Term x = op.in(0);
  Ints pads(2 * count);
  std::string key = fmt::format("phases {}", groups);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t before = axes[i].taps - 1 - axes[i].groups.begin;
    const int64_t after = axes[i].groups.end - x.size(2 + i);
    x = x.pad(2 + i, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    pads[i] = std::max<int64_t>(before, 0);
    pads[count + i] = std::max<int64_t>(after, 0);
    key += fmt::format(" {} {}", axes[i].stride, axes[i].dilation);
  }
  const Term filters =
      op.shared(key, {op.in(1)}, [&] { return phase_filters(op.in(1).reshape(grouped), axes); });
  // A quantised file's scales and zero points are those of one group's filters.
  const auto for_each_phase = [&](size_t input, int64_t own_groups) {
    if (!op.has(input)) return Term();
    const int64_t phases = filters.size(0) / std::max<int64_t>(groups * each, 1);
    return op.in(input)
        .reshape({own_groups, 1, each})
        .broadcast_to({groups, phases, each})
        .reshape({filters.size(0)});
  };
  Term y =
      x.apply("Conv",
              {filters,
               for_each_phase(kBias, groups),
               for_each_phase(kScale, 1),
               {},
               for_each_phase(kWeightZero, 1)},
              {{"group", groups}, {"pads", pads}, {"weight_range", op.integer("weight_range", 0)}});

  Shape split = {y.size(0), groups};
  Shape joined = {y.size(0), groups * each};
  Ints permutation = {0, 1, 2 + count};
  for (const Axis& axis : axes) split.push_back(axis.stride);
  split.push_back(each);
  for (int64_t i = 0; i < count; ++i) {
    split.push_back(axes[i].groups.size());
    joined.push_back(axes[i].groups.size() * axes[i].stride);
    permutation.insert(permutation.end(), {3 + count + i, 2 + i});
  }
  y = y.reshape(split).transpose(permutation).reshape(joined);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = axes[i].kept.begin - axes[i].groups.begin * axes[i].stride;
    y = y.slice(2 + i, {first, first + axes[i].kept.size()});
  }
  op.result(y);
}

}  // namespace

Family transposed_convolutions() {
  return {{.name = "ConvTranspose",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes =
               "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
           .types = kFloat,
           .check = check_window,
           .expand = expand_transposed}};
}

}  // namespace smalti::ops
