// timm's EfficientNet, EfficientNetV2, MobileNetV2 and MobileNetV3, which share their blocks.
#include "import/checkpoint/families/families.h"

namespace smalti::import::checkpoint {
namespace {

class MobileBlocks {
 public:
  explicit MobileBlocks(const Config& config)
      : config_(config),
        epsilon_(config.at("batch_norm_eps").number()),
        padding_(config.flag("tf_padding") ? Padding::kSame : Padding::kHalf) {}

  /// With no activation, it ends in the norm.
  Features unit(const Layer& conv, const Layer& norm, Features x, int64_t stride,
                std::string_view activation = "") const {
    // To pad a 1x1 convolution is to do nothing, but would keep it from being fused.
    const Padding padding = stride > 1 ? padding_ : Padding::kHalf;
    x = norm.batch_norm(conv.conv(x, {stride, padding, /*has_bias=*/false}), epsilon_);
    return activation.empty() ? x : norm.activate(x, activation);
  }

  Features block(const Layer& layer, Features x, int64_t stride, size_t stage) const {
    const std::string activation = config_.item("activations", stage).text();
    int64_t norms = 0;
    const auto step = [&](std::string_view conv, Features y, int64_t by, std::string_view then) {
      return unit(layer[conv], layer[fmt::format("bn{}", ++norms)], y, by, then);
    };
    Features y = x;
    if (layer["conv_dw"].exists() && layer["conv_pwl"].exists())
      y = step("conv_pw", y, 1, activation);
    y = step("conv_dw|conv_exp|conv", y, stride, activation);
    if (layer["se"].exists()) {
      y = squeeze_and_excite(layer["se"], y, config_.item("squeeze_activations", stage).text(),
                             config_.at("gate").text());
    }
    if (!layer["conv"].exists()) y = step("conv_pwl|conv_pw", y, 1, "");
    const bool skips = stride == 1 && y.width == x.width && config_.item("skips", stage).boolean();
    return skips ? layer.add(y, x) : y;
  }

 private:
  const Config& config_;
  double epsilon_;
  Padding padding_;
};

}  // namespace

void efficientnet(const Layer& model, const Config& config) {
  const MobileBlocks parts(config);
  const Layer stem = model["conv_stem"];
  const std::string activation = config.at("hidden_act").text();
  Features x = parts.unit(stem, model["bn1"], stem.pixels(), 2, activation);
  for (size_t stage = 0; stage < config.at("strides").items().size(); ++stage) {
    int64_t stride = config.count("strides", stage);
    for (const Layer& block : model["blocks"][static_cast<int64_t>(stage)].items())
      x = parts.block(block, x, std::exchange(stride, 1), stage);
  }
  const Layer head = model["conv_head"];
  x = model["bn2"].exists() ? model.global_pool(parts.unit(head, model["bn2"], x, 1, activation))
                            : head.activate(head.conv(model.global_pool(x),
                                                      {.has_bias = config.flag("head_bias", true)}),
                                            activation);
  classify(model["classifier"], model.op("Flatten", {x}));
}

}  // namespace smalti::import::checkpoint
