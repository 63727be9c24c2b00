// The distance between two pixels, for the CPU and for CUDA. It uses only operations that IEEE 754
// rounds exactly, and no branches, so that a compiler can vectorise it without changing a bit.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/host_device.h"

namespace smalti::mosaic {

/// Lab or RGB, in 64ths of a unit. Distances are in the same.
struct Colour {
  static constexpr int kScale = 64;
  int16_t x, y, z;
};

/// For RGB and CIE76.
SMALTI_HOST_DEVICE int32_t euclidean(Colour p, Colour q) {
  const int32_t x = p.x - q.x, y = p.y - q.y, z = p.z - q.z;
  return static_cast<int32_t>(rintf(sqrtf(static_cast<float>(x * x + y * y + z * z))));
}

namespace de2000 {

/// A point of the a-b plane. Hues are kept as directions, which spares most trigonometry.
template <class F>
struct Point {
  F a, b;
};

template <class F>
SMALTI_HOST_DEVICE F length(Point<F> p) {
  return std::sqrt(p.a * p.a + p.b * p.b);
}

/// The direction whose angle is the sum of these two's.
template <class F>
SMALTI_HOST_DEVICE Point<F> turned(Point<F> p, Point<F> by) {
  return {p.a * by.a - p.b * by.b, p.a * by.b + p.b * by.a};
}

/// Grey gets no direction.
template <class F>
SMALTI_HOST_DEVICE Point<F> direction(Point<F> p, F its_length) {
  const F inverse = 1 / (its_length + F(1e-18));
  return {p.a * inverse, p.b * inverse};
}

/// sqrt(C^7 / (C^7 + 25^7))
template <class F>
SMALTI_HOST_DEVICE F vividness(F chroma) {
  const F cube = chroma * chroma * chroma;
  const F seventh = cube * cube * chroma;
  return std::sqrt(seventh / (seventh + F(6103515625.0)));
}

/// The formula's T, whose cosines are those of h - 30, 2h, 3h + 6 and 4h - 63 degrees.
template <class F>
SMALTI_HOST_DEVICE F hue_weight(Point<F> hue) {
  const Point<F> twice = turned(hue, hue);
  return 1 - F(0.17) * turned(hue, {F(0.866025403784), F(-0.5)}).a + F(0.24) * twice.a +
         F(0.32) * turned(turned(twice, hue), {F(0.994521895368), F(0.104528463268)}).a -
         F(0.2) * turned(turned(twice, twice), {F(0.453990499740), F(-0.891006524188)}).a;
}

/// sin(60 exp(-((h - 275) / 25)^2)), in degrees.
template <class F>
SMALTI_HOST_DEVICE F blueness(Point<F> hue) {
  const Point<F> from_blue = turned(hue, {F(0.087155742748), F(0.996194698092)});
  const bool matters = from_blue.a > F(-0.2);  // further off, the result is below 1e-7
  const F rise = 1 + (matters ? from_blue.a : 0);
  const F t = from_blue.b / (rise + std::sqrt(2 * rise));  // the tangent of a quarter of the angle
  const F u = t * t;
  const F quarter =
      t * (1 - u * (F(1. / 3) - u * (F(1. / 5) - u * (F(1. / 7) - u * (F(1. / 9) - u / 12)))));
  const F x = quarter * quarter * F(84.0398425603 / 16);  // (4 / 25 degrees)^2, and a 16th of it
  F bell = 1 + x * (1 + x * (F(.5) + x * (F(1. / 6) + x * (F(1. / 24) + x * F(1. / 115)))));
  bell *= bell, bell *= bell, bell *= bell, bell *= bell;
  const F angle = F(1.047197551197) / bell;
  const F v = angle * angle;
  const F sine =
      angle * (1 - v * (F(1. / 6) - v * (F(1. / 120) - v * (F(1. / 5040) - v * F(1. / 362880)))));
  return matters ? sine : 0;
}

/// S_L, from the square of the mean lightness's distance from 50.
template <class F>
SMALTI_HOST_DEVICE F lightness_scale(F off_grey) {
  return 1 + F(0.015) * off_grey / std::sqrt(20 + off_grey);
}

}  // namespace de2000

/// CIEDE2000 with kL = kC = kH = 1, in the usual units.
template <class F>
SMALTI_HOST_DEVICE F delta_e2000(F l1, F a1, F b1, F l2, F a2, F b2) {
  using namespace de2000;
  const F stretch = F(1.5) - F(.5) * vividness((length<F>({a1, b1}) + length<F>({a2, b2})) * F(.5));
  const Point<F> p1 = {a1 * stretch, b1}, p2 = {a2 * stretch, b2};
  const F c1 = length(p1), c2 = length(p2), chroma = (c1 + c2) * F(.5);
  const Point<F> h1 = direction(p1, c1), h2 = direction(p2, c2);

  // The way round from one hue to the other. Between opposites, it is the one that avoids 0.
  const F cross = a1 * b2 - a2 * b1;
  const F tie = b1 != 0 ? b1 : a1;
  const F way = (cross != 0 ? cross : tie) < 0 ? F(-1) : F(1);
  const Point<F> chord = {way * (h2.a - h1.a), way * (h2.b - h1.b)};
  // The hues' sum and the chord's normal both point between them, and never vanish together.
  const Point<F> between = {h1.a + h2.a + chord.b, h1.b + h2.b - chord.a};
  const Point<F> hue = direction(between, length(between));

  const F off_grey = ((l1 + l2) * F(.5) - 50) * ((l1 + l2) * F(.5) - 50);
  const F l = (l2 - l1) / lightness_scale(off_grey);
  const F c = (c2 - c1) / (1 + F(0.045) * chroma);
  const F h = way * std::sqrt(c1 * c2 * (chord.a * chord.a + chord.b * chord.b)) /
              (1 + F(0.015) * chroma * hue_weight(hue));
  return std::sqrt(l * l + c * c + h * h - 2 * vividness(chroma) * blueness(hue) * c * h);
}

SMALTI_HOST_DEVICE int32_t ciede2000(Colour p, Colour q) {
  constexpr float kUnit = 1.0F / Colour::kScale;
  const float distance =
      delta_e2000(p.x * kUnit, p.y * kUnit, p.z * kUnit, q.x * kUnit, q.y * kUnit, q.z * kUnit);
  return static_cast<int32_t>((distance + kUnit / 2) * Colour::kScale);
}

/// What bounds CIEDE2000's weights over a block of pixels: the furthest that any is from a
/// lightness of 50, the highest chroma, and the lowest b.
using Extent = Colour;

/// At most the mean CIEDE2000 between two blocks with these means, but for rounding. With its least
/// weights over the blocks the formula is a norm, for which means give a bound.
SMALTI_HOST_DEVICE int32_t least_ciede2000(Colour p, Extent of_p, Colour q, Extent of_q) {
  using namespace de2000;
  constexpr float kMean = 0.5F / Colour::kScale;
  const float off_grey = static_cast<float>(of_p.x + of_q.x) * kMean;
  const float plain_chroma = static_cast<float>(of_p.y + of_q.y) * kMean;
  const float chroma = plain_chroma * (1.5F - 0.5F * vividness(plain_chroma));
  // The rotation term cancels up to sin(60) of the chroma and hue terms, but only among blues.
  const float kept = (of_p.z | of_q.z) < 0 ? 1 - 0.8661F * vividness(chroma) : 0.9999F;
  const float l = static_cast<float>(p.x - q.x) / lightness_scale(off_grey * off_grey);
  const auto a = static_cast<float>(p.y - q.y), b = static_cast<float>(p.z - q.z);
  const float scale = 1 + 0.045F * chroma;  // S_C, which is above S_H
  return static_cast<int32_t>(std::sqrt(l * l + kept * (a * a + b * b) / (scale * scale)));
}

}  // namespace smalti::mosaic
