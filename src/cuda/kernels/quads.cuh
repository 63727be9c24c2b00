// Reading and writing four columns of a stored matrix at a time.
#pragma once

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/stored.h"

namespace smalti::cuda {

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T at[4];
};
using Quad = Four<float>;

__device__ __forceinline__ Quad& operator+=(Quad& sum, const Quad& term) {
  for (int i = 0; i < 4; ++i) sum.at[i] += term.at[i];
  return sum;
}

__device__ __forceinline__ float number_at(const Stored& matrix, int64_t index) {
  return matrix.dtype == DType::kFloat32
             ? static_cast<const float*>(matrix.data)[index]
             : widened(matrix.dtype, static_cast<const uint16_t*>(matrix.data)[index]);
}

__device__ __forceinline__ void set_number(const Stored& matrix, int64_t index, float value) {
  if (matrix.dtype == DType::kFloat32) {
    static_cast<float*>(matrix.data)[index] = value;
  } else {
    static_cast<uint16_t*>(matrix.data)[index] = narrowed(matrix.dtype, value);
  }
}

/// A thread's four columns, or as many as lie before `end`. The rest read as 0.
class Columns {
 public:
  __device__ Columns(const Stored& matrix, uint32_t first, uint32_t end)
      : matrix_(matrix), first_(first), count_(end - first) {
    const uintptr_t element = reinterpret_cast<uintptr_t>(matrix.data) >> (is_float() ? 2 : 1);
    is_whole_ = count_ >= 4 && ((element + first) | matrix.pitch) % 4 == 0;
  }

  /// Calls `use` with a function from a row to its Quad. That has no branch, so a loop over it can
  /// have many loads under way.
  template <class Use>
  __device__ __forceinline__ void with_reader(Use use) const {
    if (is_whole_ && is_float()) {
      use([this](uint32_t row) { return whole<float>(row); });
    } else if (is_whole_) {
      use([this](uint32_t row) {
        const Four<uint16_t> bits = whole<uint16_t>(row);
        Quad quad;
        for (int i = 0; i < 4; ++i) quad.at[i] = widened(matrix_.dtype, bits.at[i]);
        return quad;
      });
    } else {
      use([this](uint32_t row) {
        Quad quad;
        for (uint32_t i = 0; i < 4; ++i)
          quad.at[i] = i < count_ ? number_at(matrix_, index(row) + i) : 0;
        return quad;
      });
    }
  }

  /// Zeros if the matrix is absent.
  __device__ __forceinline__ Quad read(uint32_t row) const {
    Quad quad = {};
    if (matrix_.data != nullptr) with_reader([&](auto reader) { quad = reader(row); });
    return quad;
  }

  __device__ __forceinline__ void write(uint32_t row, const Quad& quad) const {
    if (is_whole_ && is_float()) {
      whole<float>(row) = quad;
    } else if (is_whole_) {
      Four<uint16_t> bits;
      for (int i = 0; i < 4; ++i) bits.at[i] = narrowed(matrix_.dtype, quad.at[i]);
      whole<uint16_t>(row) = bits;
    } else {
      for (uint32_t i = 0; i < 4; ++i) {
        if (i < count_) set_number(matrix_, index(row) + i, quad.at[i]);
      }
    }
  }

 private:
  __device__ bool is_float() const { return matrix_.dtype == DType::kFloat32; }
  __device__ int64_t index(uint32_t row) const { return int64_t{matrix_.pitch} * row + first_; }
  template <class T>
  __device__ Four<T>& whole(uint32_t row) const {
    return *reinterpret_cast<Four<T>*>(static_cast<T*>(matrix_.data) + index(row));
  }

  Stored matrix_;
  uint32_t first_;
  uint32_t count_;
  bool is_whole_;
};

__device__ __forceinline__ Quad activated(const kernels::Activation& activation, Quad quad) {
  with_function(activation, [&](auto function) {
    for (float& value : quad.at) value = function(value);
  });
  return quad;
}

/// Applies the epilogue to the sums of a row's columns from `first` on, and stores them.
__device__ __forceinline__ void finish(const Epilogue& epilogue, Quad sums, const Stored& y,
                                       uint32_t row, uint32_t first, uint32_t end) {
  sums += Columns(epilogue.residual, first, end).read(row);
  sums += Columns(epilogue.bias, first, end).read(0);
  Columns(y, first, end).write(row, activated(epilogue.activation, sums));
}

}  // namespace smalti::cuda
