// What one core of this machine can do, measured in a few tens of milliseconds.
#pragma once

namespace smalti::kernels {

/// Floating-point operations a second, with nothing but multiply-adds on registers.
double peak_flops();

/// Bytes a second, reading a block far larger than the caches.
double memory_bandwidth();

}  // namespace smalti::kernels
