// The discrete Fourier transform of one length, in double precision.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace smalti::kernels {

class Fourier {
 public:
  using Complex = std::complex<double>;

  explicit Fourier(int64_t length);

  size_t scratch_bytes() const { return filter_.size() * sizeof(Complex); }
  void transform(Complex* signal, void* scratch) const;

 private:
  void transform_power_of_two(Complex* signal) const;

  int64_t size_;
  std::vector<Complex> roots_;
  /// Any other length is a convolution with a chirp, at a power of two (Bluestein's method).
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace smalti::kernels
