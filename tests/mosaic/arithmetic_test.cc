#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <numbers>
#include <random>

#include "image/lab.h"
#include "mosaic/grid/sampler.h"
#include "support/targets.h"

namespace smalti::mosaic {
namespace {

Colour lab_of(uint32_t rgb) {
  const std::array pixel = {static_cast<uint8_t>(rgb >> 16), static_cast<uint8_t>(rgb >> 8),
                            static_cast<uint8_t>(rgb)};
  const image::Lab lab = image::to_lab(image::lab_tables(), pixel.data());
  return {lab.l, lab.a, lab.b};
}

/// The formula as Sharma, Wu and Dalal write it, with angles.
double textbook_ciede2000(Colour p, Colour q) {
  const double degree = std::numbers::pi / 180;
  const double l1 = p.x / 64.0, a1 = p.y / 64.0, b1 = p.z / 64.0;
  const double l2 = q.x / 64.0, a2 = q.y / 64.0, b2 = q.z / 64.0;
  const auto vivid = [](double c) { return std::sqrt(1 / (1 + std::pow(25 / c, 7))); };
  const double g = 1.5 - vivid((std::hypot(a1, b1) + std::hypot(a2, b2)) / 2) / 2;
  const double c1 = std::hypot(a1 * g, b1), c2 = std::hypot(a2 * g, b2), c = (c1 + c2) / 2;
  const double h1 = std::fmod(std::atan2(b1, a1 * g) / degree + 360, 360);
  const double h2 = std::fmod(std::atan2(b2, a2 * g) / degree + 360, 360);
  const double turn = std::remainder(h2 - h1, 360);
  const double h = std::fmod(h1 + turn / 2 + 360, 360);
  const double t = 1 - 0.17 * std::cos((h - 30) * degree) + 0.24 * std::cos(2 * h * degree) +
                   0.32 * std::cos((3 * h + 6) * degree) - 0.2 * std::cos((4 * h - 63) * degree);
  const double off = std::pow((l1 + l2) / 2 - 50, 2);
  const double dl = (l2 - l1) / (1 + 0.015 * off / std::sqrt(20 + off));
  const double dc = (c2 - c1) / (1 + 0.045 * c);
  const double dh = 2 * std::sqrt(c1 * c2) * std::sin(turn / 2 * degree) / (1 + 0.015 * c * t);
  const double r = -2 * vivid(c) * std::sin(60 * std::exp(-std::pow((h - 275) / 25, 2)) * degree);
  return std::sqrt(dl * dl + dc * dc + dh * dh + r * dc * dh);
}

TEST(Lab, FromBlackToWhiteIsAHundredAndGreysHaveNoColour) {
  EXPECT_EQ(lab_of(0).x, 0);
  EXPECT_EQ(euclidean(lab_of(0), lab_of(0xFFFFFF)), 100 * Colour::kScale);
  EXPECT_EQ(ciede2000(lab_of(0), lab_of(0xFFFFFF)), 100 * Colour::kScale);
  for (uint32_t grey = 0; grey <= 0xFFFFFF; grey += 0x010101) {
    EXPECT_EQ(std::pair(lab_of(grey).y, lab_of(grey).z), (std::pair<int16_t, int16_t>(0, 0)));
  }
}

TEST(Ciede2000, GivesSharmasFigures) {
  const char* folder = std::getenv("SMALTI_TEST_DATA");
  std::ifstream table(std::string(folder == nullptr ? "" : folder) +
                      "/mosaic/ciede2000_sharma.csv");
  if (!table) GTEST_SKIP() << "SMALTI_TEST_DATA does not name the folder of outside test files";
  int rows = 0;
  std::string line;
  for (std::getline(table, line); std::getline(table, line); ++rows) {
    std::array<double, 8> row;
    std::istringstream fields(line);
    for (double& field : row) (fields >> field).ignore();
    const auto [pair, l1, a1, b1, l2, a2, b2, expected] = row;
    EXPECT_NEAR(delta_e2000<double>(l1, a1, b1, l2, a2, b2), expected, 1e-4) << pair;
    EXPECT_NEAR(delta_e2000<float>(l1, a1, b1, l2, a2, b2), expected, 1e-4) << pair;
    EXPECT_NEAR(delta_e2000<float>(l2, a2, b2, l1, a1, b1), expected, 1e-4) << pair;
  }
  EXPECT_EQ(rows, 34);
}

TEST(Ciede2000, RoundsTheTextbookFormulaAndKeepsItsBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100'000; ++trial) {
    const Colour p = lab_of(trial % 50 == 0 ? random() % 256 * 0x010101 : random());
    const Colour q = lab_of(random());
    const int32_t distance = ciede2000(p, q);
    ASSERT_NEAR(distance, textbook_ciede2000(p, q) * Colour::kScale, 0.52) << trial;
    ASSERT_GE(distance + 0.5, std::abs(p.x - q.x) / 1.75);
    const auto extent = [](Colour c) {
      return Extent{static_cast<int16_t>(std::abs(c.x - 3200)),
                    static_cast<int16_t>(std::hypot(c.y, c.z) + 1), c.z};
    };
    ASSERT_GE(distance, least_ciede2000(p, extent(p), q, extent(q)));
  }
}

using Arithmetic = OnEveryTarget;
SMALTI_ON_EVERY_TARGET(Arithmetic);

/// Every machine must give this digest. test_matching.py holds the values to scikit-image.
TEST_P(Arithmetic, AllColoursConvertToTheSameLab) {
  constexpr int64_t kSide = 256;
  const std::vector<uint8_t> on(kSide * kSide, 255);
  const Sampler sampler(Outline({on.data(), {kSide, kSide}, 1}), Metric::kCie76);
  std::vector<uint8_t> rgb;
  std::vector<Bundle> pixels(sampler.bundles());
  uint64_t digest = 0;
  for (int red = 0; red < 256; ++red) {
    rgb.clear();
    for (int rest = 0; rest < 1 << 16; ++rest) {
      for (const int level : {red, rest >> 8, rest}) rgb.push_back(level);
    }
    sampler.convert(rgb.data(), pixels.data());
    for (const Bundle& bundle : pixels) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto [l, a, b] = bundle.at(lane);
        const uint64_t packed = (l * int64_t{40'009} + a) * 40'009 + b;
        digest += packed * packed * (red + 1);
      }
    }
  }
  EXPECT_EQ(digest, 13426203257702401042U);
}

TEST_P(Arithmetic, SumsEqualTheSharedDefinitions) {
  std::mt19937 random(2);
  const auto colour = [&](int trial) {
    if (trial % 2 == 0) return lab_of(random() % 3 == 0 ? random() % 2 * 0xFFFFFF : random());
    const auto level = [&] { return static_cast<int16_t>(random() % 2 * 255 * Colour::kScale); };
    return Colour{level(), level(), level()};
  };
  for (int trial = 0; trial < 2000; ++trial) {
    std::array<Bundle, 5> a, b;
    std::array<LaneMask, 5> masks;
    std::array<int32_t, 2> expected = {};
    for (size_t i = 0; i < a.size(); ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        a[i].set(lane, colour(trial));
        b[i].set(lane, colour(trial));
        masks[i].lanes[lane] = random() % 5 == 0 ? 0 : -1;
        expected[0] += euclidean(a[i].at(lane), b[i].at(lane)) & masks[i].lanes[lane];
        expected[1] += ciede2000(a[i].at(lane), b[i].at(lane)) & masks[i].lanes[lane];
      }
    }
    ASSERT_EQ(current_sums().euclidean(a.data(), b.data(), masks.data(), 5), expected[0]);
    ASSERT_EQ(current_sums().ciede2000(a.data(), b.data(), masks.data(), 5), expected[1]);
  }
}

}  // namespace
}  // namespace smalti::mosaic
