#include "ops/framework/families.h"
#include "ops/framework/visit.h"
#include "ops/math/elementwise.h"
#include "ops/math/halves.h"

namespace smalti::ops {
namespace {

template <class To>
struct Convert {
  template <class From>
  To operator()(From value) const {
    return convert<To>(value);
  }
};

/// Vectors convert only between reals and int32, which nearly always holds the numbers.
template <class To, class From>
void convert_through_int32(void* y, const kernels::LoopInputs& x, int64_t count) {
  const auto is_large = [](From value) {
    if constexpr (std::is_integral_v<From>) {
      return value != static_cast<int32_t>(value);
    } else {
      return !(std::abs(value) < From{0x1p31});
    }
  };
  kernels::any_element(static_cast<const From*>(x[0]), count, is_large)
      ? kernels::plain_loop<Convert<To>, To, From>(y, x, count)
      : kernels::plain_loop<decltype([](From value) { return static_cast<int32_t>(value); }), To,
                            From>(y, x, count);
}

struct IsNonZero {
  bool operator()(auto value) const { return value != 0; }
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
  const auto through = [&](const View& from, DType dtype, kernels::Loop loop,
                           kernels::Loop faster = nullptr) {
    View y = op.temporary(dtype, from.shape, from.order());
    if (y.size() > 0) emit_loop(op, work::Convert{}, faster ? faster : loop, y, from);
    return y;
  };

  if (x.dtype == DType::kFloat16) {
    const View floats = through(x, DType::kFloat32, kernels::plain_loop<FromHalf, float, uint16_t>,
                                kernels::vector_loop_from_halves());
    return cast(op, floats, to);
  }
  if (to == DType::kFloat16) {
    return x.dtype == DType::kFloat32 ? through(x, to, kernels::plain_loop<ToHalf, uint16_t, float>,
                                                kernels::vector_loop_to_halves())
                                      : through(cast(op, x, DType::kFloat64), to,
                                                kernels::plain_loop<ToHalf, uint16_t, double>);
  }
  const kernels::Loop loop = visit(x.dtype, [&]<class From>(From /*zero*/) -> kernels::Loop {
    if (to == DType::kBool) return kernels::plain_loop<IsNonZero, uint8_t, From>;
    return visit(to, []<class To>(To /*zero*/) -> kernels::Loop {
      if constexpr (std::is_integral_v<To> ? std::is_floating_point_v<From>
                                           : std::is_same_v<From, int64_t>)
        return convert_through_int32<To, From>;
      return kernels::plain_loop<Convert<To>, To, From>;
    });
  });
  return through(x, to, loop);
}

Family casts() {
  // The two rounding attributes concern only 8-bit floats, which are refused as targets.
  return {
      {.name = "Cast",
       .attributes = "to saturate round_mode",
       .check = check_cast,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_cast,
       .makes_halves = true},
      {.name = "CastLike",
       .min_inputs = 2,
       .attributes = "saturate round_mode",
       .own_types = {1},
       .check = [](const Args& args, size_t) { return args.dtype(1); },
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_cast,
       .makes_halves = true},
      {.name = "BitCast",
       .attributes = "to",
       .check = check_bit_cast,
       .is_elementwise = true,
       .infer = same_shape,
       .lower = lower_bit_cast,
       .makes_halves = true},
  };
}

}  // namespace smalti::ops
