// The tiles of products in low precision: one for each instruction that multiplies and adds.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "kernels/quantization.h"

namespace smalti::kernels {

class Finisher;

constexpr int64_t kMostTileRows = 32;
constexpr int64_t kMostTileVectors = 4;

/// Some rows of A times one panel of B.
struct TileCall {
  const std::byte* a;
  int64_t stride;
  /// If set, there is no `a`, and part p of row i starts at gathered[p * stride + i] + offset.
  const void* const* gathered;
  int64_t offset;
  int64_t parts;
  /// For AMX, a row is in equal parts that start these many bytes from its own start.
  std::span<const int64_t> taps;
  int64_t row_bytes;
  int64_t rows;
  /// For every four bytes of a row of A, four of each column. AMX has each vector's by themselves.
  const std::byte* b;
  /// For centred levels, what each row's sums start from.
  const int32_t* starts;
  /// Receives the sums, row after row, as int32 or float32.
  float* sums;
  /// The floats to skip after each row of those.
  int64_t sums_gap;
  /// What is needed next, of which a little is fetched at each step. The call moves it on.
  const std::byte* ahead;
  int64_t ahead_step;
  /// Any sums of the call before, which AMX's tile or a Weaver can finish meanwhile.
  Finisher* earlier;
};

/// How a tile reads A's levels.
enum class Levels : uint8_t {
  kPlain,
  kLess128,
  /// Less their Spills, which are few if most levels are near 0.
  kSpilled,
  /// The same, but less their zero too, wherever that is. The weights are stored plus 128.
  kCentred,
};

struct Tile {
  std::string_view name;
  /// The widest weights with which no sum saturates.
  WeightKind weights;
  /// Multiply-adds in the time of one in float32.
  double speed;
  /// A call computes a multiple of `rows` rows, and at most `most_rows`.
  int64_t rows;
  int64_t most_rows;
  /// It reads this many bytes of each row of A at a time, and as many of each column of B.
  int64_t step;
  /// For panels of one vector, two, and so on.
  std::array<void (*)(TileCall&), kMostTileVectors> run;
  Levels levels = Levels::kPlain;
  /// Faster ones, for rows that have spilled more.
  decltype(run) run_in_quads = {};

  bool spills() const { return levels >= Levels::kSpilled; }
  /// Of each element of A and B.
  int64_t bytes() const { return weights >= WeightKind::kNineBits ? 2 : 1; }
  bool is_amx() const { return step == 64; }
};

/// Those that the current target has on this CPU. Of any that take the same weights, the first is
/// the best.
std::span<const Tile> all_tiles();

/// Null if there is none for such weights. A is on the grid `input`, if it has one.
const Tile* fastest_tile(WeightKind weights, Grid input = {});

/// Whether one instruction adds up four products of bytes, as with VNNI.
inline bool has_dot_product() {
  const Tile* tile = fastest_tile(WeightKind::kQuads);
  return tile != nullptr && tile->weights == WeightKind::kBytes;
}

}  // namespace smalti::kernels
