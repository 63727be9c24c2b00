// Checks on what C callers pass.
#pragma once

#include <span>
#include <string_view>

#include "base/fail.h"

namespace smalti::capi {

template <class T>
T* present(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

/// An empty array may be null.
template <class T>
std::span<T> array_at(T* first, size_t count, std::string_view name) {
  return {count > 0 ? present(first, name) : first, count};
}

}  // namespace smalti::capi
