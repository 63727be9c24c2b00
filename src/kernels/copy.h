#pragma once

#include <cstddef>
#include <cstdint>

namespace smalti::kernels {

/// The distances, in elements, between a matrix's rows and between its columns.
struct Strides2d {
  int64_t row = 0;
  int64_t column = 0;
};

/// Copies a matrix of elements of 1, 2, 4 or 8 bytes, which need not be aligned. Strides may be
/// negative, and zero in the source. Transposes of 4-byte elements are vectorised.
void copy_matrix(size_t element_size, const void* from, Strides2d from_strides, void* to,
                 Strides2d to_strides, int64_t rows, int64_t columns);

}  // namespace smalti::kernels
