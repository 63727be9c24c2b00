#include "kernels/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace smalti::kernels {
namespace {

using Complex = Fourier::Complex;

/// Without operator*'s slow care for infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex root(int64_t turn, int64_t turns) {
  return std::polar(1.0,
                    -2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(turns));
}

}  // namespace

Fourier::Fourier(int64_t length) {
  const auto count = static_cast<uint64_t>(length);
  size_ = static_cast<int64_t>(std::has_single_bit(count) ? count : std::bit_ceil(2 * count - 1));
  for (int64_t i = 0; i < size_ / 2; ++i) roots_.push_back(root(i, size_));
  if (size_ == length) return;
  filter_.resize(size_);
  for (int64_t i = 0; i < length; ++i) {
    chirp_.push_back(root(i * i % (2 * length), 2 * length));
    filter_[i] = filter_[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
  }
  transform_power_of_two(filter_.data());
}

void Fourier::transform_power_of_two(Complex* signal) const {
  for (int64_t i = 1, reversed = 0; i < size_; ++i) {
    int64_t bit = size_ / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i < reversed) std::swap(signal[i], signal[reversed]);
  }
  for (int64_t half = 1, step = size_ / 2; half < size_; half *= 2, step /= 2) {
    for (Complex* block = signal; block < signal + size_; block += 2 * half) {
      for (int64_t i = 0; i < half; ++i) {
        const Complex turned = times(block[half + i], roots_[i * step]);
        block[half + i] = block[i] - turned;
        block[i] += turned;
      }
    }
  }
}

void Fourier::transform(Complex* signal, void* scratch) const {
  if (chirp_.empty()) return transform_power_of_two(signal);
  auto* padded = static_cast<Complex*>(scratch);
  std::fill(std::transform(chirp_.begin(), chirp_.end(), signal, padded, times), padded + size_, 0);
  transform_power_of_two(padded);
  for (int64_t i = 0; i < size_; ++i) padded[i] = std::conj(times(padded[i], filter_[i]));
  transform_power_of_two(padded);
  for (size_t i = 0; i < chirp_.size(); ++i) signal[i] = times(std::conj(padded[i]), chirp_[i]);
}

}  // namespace smalti::kernels
