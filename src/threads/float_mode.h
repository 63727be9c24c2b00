// A thread's floating-point control register: rounding, traps and the treatment of denormals.
#pragma once

#include <cstdint>

namespace smalti::threads {

using FloatMode = uint64_t;

#if defined(__x86_64__)
constexpr FloatMode kDefaultFloatMode = 0x1F80;
/// Round to nearest, no traps, and denormals taken as zero, as they can cost a hundred cycles each.
constexpr FloatMode kKernelFloatMode = 0x9FC0;
inline FloatMode float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
constexpr FloatMode kDefaultFloatMode = 0;
constexpr FloatMode kKernelFloatMode = FloatMode{1} << 24;
inline FloatMode float_mode() {
  FloatMode mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

/// Sets this thread's mode until the end of the scope.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) { set_float_mode(mode); }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() { set_float_mode(saved_); }

 private:
  FloatMode saved_ = float_mode();
};

}  // namespace smalti::threads
