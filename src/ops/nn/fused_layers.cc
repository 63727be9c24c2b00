// The layers that ONNX Runtime's optimiser writes with their activation. They are taken apart, and
// then fused again as any others are.
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

Term activated(const Args& args, const Term& x, const Floats& parameters) {
  const std::string name = args.attributes().get<std::string>("activation", "Identity");
  const Operator* entry = find_operator(name);
  if (name == "Identity") return x;
  require_support(entry != nullptr && !entry->internal && entry->as_activation != nullptr,
                  "the activation " + name);
  if (parameters.empty()) return x.apply(name);
  const bool clips = name == "Clip";
  return x.apply(
      name, {},
      {{clips ? "min" : "alpha", parameters[0]}, {clips ? "max" : "beta", parameters.back()}});
}

void expand_fused_conv(Expansion& op) {
  const Term inputs[] = {op.in(0), op.in(1), op.in(2)};
  op.result(activated(op, op.add("Conv", inputs, op.attributes()) + op.in(3),
                      op.attributes().get<Floats>("activation_params", {})));
}

void expand_fused_gemm(Expansion& op) {
  Floats parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (const float* value = op.attributes().find<float>(name)) parameters.push_back(*value);
  }
  const Term inputs[] = {op.in(0), op.in(1), op.in(2)};
  op.result(activated(op, op.add("Gemm", inputs, op.attributes()), parameters));
}

}  // namespace

Family fused_layers() {
  return {
      {.name = "com.microsoft.FusedConv",
       .min_inputs = 2,
       .max_inputs = 4,
       .attributes =
           "activation activation_params auto_pad dilations group kernel_shape pads strides",
       .types = kFloat,
       .expand = expand_fused_conv},
      {.name = "com.microsoft.FusedGemm",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = "activation activation_alpha activation_beta alpha beta transA transB",
       .types = kFloat,
       .expand = expand_fused_gemm},
  };
}

}  // namespace smalti::ops
