#include "graph/element_types.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/visit.h"

namespace smalti::ops {
namespace {

constexpr Types kCastable = kNumeric | kBool;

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

DType supported_target(const std::string& name) {
  const std::optional<DType> dtype = dtype_named(name);
  require_support(dtype && kCastable.contains(*dtype), "the target type " + name);
  return *dtype;
}

DType check_cast(const Args& args, size_t /*output*/) {
  return supported_target(graph::element_type_name(args.attributes().get<int64_t>("to")));
}

DType check_cast_like(const Args& args, size_t /*output*/) {
  return supported_target(std::string(name_of(args.dtype(1))));
}

void lower_cast(Lowering& op) {
  op.alias(0, cast(op, op.input(0), operator_of(op.node()).check(op, 0)));
}

}  // namespace

View cast(Lowering& op, const View& x, DType to) {
  if (x.dtype == to) return x;
  const ScalarLoop loop = visit(x.dtype, [&]<class From>(From /*zero*/) -> ScalarLoop {
    if (to == DType::kBool) return scalar_loop<IsNonZero, uint8_t, From>;
    return visit(
        to, []<class To>(To /*zero*/) -> ScalarLoop { return scalar_loop<Convert<To>, To, From>; });
  });
  View y = op.temporary(to, x.shape, x.order());
  emit_scalar_loop(op, loop, y, x);
  return y;
}

Family casts() {
  // The two rounding attributes concern only 8-bit floats, which are refused as targets.
  return {
      {.name = "Cast",
       .attributes = "to saturate round_mode",
       .types = kCastable,
       .check = check_cast,
       .infer = same_shape,
       .lower = lower_cast},
      {.name = "CastLike",
       .min_inputs = 2,
       .attributes = "saturate round_mode",
       .types = kCastable,
       .own_types = {1},
       .check = check_cast_like,
       .infer = same_shape,
       .lower = lower_cast},
  };
}

}  // namespace smalti::ops
