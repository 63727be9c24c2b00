#include "image/lab.h"

#include <cmath>
#include <memory>

namespace smalti::image {
namespace {

/// For x in (0, 1], by Newton's method from above: the C library's last bit varies by platform.
double root(double x, int degree, double above = 1) {
  for (;;) {
    double power = 1;
    for (int i = 1; i < degree; ++i) power *= above;
    const double next = ((degree - 1) * above + x / power) / degree;
    if (next >= above) return above;
    above = next;
  }
}

double linear_light(int level) {
  const double value = level / 255.0;
  if (value <= 0.04045) return value / 12.92;
  const double base = (value + 0.055) / 1.055;
  return base * base * root(base * base, 5);
}

void fill_xyz(LabTables& tables) {
  constexpr double kFromRgb[3][3] = {{0.412453, 0.357580, 0.180423},
                                     {0.212671, 0.715160, 0.072169},
                                     {0.019334, 0.119193, 0.950227}};
  const auto fixed = [](double part) {
    return std::llround(part * (LabTables::kWhite << LabTables::kGuardBits));
  };
  for (int level = 0; level < 256; ++level) {
    const double light = linear_light(level);
    for (int field = 0; field < 3; ++field) {
      const double* row = kFromRgb[field];
      const double white = row[0] + row[1] + row[2];
      const int64_t red = fixed(light * row[0] / white);
      const int64_t blue = fixed(light * row[2] / white);
      // Green takes the rest, so that greys have no colour, and the half that rounds the sum.
      const int64_t green = fixed(light) - red - blue + (1 << (LabTables::kGuardBits - 1));
      const int shift = field * LabTables::kFieldBits;
      tables.xyz[0][level] += red << shift;
      tables.xyz[1][level] += green << shift;
      tables.xyz[2][level] += blue << shift;
    }
  }
}

void fill_curve(LabTables& tables) {
  double value = 1;
  for (int64_t index = LabTables::kWhite; index >= 0; --index) {
    const double part = static_cast<double>(index) / LabTables::kWhite;
    value = part > 216.0 / 24389 ? root(part, 3, value) : part * 841 / 108 + 4.0 / 29;
    tables.curve[index] = static_cast<int16_t>(std::lround(value * LabTables::kCurveScale));
  }
}

}  // namespace

const LabTables& lab_tables() {
  static const std::unique_ptr<const LabTables> tables = [] {
    auto made = std::make_unique<LabTables>();
    fill_xyz(*made);
    fill_curve(*made);
    return made;
  }();
  return *tables;
}

}  // namespace smalti::image
