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
  const auto through = [&](ScalarLoop loop, const View& from, DType dtype) {
    View y = op.temporary(dtype, from.shape, from.order());
    if (y.size() > 0) emit_scalar_loop(op, work::Convert{}, loop, y, from);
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
