#include <fmt/format.h>
#include <gtest/gtest.h>

#include "checkup/specimens.h"

namespace smalti {
namespace {

using checkup::picture;

void expect_alike(const std::string& json, std::span<const Tensor> images) {
  const Preprocess recipe = Preprocess::parse(json);
  EXPECT_NO_THROW(checkup::expect_same_bits(checkup::preprocessed(recipe, images, "cpu"),
                                            checkup::preprocessed(recipe, images, "cuda"), json));
}

// opencv 4728, CV-CUDA 45
TEST(ResizeOnGpu, RampsAndNoiseGoUpAndDownAndBeyondFourTimes) {
  const Tensor images[] = {
      picture({500, 61}, 3, 1),   checkup::noise(DType::kUint8, {47, 500, 3}, 2),
      picture({2500, 290}, 1, 3), picture({5, 3}, 3, 4),
      picture({1, 1}, 4, 5),      picture({100, 1400}, 3, 6)};
  for (const char* filter : {"nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"}) {
    expect_alike(fmt::format(R"({{"size": [47, 480], "fit": "stretch", "filter": "{}"}})", filter),
                 images);
  }
}

TEST(ResizeOnGpu, AnImageMayOutgrowTheBuffers) {
  const Tensor images[] = {picture({20, 20}, 3, 1), picture({900, 800}, 3, 2),
                           picture({30, 20}, 3, 3), picture({1200, 1000}, 4, 4),
                           picture({900, 700}, 3, 5)};
  expect_alike(R"({"size": 32})", images);
}

}  // namespace
}  // namespace smalti
