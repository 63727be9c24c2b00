#include "checkup/specimens.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "ops/math/halves.h"

namespace smalti::checkup {
namespace {

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), tensor.size_bytes()};
}

void expect_same_kind(const Tensor& of_cpu, const Tensor& of_gpu, std::string_view what) {
  if (of_cpu.dtype() == of_gpu.dtype() && of_cpu.shape() == of_gpu.shape()) return;
  fail<Error>("{}: the CPU gave {}, and the GPU {}", what, describe(of_cpu.dtype(), of_cpu.shape()),
              describe(of_gpu.dtype(), of_gpu.shape()));
}

}  // namespace

Tensor noise(DType dtype, const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  const auto real = [&] { return static_cast<double>(random()) * 0x1p-31 - 1; };
  Tensor tensor(dtype, shape);
  if (dtype == DType::kFloat64) {
    std::ranges::generate(tensor.values<double>(), real);
  } else if (dtype == DType::kFloat32) {
    std::ranges::generate(tensor.values<float>(), real);
  } else if (dtype == DType::kFloat16) {
    std::generate_n(static_cast<uint16_t*>(tensor.data()), tensor.size(),
                    [&] { return ops::ToHalf()(real()); });
  } else {
    std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.size_bytes(),
                    [&] { return random() % (dtype == DType::kBool ? 2 : 256); });
  }
  return tensor;
}

Tensor picture(image::Size size, int64_t channels, unsigned seed) {
  std::mt19937 random(seed);
  Tensor tensor(DType::kUint8, {size.height, size.width, channels});
  uint8_t* pixels = tensor.values<uint8_t>().data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto level = [&](int most) { return static_cast<int64_t>(random() % most); };
    const int64_t start = level(256), across = level(400) - 200, down = level(400) - 200;
    for (int64_t y = 0; y < size.height; ++y) {
      for (int64_t x = 0; x < size.width; ++x) {
        const int64_t ramp = start + across * x / size.width + down * y / size.height;
        pixels[(y * size.width + x) * channels + channel] =
            static_cast<uint8_t>(std::clamp<int64_t>(ramp + level(48) - 24, 0, 255));
      }
    }
  }
  return tensor;
}

void fill_with_pictures(mosaic::Library& library, int count, image::Size size) {
  auto tiles = std::make_shared<mosaic::Tiles>();
  for (int index = 0; index < count; ++index) {
    // Every tenth is a twin of the one before, so that ties must be broken alike.
    const Tensor made = picture(size, 3, index % 10 == 9 ? index - 1 : index);
    const std::span rgb = made.values<uint8_t>();
    tiles->push_back(std::make_shared<mosaic::Tile>(
        mosaic::Tile{std::to_string(index), size, {rgb.begin(), rgb.end()}}));
  }
  library.tile_size = size;
  library.set_tiles(std::move(tiles));
}

void expect_same_bits(const Tensor& of_cpu, const Tensor& of_gpu, std::string_view what) {
  expect_same_kind(of_cpu, of_gpu, what);
  const std::span expected = bytes_of(of_cpu);
  const auto stray = std::ranges::mismatch(expected, bytes_of(of_gpu)).in1;
  if (stray == expected.end()) return;
  fail<Error>("{}: element {} differs from the CPU's", what,
              (stray - expected.begin()) / size_of(of_cpu.dtype()));
}

void expect_close(const Tensor& of_cpu, const Tensor& of_gpu, std::string_view what) {
  expect_same_kind(of_cpu, of_gpu, what);
  const std::span expected = of_cpu.values<float>();
  const std::span got = of_gpu.values<float>();
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(got[i] - expected[i]) <= 1e-4F * largest) continue;
    fail<Error>("{}: element {} is {} on the CPU, and {} on the GPU", what, i, expected[i], got[i]);
  }
}

void expect_same_mosaic(const mosaic::Arrangement& of_cpu, const mosaic::Arrangement& of_gpu,
                        std::string_view what) {
  if (of_cpu.sites != of_gpu.sites) fail<Error>("{}: the cells differ from the CPU's", what);
  for (size_t cell = 0; cell < of_cpu.choices.size(); ++cell) {
    const mosaic::Choice a = of_cpu.choices[cell];
    const mosaic::Choice b = of_gpu.choices[cell];
    if (a.tile == b.tile && a.cost == b.cost && a.samples == b.samples) continue;
    fail<Error>("{}: cell {} has tile {} at a cost of {} on the CPU, and {} at {} on the GPU", what,
                cell, a.tile, a.cost, b.tile, b.cost);
  }
}

}  // namespace smalti::checkup
