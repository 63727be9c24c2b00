// sRGB to CIELAB (D65) by tables and whole numbers, so that every machine gets the same bits.
#pragma once

#include <cstdint>

#include "base/host_device.h"

namespace smalti::image {

/// A colour in 64ths of a unit: L from 0 to 6400, a and b.
struct Lab {
  static constexpr int kScale = 64;
  int16_t l, a, b;
};

/// Plain data, which a device can copy.
struct LabTables {
  /// X, Y and Z, as parts of white's, lie side by side in a word so that one addition serves all.
  static constexpr int kFieldBits = 21;
  static constexpr int kGuardBits = 4;
  static constexpr uint32_t kWhite = 1 << 16;
  /// Makes `a` a plain difference.
  static constexpr int kCurveScale = 500 * Lab::kScale;

  /// What each level of red, green and blue adds.
  uint64_t xyz[3][256];
  /// CIELAB's cube root, with its straight foot.
  int16_t curve[kWhite + 1];
};

const LabTables& lab_tables();

// The stages of to_lab, for loops that run each over many pixels.

SMALTI_HOST_DEVICE uint64_t to_xyz(const LabTables& tables, const uint8_t* rgb) {
  return tables.xyz[0][rgb[0]] + tables.xyz[1][rgb[1]] + tables.xyz[2][rgb[2]];
}

SMALTI_HOST_DEVICE int16_t curve_of(const LabTables& tables, uint64_t xyz, int field) {
  return tables.curve[xyz >> (field * LabTables::kFieldBits + LabTables::kGuardBits) &
                      (2 * LabTables::kWhite - 1)];
}

SMALTI_HOST_DEVICE Lab from_curves(int16_t x, int16_t y, int16_t z) {
  // The factors are 116 / 500 and 200 / 500, with 15 bits after the point.
  const auto times = [](int16_t value, int16_t factor) {
    return (((value * factor) >> 14) + 1) >> 1;
  };
  return {static_cast<int16_t>(times(y, 7602) - 16 * Lab::kScale), static_cast<int16_t>(x - y),
          static_cast<int16_t>(times(static_cast<int16_t>(y - z), 13107))};
}

SMALTI_HOST_DEVICE Lab to_lab(const LabTables& tables, const uint8_t* rgb) {
  const uint64_t xyz = to_xyz(tables, rgb);
  return from_curves(curve_of(tables, xyz, 0), curve_of(tables, xyz, 1), curve_of(tables, xyz, 2));
}

}  // namespace smalti::image
