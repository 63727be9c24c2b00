#pragma once

#include <algorithm>

namespace smalti::ops {

struct Box {
  float left, top, right, bottom;

  static Box at(const float* fields) { return {fields[0], fields[1], fields[2], fields[3]}; }
  static Box around(float x, float y, float half_width, float half_height) {
    return {x - half_width, y - half_height, x + half_width, y + half_height};
  }
  /// Whichever two opposite corners it was given by.
  Box ordered() const {
    return {std::min(left, right), std::min(top, bottom), std::max(left, right),
            std::max(top, bottom)};
  }
  Box within(float width, float height) const {
    const auto clip = [](float value, float most) { return std::max(0.0F, std::min(most, value)); };
    return {clip(left, width), clip(top, height), clip(right, width), clip(bottom, height)};
  }
  void store(float* fields) const {
    for (const float field : {left, top, right, bottom}) *fields++ = field;
  }
};

/// `edge` is 1 where the last pixel of a box lies inside it.
inline float intersection_over_union(const Box& a, const Box& b, float edge = 0) {
  const auto area = [&](const Box& box) {
    return std::max(box.right - box.left + edge, 0.0F) *
           std::max(box.bottom - box.top + edge, 0.0F);
  };
  const float common = area({std::max(a.left, b.left), std::max(a.top, b.top),
                             std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
  return common > 0 ? common / (area(a) + area(b) - common) : 0;
}

}  // namespace smalti::ops
