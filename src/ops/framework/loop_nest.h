// Visiting views of one shape together, whatever their strides, in two-dimensional tiles.
#pragma once

#include <array>
#include <initializer_list>

#include "kernels/copy.h"
#include "ops/framework/schedule.h"

namespace smalti::ops {

class LoopNest {
 public:
  static constexpr size_t kMaxOperands = 4;
  /// A tile of a few operands stays in L1. Only one that transposes may be larger.
  static constexpr int64_t kTileElements = 4096;

  struct Tile {
    std::array<std::byte*, kMaxOperands> first{};
    int64_t rows = 0;
    int64_t columns = 0;

    template <class T = float>
    T* at(size_t operand) const {
      return reinterpret_cast<T*>(first[operand]);
    }
  };

  struct Axis {
    int64_t size = 1;
    std::array<int64_t, kMaxOperands> strides{};
  };

  /// The first view's axes, innermost first, without those of size 1. Axes that all the views cross
  /// evenly are joined.
  static std::vector<Axis> joined_axes(std::span<const View> views);

  /// The views must be a step's first operands, with the output first. Columns run along its
  /// innermost axis.
  explicit LoopNest(std::initializer_list<View> views);

  int64_t columns() const { return columns_.size; }
  kernels::Strides2d strides(size_t operand) const {
    return {rows_.strides[operand], columns_.strides[operand]};
  }

  void run(const Call& call, FunctionRef<void(const Tile&)> body) const;

 private:
  size_t operands_;
  std::vector<Axis> outer_;  // innermost first
  Axis rows_;
  Axis columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
};

}  // namespace smalti::ops
