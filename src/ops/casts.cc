#include <bit>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/visit.h"

namespace smalti::ops {
namespace {

template <class To>
struct Convert {
  template <class From>
  To operator()(From value) const {
    return convert<To>(value);
  }
};

struct IsNonZero {
  bool operator()(auto value) const { return value != 0; }
};

struct FromHalf {
  float operator()(uint16_t half) const {
    const uint32_t magnitude = half & 0x7FFF;
    const uint32_t rebased = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23);
    const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                          : std::bit_cast<float>(rebased);
    return half >= 0x8000 ? -value : value;
  }
};

/// Rounds once, to the nearest and then to even.
struct ToHalf {
  uint16_t operator()(double value) const {
    const unsigned sign = std::signbit(value) ? 0x8000 : 0;
    const double magnitude = std::abs(value);
    if (!(magnitude < 65520)) return sign | (std::isnan(value) ? 0x7E00 : 0x7C00);
    // Adding 2^(exponent + 42) leaves the eleven bits that count in the lowest places.
    const uint64_t exponent =
        std::max<uint64_t>(std::bit_cast<uint64_t>(magnitude) >> 52, 1023 - 14);
    const double sum = magnitude + std::bit_cast<double>((exponent + 42) << 52);
    return sign | (((exponent - (1023 - 14)) << 10) + (std::bit_cast<uint64_t>(sum) & 0xFFF));
  }
};

DType check_cast(const Args& args, size_t /*output*/) {
  require(args.integer("to", 0) != 0, "the attribute \"to\" is missing");
  return args.type("to", DType::kFloat32);
}

void lower_cast(Lowering& op) { op.alias(0, cast(op, op.input(0), op.output_dtype())); }

DType check_bit_cast(const Args& args, size_t output) {
  const DType to = check_cast(args, output);
  require(size_of(to) == size_of(args.dtype(0)), "{} and {} differ in size", name_of(args.dtype(0)),
          name_of(to));
  return to;
}

void lower_bit_cast(Lowering& op) {
  View view = op.input(0);
  view.dtype = op.output_dtype();
  op.alias(0, view);
}

}  // namespace

View cast(Lowering& op, const View& x, DType to) {
  if (x.dtype == to) return x;
  const auto through = [&](ScalarLoop loop, const View& from, DType dtype) {
    View y = op.temporary(dtype, from.shape, from.order());
    if (y.size() > 0) emit_scalar_loop(op, loop, y, from);
    return y;
  };
  if (x.dtype == DType::kFloat16) {
    return cast(op, through(scalar_loop<FromHalf, float, uint16_t>, x, DType::kFloat32), to);
  }
  if (to == DType::kFloat16) {
    return x.dtype == DType::kFloat32
               ? through(scalar_loop<ToHalf, uint16_t, float>, x, to)
               : through(scalar_loop<ToHalf, uint16_t, double>, cast(op, x, DType::kFloat64), to);
  }
  const ScalarLoop loop = visit(x.dtype, [&]<class From>(From /*zero*/) -> ScalarLoop {
    if (to == DType::kBool) return scalar_loop<IsNonZero, uint8_t, From>;
    return visit(
        to, []<class To>(To /*zero*/) -> ScalarLoop { return scalar_loop<Convert<To>, To, From>; });
  });
  return through(loop, x, to);
}

Family casts() {
  // The two rounding attributes concern only 8-bit floats, which are refused as targets.
  return {
      {.name = "Cast",
       .attributes = "to saturate round_mode",
       .check = check_cast,
       .infer = same_shape,
       .lower = lower_cast,
       .makes_halves = true},
      {.name = "CastLike",
       .min_inputs = 2,
       .attributes = "saturate round_mode",
       .own_types = {1},
       .check = [](const Args& args, size_t) { return args.dtype(1); },
       .infer = same_shape,
       .lower = lower_cast,
       .makes_halves = true},
      {.name = "BitCast",
       .attributes = "to",
       .check = check_bit_cast,
       .infer = same_shape,
       .lower = lower_bit_cast,
       .makes_halves = true},
  };
}

}  // namespace smalti::ops
