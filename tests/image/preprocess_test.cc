// What only the C++ interface offers. The bits are held to outside oracles by the Python tests.
#include "smalti/preprocess.h"

#include <gmock/gmock.h>

#include <array>

#include "smalti/error.h"
#include "smalti/image.h"

namespace smalti {
namespace {

using testing::ElementsAre;

/// A red pixel and a blue one.
constexpr auto kPng = std::to_array<uint8_t>(
    {0x89, 0x50, 0x4E, 0x47, 0x0D, 0x0A, 0x1A, 0x0A, 0x00, 0x00, 0x00, 0x0D, 0x49, 0x48, 0x44,
     0x52, 0x00, 0x00, 0x00, 0x02, 0x00, 0x00, 0x00, 0x01, 0x08, 0x02, 0x00, 0x00, 0x00, 0x7B,
     0x40, 0xE8, 0xDD, 0x00, 0x00, 0x00, 0x0F, 0x49, 0x44, 0x41, 0x54, 0x78, 0x9C, 0x63, 0xF8,
     0xCF, 0xC0, 0xC0, 0xC0, 0xF0, 0x1F, 0x00, 0x07, 0x00, 0x01, 0xFF, 0x7E, 0x08, 0xB1, 0xD0,
     0x00, 0x00, 0x00, 0x00, 0x49, 0x45, 0x4E, 0x44, 0xAE, 0x42, 0x60, 0x82});

std::span<const std::byte> png() { return std::as_bytes(std::span(kPng)); }

TEST(Preprocess, MakesABatchOfOneFromAFileOrFromPixels) {
  const Preprocess recipe = Preprocess::parse(R"({"size": [1, 2]})", R"({"mean": 1})");
  for (const Tensor& batch : {recipe(png()), recipe(image::decode(png()))}) {
    EXPECT_THAT(batch.shape(), ElementsAre(1, 3, 1, 2));
    EXPECT_THAT(std::vector(batch.values<float>().begin(), batch.values<float>().end()),
                ElementsAre(0, -1, -1, -1, -1, 0));
  }
}

TEST(Preprocess, AddsToTheTimesItIsGiven) {
  std::array<float, 3> out{};
  PreprocessTimes times{.decode = 100, .preprocess = 200};
  Preprocess::parse(R"({"size": 1})").apply(png(), out.data(), &times);
  EXPECT_GE(times.decode, 100);
  EXPECT_GE(times.preprocess, 200);
}

TEST(Preprocess, EstimatesMemoryWithoutThrowing) {
  const Preprocess recipe = Preprocess::parse("imagenet");
  EXPECT_GE(recipe.working_bytes(png()), 224 * 224 * 3);
  EXPECT_EQ(recipe.working_bytes(png().first(20)), 0);
  EXPECT_THROW(recipe(png().first(20)), InvalidInputError);
}

TEST(Image, IsRecognisedByItsFirstBytes) {
  EXPECT_TRUE(image::is_image(png().first(12)));
  EXPECT_FALSE(image::is_image(png().first(3)));
  EXPECT_FALSE(image::is_image(std::as_bytes(std::span("%PDF-1.7"))));
}

}  // namespace
}  // namespace smalti
