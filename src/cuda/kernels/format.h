// The operands of products and attention.
#pragma once

#include <cstdint>

namespace smalti::cuda {

/// What they are multiplied as. The first two are stored as float32. Sums are always float32.
enum class Format : uint8_t { kFloat32, kTf32, kBfloat16, kFloat16 };

/// They are read in these, so their rows are aligned and padded to them.
struct alignas(16) Chunk {
  uint32_t words[4];
};

}  // namespace smalti::cuda
