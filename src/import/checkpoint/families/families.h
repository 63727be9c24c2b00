// Each adds a whole model's inputs, layers and outputs, and has a line in ../architectures.cc.
#pragma once

#include "import/checkpoint/layer.h"

namespace smalti::import::checkpoint {

using Family = void (*)(const Layer& model, const Config& config);

void resnet(const Layer& model, const Config& config);
void efficientnet(const Layer& model, const Config& config);
void mobilenet_v2(const Layer& model, const Config& config);
void keras_efficientnet(const Layer& model, const Config& config);
void convnext(const Layer& model, const Config& config);
void vit(const Layer& model, const Config& config);
void dinov2(const Layer& model, const Config& config);
void clip(const Layer& model, const Config& config);
void siglip(const Layer& model, const Config& config);
void detr(const Layer& model, const Config& config);
void segformer(const Layer& model, const Config& config);

/// From the model's input to its last map, for the families that stand on it.
Features resnet_backbone(const Layer& model, const Config& config);

/// That of one of timm's ResNets. Throws for any other name.
Config timm_backbone(const std::string& name);

/// Ends a classifier, or a model without that head, in the outputs "logits" and "embedding".
inline void classify(const Layer& head, Features embedding) {
  if (head.exists()) head.output("logits", head.linear(embedding));
  head.output("embedding", embedding);
}

/// Weighs each channel by what two 1x1 convolutions make of all channels' means.
inline Features squeeze_and_excite(const Layer& layer, Features x, std::string_view activation,
                                   std::string_view gate) {
  const Features squeezed = layer["fc1|conv_reduce|reduce"].conv(layer.global_pool(x));
  const Features weights =
      layer["fc2|conv_expand|expand"].conv(layer.activate(squeezed, activation));
  return layer.multiply(x, layer.activate(weights, gate));
}

}  // namespace smalti::import::checkpoint
