// NumPy's .npy files, and .npz files with one array.
#pragma once

#include <string>
#include <string_view>

#include "smalti/tensor.h"

namespace smalti::dataset {

bool is_npy(std::string_view file);
bool is_npz(std::string_view file);

/// It borrows the file's bytes.
struct NpyArray {
  /// Throws unless the file is whole, and holds numbers, text, bytes or times.
  explicit NpyArray(std::string_view file);

  /// Writes the numbers in C's order and this machine's.
  void copy_to(void* out) const;

  /// As a Field names it.
  std::string dtype;
  Shape shape;
  size_t element_bytes = 0;
  bool is_fortran = false;
  bool is_big_endian = false;
  std::string_view data;
};

std::string to_npy(const Tensor& array);

/// The .npy file in an .npz file, and the other way round.
std::string from_npz(std::string_view file);
std::string to_npz(std::string_view npy);
/// The size of what from_npz gives, if the header is to be believed.
int64_t unpacked_size(std::string_view npz);

}  // namespace smalti::dataset
