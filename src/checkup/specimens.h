// Seeded inputs, and the tests of agreement.
#pragma once

#include <string>

#include "mosaic/library/library.h"
#include "smalti/model.h"
#include "smalti/preprocess.h"

namespace smalti::checkup {

/// Reals lie in [-1, 1). Other types take any value.
Tensor noise(DType dtype, const Shape& shape, unsigned seed);

/// Ramps of colour under some noise, as uint8[height, width, channels].
Tensor picture(image::Size size, int64_t channels, unsigned seed);

void fill_with_pictures(mosaic::Library& library, int count, image::Size size);

/// A network with each of the GPU's kinds of step. It takes float32[n, 3, height, width].
Model sample_model(const std::string& device);

/// Each throws, naming `what`, unless the two agree.
void expect_same_bits(const Tensor& of_cpu, const Tensor& of_gpu, std::string_view what);
/// Within 1e-4 of the largest magnitude.
void expect_close(const Tensor& of_cpu, const Tensor& of_gpu, std::string_view what);
void expect_same_mosaic(const mosaic::Arrangement& of_cpu, const mosaic::Arrangement& of_gpu,
                        std::string_view what);

/// A batch with a sample for each image, which is a file or pixels. Its row is also its Draw's.
Tensor preprocessed(const Preprocess& recipe, std::span<const Tensor> images,
                    std::string_view device);

}  // namespace smalti::checkup
