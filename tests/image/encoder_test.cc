#include "image/codecs/encoder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "smalti/error.h"

namespace smalti::image {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// A ramp under noise.
Tensor picture(Size size, int64_t channels) {
  std::mt19937 random(size.width);
  Tensor pixels(DType::kUint8, {size.height, size.width, channels});
  int64_t index = 0;
  for (uint8_t& value : pixels.values<uint8_t>()) {
    value = index++ / channels % size.width + random() % 24;
  }
  return pixels;
}

std::vector<uint8_t> rgb_of(const Tensor& pixels) {
  std::vector<uint8_t> rgb(pixels.shape()[0] * pixels.shape()[1] * 3);
  copy_as_rgb(pixels_of(pixels), rgb.data());
  return rgb;
}

std::vector<uint8_t> decoded(const std::string& file) {
  return rgb_of(decode(std::as_bytes(std::span(file))));
}

std::string in_strips(StripEncoder& encoder, const Pixels& pixels) {
  std::string file = encoder.head();
  for (int64_t top = 0; top < pixels.size.height; top += StripEncoder::kRows) {
    const Range rows = {top, std::min(top + StripEncoder::kRows, pixels.size.height)};
    std::string strip = "left over";
    encoder.encode(top / StripEncoder::kRows, pixels.crop({{0, pixels.size.width}, rows}), strip);
    file += strip;
  }
  return file + encoder.tail();
}

constexpr Size kSizes[] = {{1, 1}, {7, 64}, {33, 65}, {200, 700}};

TEST(Encoder, LosslessFormatsKeepEveryPixel) {
  for (const Size size : kSizes) {
    for (int64_t channels = 1; channels <= 4; ++channels) {
      const Tensor pixels = picture(size, channels);
      EXPECT_EQ(decoded(encode(pixels)), rgb_of(pixels));
      if (channels < 3) continue;
      EXPECT_EQ(decoded(encode(pixels, {Encoding::kWebp, 100})), rgb_of(pixels));
    }
  }
}

TEST(Encoder, WritesTheHighByteOfWideSamplesFirst) {
  const Tensor high = picture({19, 9}, 3);
  Tensor wide(DType::kUint16, high.shape());
  for (int64_t i = 0; i < wide.size(); ++i) {
    wide.values<uint16_t>()[i] = high.values<uint8_t>()[i] << 8 | i % 100;
  }
  EXPECT_EQ(decoded(encode(wide)), rgb_of(high));
}

TEST(Encoder, StripsGiveThePixelsOfAWholeImage) {
  for (const Size size : kSizes) {
    const Tensor pixels = picture(size, 3);
    EXPECT_EQ(decoded(in_strips(*png_strips(size, 300), pixels_of(pixels))), rgb_of(pixels));
    EXPECT_EQ(decoded(in_strips(*jpeg_strips(size, 300, 80), pixels_of(pixels))),
              decoded(encode(pixels, {Encoding::kJpeg, 80})));
  }
}

TEST(Encoder, QualityTradesBytesForError) {
  const Tensor pixels = picture({96, 80}, 3);
  const auto error = [&](const std::string& file) {
    int64_t sum = 0;
    auto original = pixels.values<uint8_t>().begin();
    for (const uint8_t value : decoded(file)) sum += std::abs(value - *original++);
    return sum / pixels.size();
  };
  for (const Encoding encoding : {Encoding::kJpeg, Encoding::kWebp}) {
    const std::string rough = encode(pixels, {encoding, 10});
    const std::string fine = encode(pixels, {encoding, 95});
    EXPECT_LT(rough.size(), fine.size());
    EXPECT_LT(error(fine), error(rough));
    EXPECT_LT(error(rough), 12);
  }
}

TEST(Encoder, RefusesWhatAFormatCannotHold) {
  const auto refuses = [](const Tensor& pixels, EncodeOptions options, const char* message) {
    EXPECT_THAT([&] { encode(pixels, options); },
                ThrowsMessage<InvalidInputError>(HasSubstr(message)));
  };
  refuses(picture({4, 4}, 4), {Encoding::kJpeg}, "1 or 3 channels");
  refuses(picture({4, 4}, 1), {Encoding::kWebp}, "3 or 4 channels");
  refuses(Tensor(DType::kUint16, {4, 4}), {Encoding::kJpeg}, "uint16[4,4]");
  refuses(Tensor(DType::kUint8, {0, 4}), {}, "uint8[0,4]");
  refuses(picture({16'384, 1}, 3), {Encoding::kWebp}, "at most 16383");
  refuses(picture({4, 4}, 3), {Encoding::kJpeg, 0}, "quality");
}

}  // namespace
}  // namespace smalti::image
