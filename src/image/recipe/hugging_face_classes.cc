#include "image/recipe/hugging_face_classes.h"

#include "base/fail.h"

namespace smalti::image {
namespace {

constexpr ResizeRule square(int64_t side) { return {.exact = {side, side}}; }
constexpr ResizeRule short_side(int64_t side) { return {.short_side = side}; }

constexpr Processor kProcessors[] = {
    {.name = "Beit", .model_types = "beit data2vec-vision", .size = square(224)},
    {.name = "Bit",
     .model_types = "bit dinov2 focalnet",
     .size = short_side(224),
     .crop = 224,
     .statistics = kClip,
     .converts_to_rgb = true},
    {.name = "Blip",
     .model_types = "blip",
     .size = square(384),
     .statistics = kClip,
     .converts_to_rgb = true},
    {.name = "ChineseCLIP",
     .model_types = "chinese_clip",
     .size = short_side(224),
     .crop = 224,
     .statistics = kClip,
     .converts_to_rgb = true},
    {.name = "CLIP",
     .model_types = "clip",
     .size = short_side(224),
     .crop = 224,
     .statistics = kClip,
     .converts_to_rgb = true},
    {.name = "ConvNext",
     .model_types = "convnext convnextv2 cvt regnet resnet",
     .size = short_side(384),
     .quirk = Quirk::kCropPct},
    {.name = "DeiT", .model_types = "deit", .size = square(256), .crop = 224},
    {.name = "Detr",
     .model_types = "detr table-transformer",
     .size = short_side(800),
     .filter = Filter::kBilinear,
     .statistics = kImagenet,
     .quirk = Quirk::kDetection,
     .pads = true},
    {.name = "DINOv3ViT",
     .model_types = "dinov3_vit dinov3_convnext",
     .size = square(224),
     .filter = Filter::kBilinear,
     .statistics = kImagenet},
    {.name = "DPT",
     .model_types = "dpt depth_anything",
     .size = square(384),
     .quirk = Quirk::kDense},
    {.name = "EfficientNet",
     .model_types = "efficientnet",
     .size = square(346),
     .quirk = Quirk::kKeras},
    {.name = "Levit",
     .model_types = "levit",
     .size = short_side(224),
     .crop = 224,
     .statistics = kImagenet,
     .quirk = Quirk::kWiderResize},
    {.name = "MobileNetV1",
     .model_types = "mobilenet_v1",
     .size = short_side(256),
     .crop = 224,
     .filter = Filter::kBilinear},
    {.name = "MobileNetV2",
     .model_types = "mobilenet_v2",
     .size = short_side(256),
     .crop = 224,
     .filter = Filter::kBilinear},
    {.name = "MobileViT",
     .model_types = "mobilevit mobilevitv2",
     .size = short_side(224),
     .crop = 256,
     .quirk = Quirk::kRawBgr},
    {.name = "RTDetr",
     .model_types = "rt_detr",
     .size = square(640),
     .default_to_square = false,
     .filter = Filter::kBilinear,
     .normalizes = false,
     .statistics = kImagenet,
     .quirk = Quirk::kDetection},
    {.name = "Segformer",
     .model_types = "segformer",
     .size = square(512),
     .filter = Filter::kBilinear,
     .statistics = kImagenet,
     .quirk = Quirk::kNeverCrops},
    {.name = "Siglip",
     .model_types = "siglip",
     .size = square(224),
     .default_to_square = false,
     .converts_to_rgb = true},
    {.name = "ViT",
     .model_types = "swin swinv2 vit vit_mae",
     .size = square(224),
     .filter = Filter::kBilinear},
    {.name = "Yolos",
     .model_types = "yolos",
     .size = short_side(800),
     .filter = Filter::kBilinear,
     .statistics = kImagenet,
     .quirk = Quirk::kDetection,
     .pads = true,
     .multiple = 16},
};

[[noreturn]] void refuse(std::string_view what) {
  std::string known;
  for (const Processor& processor : kProcessors) known += fmt::format(" {}", processor.name);
  fail<UnsupportedError>("{} is not known, so spell the recipe out as options; those known are:{}",
                         what, known);
}

}  // namespace

const Processor& processor_named(std::string_view name) {
  for (const Processor& processor : kProcessors) {
    for (const char* suffix :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
      if (name == std::string(processor.name) + suffix) return processor;
    }
  }
  refuse(fmt::format("the image processor {}", name));
}

const Processor& processor_for_model(std::string_view model_type) {
  const std::string word = fmt::format(" {} ", model_type);
  for (const Processor& processor : kProcessors) {
    if (fmt::format(" {} ", processor.model_types).find(word) != word.npos) return processor;
  }
  refuse(fmt::format("the image processor for models of type {}", model_type));
}

}  // namespace smalti::image
