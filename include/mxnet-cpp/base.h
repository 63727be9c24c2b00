// Errors, devices and shapes.
#pragma once

#include <cstddef>
#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "mxnet/c_predict_api.h"

#ifndef DMLC_LOGGING_H_
namespace dmlc {

struct Error : std::runtime_error {
  explicit Error(const std::string& message) : std::runtime_error(message) {}
};

}  // namespace dmlc
#endif

/// Programs end with this. Nothing is ever left running.
inline int MXNotifyShutdown() { return 0; }

namespace mxnet {
namespace cpp {

using index_t = unsigned;

enum OpReqType { kNullOp, kWriteTo, kWriteInplace, kAddTo };
enum DeviceType { kCPU = 1, kGPU = 2, kCPUPinned = 3 };

class Context {
 public:
  Context(DeviceType type, int id) : type_(type), id_(id) {}
  static Context cpu(int id = 0) { return {kCPU, id}; }
  static Context gpu(int id = 0) { return {kGPU, id}; }

  DeviceType GetDeviceType() const { return type_; }
  int GetDeviceId() const { return id_; }

 private:
  DeviceType type_;
  int id_;
};

class Shape {
 public:
  Shape() = default;
  explicit Shape(const std::vector<index_t>& sizes) : sizes_(sizes) {}
  explicit Shape(index_t size) : sizes_{size} {}
  template <class... Sizes>
  Shape(index_t first, index_t second, Sizes... rest)
      : sizes_{first, second, static_cast<index_t>(rest)...} {}

  Shape& operator=(const std::vector<index_t>& sizes) {
    sizes_ = sizes;
    return *this;
  }

  index_t ndim() const { return static_cast<index_t>(sizes_.size()); }
  const index_t* data() const { return sizes_.data(); }
  index_t* data() { return sizes_.data(); }
  const index_t& operator[](index_t axis) const { return sizes_[axis]; }
  index_t& operator[](index_t axis) { return sizes_[axis]; }
  bool operator==(const Shape& other) const { return sizes_ == other.sizes_; }
  bool operator!=(const Shape& other) const { return sizes_ != other.sizes_; }

  /// The number of elements.
  size_t Size() const {
    size_t count = 1;
    for (const index_t size : sizes_) count *= size;
    return count;
  }

 private:
  std::vector<index_t> sizes_;
};

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '(';
  for (index_t axis = 0; axis < shape.ndim(); ++axis) out << (axis > 0 ? "," : "") << shape[axis];
  return out << (shape.ndim() == 1 ? ",)" : ")");
}

}  // namespace cpp
}  // namespace mxnet
