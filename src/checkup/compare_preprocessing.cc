#include <fmt/format.h>

#include "checkup/checkup.h"
#include "checkup/specimens.h"
#include "image/device.h"

namespace smalti::checkup {

Tensor preprocessed(const Preprocess& recipe, std::span<const Tensor> images,
                    std::string_view device) {
  using image::PreprocessInternals;
  const int64_t rows = std::ssize(images);
  Shape shape = recipe.shape();
  shape.insert(shape.begin(), rows);
  Tensor result(recipe.dtype(), shape);
  const std::optional<Gpu> gpu = gpu_named(device);
  const auto batch = gpu ? PreprocessInternals::new_batch(recipe, *gpu, rows) : nullptr;
  for (int64_t row = 0; row < rows; ++row) {
    const image::Destination out = {
        static_cast<std::byte*>(result.data()) + row * (result.size_bytes() / rows), batch.get(),
        row};
    const Tensor& image = images[row];
    const Draw draw = {.row = static_cast<uint64_t>(row)};
    if (image.shape().size() == 1) {
      PreprocessInternals::apply(recipe, std::as_bytes(image.values<uint8_t>()), out, nullptr,
                                 draw);
    } else {
      PreprocessInternals::apply(recipe, image, out, nullptr, draw);
    }
  }
  if (batch) batch->read(result.data());
  return result;
}

void compare_preprocessing(const std::string& device) {
  const Tensor images[] = {picture({150, 100}, 3, 1), picture({37, 300}, 4, 2),
                           picture({9, 7}, 1, 3), picture({48, 40}, 2, 4),
                           noise(DType::kUint8, {230, 250, 3}, 5)};
  for (const char* filter : {"nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"}) {
    for (const char* options :
         {R"("resize": 56, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225])",
          R"("fit": "stretch", "channels": "bgr", "layout": "nhwc", "dtype": "uint8", "scale": 1)",
          R"("fit": "letterbox", "fill": [114, 7, 200], "dtype": "float16", "flip": 1)",
          R"("fit": "random_crop", "flip": 0.5, "channels": "gray")"}) {
      const std::string json =
          fmt::format(R"({{"size": [40, 48], "filter": "{}", {}}})", filter, options);
      const Preprocess recipe = Preprocess::parse(json);
      expect_same_bits(preprocessed(recipe, images, "cpu"), preprocessed(recipe, images, device),
                       json);
    }
  }
}

}  // namespace smalti::checkup
