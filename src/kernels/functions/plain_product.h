// Matrix products in the types that networks seldom use.
#pragma once

#include <cstdint>

namespace smalti::kernels {

/// Of dense row-major matrices. T is double, or uint32_t or uint64_t, which wrap around as any
/// narrower or signed integer would.
template <class T>
void plain_product(const T* a, const T* b, T* c, int64_t rows, int64_t depth, int64_t columns);

}  // namespace smalti::kernels
