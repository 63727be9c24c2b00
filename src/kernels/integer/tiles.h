// The register tiles of integer products: one for each instruction that multiplies and adds them.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "kernels/quantization.h"

namespace smalti::kernels {

constexpr int64_t kMostTileRows = 6;
constexpr int64_t kMostTileVectors = 4;
/// A tile reads this many bytes of each row of A at a time, and as many of each column of B.
constexpr int64_t kTileStep = 8;

struct TileCall {
  const std::byte* a;
  int64_t row_bytes;
  /// For every four bytes of a row of A, four of each column.
  const void* b;
  /// Receives the tile, row after row.
  int32_t* sums;
  /// What is needed next, of which a little is fetched at each step.
  const char* ahead;
  int64_t ahead_step;
};

struct IntegerTile {
  std::string_view name;
  /// The widest weights with which no sum saturates.
  WeightRange weights;
  /// Multiply-adds in the time of one in float32.
  double speed;
  /// Of each element of A and B.
  int64_t bytes;
  /// Whether A's levels are stored less 128.
  bool is_signed;
  int64_t rows;
  /// For panels of one vector, two, and so on.
  std::array<void (*)(const TileCall&), kMostTileVectors> run;
};

/// Those that the current target has on this CPU, fastest first.
std::span<const IntegerTile> integer_tiles();

/// Null if there is none for such weights.
const IntegerTile* fastest_tile(WeightRange weights);

}  // namespace smalti::kernels
