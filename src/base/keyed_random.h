// Random numbers that are a function of their keys alone, and the same on every platform.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

namespace smalti {

/// SplitMix64's finaliser: a bijection in which every input bit moves every output bit.
constexpr uint64_t scramble(uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

constexpr uint64_t key_of(std::initializer_list<uint64_t> parts) {
  uint64_t key = 0;
  for (const uint64_t part : parts) key = scramble(key ^ scramble(part));
  return key;
}

class KeyedRandom {
 public:
  explicit KeyedRandom(uint64_t key) : key_(key) {}

  /// In [0, 1).
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  /// In [0, count).
  int64_t below(int64_t count) {
    return static_cast<int64_t>(bits() % static_cast<uint64_t>(count));
  }

 private:
  uint64_t bits() { return key_of({key_, drawn_++}); }

  uint64_t key_;
  uint64_t drawn_ = 0;
};

/// Where a permutation of [0, count), chosen by `key`, takes `index`. It needs no table: a Feistel
/// network permutes the next power of four, and is applied again while the result is too large.
constexpr int64_t permuted(int64_t index, int64_t count, uint64_t key) {
  constexpr int kRounds = 8;
  // Narrower halves would reach only some of the permutations.
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1) | 15));
  const int half = (bits + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t right = value & mask;
      const uint64_t noise = scramble(key + (right << 3) + static_cast<uint64_t>(round));
      value = right << half | (((value >> half) + noise) & mask);
    }
  } while (value >= static_cast<uint64_t>(count));
  return static_cast<int64_t>(value);
}

}  // namespace smalti
