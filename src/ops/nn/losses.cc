#include "ops/framework/expansion.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

enum LossReduction : size_t { kMean, kSum, kNone };

Term likelihood_loss(Expansion& op, const Term& logarithms) {
  Term targets = op.in(1).cast(DType::kInt64);
  Term ignored;
  if (const int64_t* index = op.attributes().find<int64_t>("ignore_index")) {
    ignored = targets.apply("Equal", {op.list({*index}).reshape({})});
    targets = targets.number(0).where(ignored, targets);
  }
  const auto masked = [&](const Term& term) {
    return ignored ? term.number(0).where(ignored, term) : term;
  };
  const Term picked = logarithms.apply("GatherElements", {targets.unsqueeze(1)}, {{"axis", 1}})
                          .reshape(targets.shape());
  const Term weights = masked(op.has(2) ? op.in(2).apply("Gather", {targets})
                                        : picked.number(1).broadcast_to(targets.shape()));
  const Term losses = masked(picked.apply("Neg")) * weights;

  const auto total = [](const Term& term) {
    return term.reduce("ReduceSum", axes_from(0, term.rank()), false);
  };
  const size_t reduction = op.choice("reduction", {"mean", "sum", "none"});
  return reduction == kNone  ? losses
         : reduction == kSum ? total(losses)
                             : total(losses) / total(weights);
}

void expand_cross_entropy(Expansion& op) {
  const Term logarithms = op.in(0).apply("LogSoftmax", {}, {{"axis", 1}});
  op.result(likelihood_loss(op, logarithms));
  op.result(logarithms, 1);
}

Operator loss(std::string_view name, size_t outputs, void (*expand)(Expansion&)) {
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 3,
          .max_outputs = outputs,
          .attributes = "ignore_index reduction",
          .types = kReal,
          .own_types = {1},
          .check = check_indices,
          .expand = expand};
}

}  // namespace

Family losses() {
  return {loss("NegativeLogLikelihoodLoss", 1,
               [](Expansion& op) { op.result(likelihood_loss(op, op.in(0))); }),
          loss("SoftmaxCrossEntropyLoss", 2, expand_cross_entropy)};
}

}  // namespace smalti::ops
