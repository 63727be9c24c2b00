// Operators that ONNX has withdrawn, and that models converted from Core ML still use.
#include <algorithm>

#include "ops/framework/expansion.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

void expand_affine(Expansion& op) {
  op.result(op.in(0) * op.real("alpha", 1) + op.real("beta", 0));
}

void expand_image_scaler(Expansion& op) {
  const auto biases = op.attributes().get<Floats>("bias", {});
  require(op.rank(0) == 4 && (biases.empty() || std::ssize(biases) == op.shape(0)[1]),
          "expected a batch of images, and a bias for each channel");
  Tensor bias(DType::kFloat32, {std::ssize(biases), 1, 1});
  std::ranges::copy(biases, bias.values<float>().begin());
  op.result(op.in(0) * op.real("scale", 1) + (biases.empty() ? Term() : op.tensor_term(bias)));
}

/// `border` is left, top, right and bottom. `scale`, if given, is the height and width to keep.
void expand_borders(Expansion& op) {
  const auto border = op.attributes().get<Ints>("border", {});
  const auto kept = op.attributes().get<Ints>("scale", {});
  require(op.rank(0) == 4 && border.size() == 4 && (kept.empty() || kept.size() == 2),
          "expected a batch of images, four borders, and two sizes or none");
  Term x = op.in(0);
  for (const int axis : {0, 1}) {
    const int64_t size = x.size(2 + axis), before = border[1 - axis], after = border[3 - axis];
    require(before >= 0 && after >= 0 && before <= size - after,
            "the borders do not fit the image");
    const int64_t count = kept.empty() ? size - before - after : kept[axis];
    require(count >= 0 && count <= size - before, "the crop does not fit the image");
    x = x.slice(2 + axis, {before, before + count});
  }
  op.result(x);
}

}  // namespace

Family retired_operators() {
  return {{.name = "Affine", .attributes = "alpha beta", .types = kFloat, .expand = expand_affine},
          {.name = "Crop", .attributes = "border scale", .types = kFloat, .expand = expand_borders},
          {.name = "ImageScaler",
           .attributes = "bias scale",
           .types = kFloat,
           .expand = expand_image_scaler}};
}

}  // namespace smalti::ops
