// Plain loops that the compiler turns into vectors, for types and functions too many to write out.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/target.h"

namespace smalti::kernels {

/// Calls visit(i) for each index, and twice for some of the last. At -O2, GCC vectorises only a
/// loop that leaves no remainder.
template <int64_t kStep = 64, class Visit>
void for_each_index(int64_t count, const Visit& visit) {
  for (int64_t i = 0; count < kStep && i < count; ++i) visit(i);
  for (int64_t done = 0; count >= kStep && done < count;) {
    const int64_t first = std::min(done, count - kStep), whole = (count - first) & -kStep;
    for (int64_t i = 0; i < whole; ++i) visit(first + i);
    done = first + whole;
  }
}

// Once these were inlined, the compiler would not know that y stands apart.

template <class T, class Body>
[[gnu::noinline, gnu::flatten]] void in_baseline_vectors(T* __restrict y, Body body) {
  body(y);
}

#ifdef __x86_64__
template <class T, class Body>
[[gnu::noinline, gnu::flatten, gnu::target("avx2")]] void in_avx2(T* __restrict y, Body body) {
  body(y);
}

template <class T, class Body>
[[gnu::noinline, gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,avx512dq")]] void in_avx512(
    T* __restrict y, Body body) {
  body(y);
}
#endif

/// Calls body(y), which must write only through y and capture by value. Its bits are the same on
/// every target.
template <class T, class Body>
void vectorized(T* y, const Body& body) {
#ifdef __x86_64__
  if (current_target() == Target::kAvx512) return in_avx512(y, body);
  if (current_target() == Target::kAvx2) return in_avx2(y, body);
#endif
  in_baseline_vectors(y, body);
}

template <class T, class Predicate>
bool any_element(const T* x, int64_t count, Predicate holds) {
  int32_t found = 0;
  vectorized(&found, [=](int32_t* any) {
    for_each_index(count, [&](int64_t i) { *any |= -int32_t{holds(x[i])}; });
  });
  return found != 0;
}

}  // namespace smalti::kernels
