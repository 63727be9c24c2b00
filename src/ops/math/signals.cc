// Fourier transforms, and the windows and filters that go with them.
#include <cmath>
#include <numbers>

#include "base/shape.h"
#include "kernels/fourier.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/lowering.h"
#include "ops/framework/visit.h"

namespace smalti::ops {
namespace {

/// The forward transform of rows of [length, 2] doubles.
void lower_fourier(Lowering& op) {
  const View y = op.output(0, row_major(op.rank(0)));
  const int64_t length = y.shape.end()[-2];
  checked_bytes(DType::kFloat64, {length, 32});
  const auto fourier = std::make_shared<const kernels::Fourier>(length);
  op.copy(op.input(0), y);
  op.emit({.kernel = "fourier",
           .operands = {y},
           .cost = {100.0 * static_cast<double>(y.size())},
           .scratch_bytes = fourier->scratch_bytes(),
           .run = [=, rows = y.size() / length / 2](const Call& call) {
             call.for_each(rows, [&](int64_t row, void* scratch) {
               fourier->transform(call.at<kernels::Fourier::Complex>(0) + row * length, scratch);
             });
           }});
}

/// Along the second axis from the end, which is first cut or padded to `length`.
Term transformed(const Term& x, int64_t length, bool inverse) {
  require(length >= 1, "the length {} is not positive", length);
  require(x.size(-1) == 1 || x.size(-1) == 2, "the last axis must have a size of 1 or 2");
  const Term complex =
      x.cast(DType::kFloat64).pad(-2, 0, length - x.size(-2)).pad(-1, 0, 2 - x.size(-1));
  if (!inverse) return complex.apply("Fourier");
  // Swapping the real and imaginary parts, before and after, inverts the transform.
  const auto swapped = [](const Term& term) { return term.slice(-1, {-1, INT64_MIN}, -1); };
  return swapped(swapped(complex).apply("Fourier")) / static_cast<double>(length);
}

void expand_dft(Expansion& op) {
  const int64_t given =
      op.has(2) ? convert<int64_t>(op.scalar(2)) : op.integer("axis", op.opset() < 20 ? 1 : -2);
  const int axis = normalize_axis(given, op.rank(0));
  require(axis + 1 < op.rank(0), "the last axis cannot be transformed");
  const Term x = op.in(0).move_axis(axis, -2);
  const bool inverse = op.flag("inverse");
  const bool one_sided = op.flag("onesided");
  const int64_t length = op.has(1)              ? convert<int64_t>(op.scalar(1))
                         : inverse && one_sided ? 2 * (x.size(-2) - 1)
                                                : x.size(-2);
  require(length >= 1, "the length {} is not positive", length);
  const int64_t half = length / 2 + 1;
  Term y;
  if (inverse && one_sided) {
    // Each frequency that has a mirror image counts twice.
    const Term twice = op.count_to(half).cast(x.dtype()).unsqueeze(1) * 2;
    const Term mirrored = (twice > 0).apply("And", {twice < static_cast<double>(length)});
    y = transformed(x.pad(-2, 0, half - x.size(-2)) * (mirrored.cast(x.dtype()) + 1), length, true)
            .slice(-1, {0, 1});
  } else {
    y = transformed(x, length, inverse).slice(-2, {0, one_sided ? half : length});
  }
  op.result(y.move_axis(-2, axis));
}

void expand_stft(Expansion& op) {
  const Term x = op.rank(0) == 2 ? op.in(0).unsqueeze(2) : op.in(0);
  const auto step = convert<int64_t>(op.scalar(1));
  const int64_t length = op.has(3)   ? convert<int64_t>(op.scalar(3))
                         : op.has(2) ? op.in(2).count()
                                     : x.size(1);
  require(x.rank() == 3 && step >= 1 && length >= 1 && length <= x.size(1),
          "frames of {} in steps of {} do not fit the signal", length, step);
  const Term starts = op.count_to((x.size(1) - length) / step + 1) * op.list({step});
  const Term frames = x.apply("Gather", {starts.unsqueeze(1) + op.count_to(length)}, {{"axis", 1}});
  const Term y = transformed(frames * op.in(2).along(2, 4), length, false);
  op.result(y.slice(2, {0, op.flag("onesided", true) ? length / 2 + 1 : length}));
}

DType check_output_type(const Args& args, size_t /*output*/) {
  return args.type("output_datatype", DType::kFloat32);
}

void expand_window(Expansion& op, double constant, double first, double second) {
  const auto size = convert<int64_t>(op.scalar(0));
  const auto period = static_cast<double>(op.flag("periodic", true) ? size : size - 1);
  const Term angles = op.count_to(size).cast(DType::kFloat64) * (2 * std::numbers::pi / period);
  op.result(angles.apply("Cos") * -first + (angles * 2).apply("Cos") * second + constant);
}

Operator window(std::string_view name, void (*expand)(Expansion&)) {
  return {.name = name,
          .attributes = "output_datatype periodic",
          .types = kIndices,
          .static_inputs = {0},
          .check = check_output_type,
          .expand = expand};
}

void expand_mel_matrix(Expansion& op) {
  const auto filters = convert<int64_t>(op.scalar(0));
  const auto length = convert<int64_t>(op.scalar(1));
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double low = mel(op.scalar(3));
  const double step = (mel(op.scalar(4)) - low) / (op.scalar(0) + 2);
  const double bins_per_hertz = (op.scalar(1) + 1) / op.scalar(2);
  const auto edge = [&](int64_t index) {
    return std::floor(700 * (std::pow(10, (low + step * index) / 2595) - 1) * bins_per_hertz);
  };
  Tensor matrix(DType::kFloat64, {length / 2 + 1, filters});
  for (int64_t filter = 0; filter < filters && matrix.size() > 0; ++filter) {
    const double left = edge(filter);
    const double centre = edge(filter + 1);
    const double right = edge(filter + 2);
    for (int64_t row = 0; row < matrix.shape()[0]; ++row) {
      const auto bin = static_cast<double>(row);
      const double weight = bin == centre  ? 1
                            : bin < centre ? (bin - left) / (centre - left)
                                           : (right - bin) / (right - centre);
      matrix.values<double>()[row * filters + filter] = std::max(weight, 0.0);
    }
  }
  op.result(op.tensor_term(std::move(matrix)));
}

}  // namespace

Family signals() {
  return {
      {.name = "Fourier", .infer = same_shape, .lower = lower_fourier, .internal = true},
      {.name = "DFT",
       .max_inputs = 3,
       .attributes = "axis inverse onesided",
       .types = kReal,
       .static_inputs = {1, 2},
       .expand = expand_dft},
      {.name = "STFT",
       .min_inputs = 2,
       .max_inputs = 4,
       .attributes = "onesided",
       .types = kReal,
       .static_inputs = {1, 3},
       .expand = expand_stft},
      window("HannWindow", [](Expansion& op) { expand_window(op, 0.5, 0.5, 0); }),
      window("HammingWindow", [](Expansion& op) { expand_window(op, 25.0 / 46, 21.0 / 46, 0); }),
      window("BlackmanWindow", [](Expansion& op) { expand_window(op, 0.42, 0.5, 0.08); }),
      {.name = "MelWeightMatrix",
       .min_inputs = 5,
       .attributes = "output_datatype",
       .types = kIndices,
       .static_inputs = {0, 1, 2, 3, 4},
       .check = check_output_type,
       .expand = expand_mel_matrix},
  };
}

}  // namespace smalti::ops
