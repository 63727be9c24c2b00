#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mxnet-cpp/base.h"

namespace mxnet {
namespace cpp {

/// A handle to an array, which lies in main memory whatever its context. Copies, slices and
/// reshapes share the elements.
class NDArray {
 public:
  /// A handle to nothing.
  NDArray() = default;
  /// These start as zeros.
  NDArray(const Shape& shape, const Context& context, bool delay_alloc = true, int dtype = 0);
  NDArray(const std::vector<mx_uint>& shape, const Context& context, bool delay_alloc = true,
          int dtype = 0)
      : NDArray(Shape(shape), context, delay_alloc, dtype) {}
  /// These copy the data.
  NDArray(const mx_float* data, const Shape& shape, const Context& context);
  NDArray(const std::vector<mx_float>& data, const Shape& shape, const Context& context);
  NDArray(const mx_float* data, size_t size)
      : NDArray(data, Shape(static_cast<index_t>(size)), Context::cpu()) {}
  explicit NDArray(const std::vector<mx_float>& data) : NDArray(data.data(), data.size()) {}

  /// The names keep their "arg:" and "aux:". Either destination may be null.
  static void Load(const std::string& path, std::vector<NDArray>* list = nullptr,
                   std::map<std::string, NDArray>* map = nullptr);
  static void LoadFromBuffer(const void* bytes, size_t size, std::vector<NDArray>* list = nullptr,
                             std::map<std::string, NDArray>* map = nullptr);
  static std::map<std::string, NDArray> LoadToMap(const std::string& path);
  static std::vector<NDArray> LoadToList(const std::string& path);
  static std::map<std::string, NDArray> LoadFromBufferToMap(const void* bytes, size_t size);
  static std::vector<NDArray> LoadFromBufferToList(const void* bytes, size_t size);

  /// Each copies all the elements, in the array's own type. A `size` of 0 stands for Size().
  void SyncCopyFromCPU(const mx_float* data, size_t size);
  void SyncCopyFromCPU(const std::vector<mx_float>& data);
  void SyncCopyToCPU(mx_float* data, size_t size = 0) const;
  void SyncCopyToCPU(std::vector<mx_float>* data, size_t size = 0) const;
  NDArray CopyTo(NDArray* other) const;
  NDArray Copy(const Context& context) const;

  NDArray Slice(mx_uint begin, mx_uint end) const;
  NDArray Reshape(const Shape& shape) const;

  void WaitToRead() const {}
  void WaitToWrite() {}
  static void WaitAll() {}

  size_t Size() const;
  std::vector<mx_uint> GetShape() const;
  int GetDType() const;
  Context GetContext() const;
  /// Null unless the type is float32.
  const mx_float* GetData() const;
  size_t Offset(size_t h = 0, size_t w = 0) const;
  /// As in MXNet, this takes the array to be [channels, height, width] with channels innermost.
  size_t Offset(size_t c, size_t h, size_t w) const;
  mx_float At(size_t index) const;
  mx_float At(size_t h, size_t w) const { return At(Offset(h, w)); }
  mx_float At(size_t c, size_t h, size_t w) const { return At(Offset(c, h, w)); }
  /// The position of the largest element in each row of a matrix.
  NDArray ArgmaxChannel() const;

  // Arithmetic is on float32, and between arrays of one size.
  NDArray& operator=(mx_float scalar);
  NDArray& operator+=(const NDArray& other);
  NDArray& operator-=(const NDArray& other);
  NDArray& operator*=(const NDArray& other);
  NDArray& operator/=(const NDArray& other);
  NDArray& operator+=(mx_float scalar);
  NDArray& operator-=(mx_float scalar);
  NDArray& operator*=(mx_float scalar);
  NDArray& operator/=(mx_float scalar);
  template <class T>
  NDArray operator+(const T& other) const {
    return Copy(GetContext()) += other;
  }
  template <class T>
  NDArray operator-(const T& other) const {
    return Copy(GetContext()) -= other;
  }
  template <class T>
  NDArray operator*(const T& other) const {
    return Copy(GetContext()) *= other;
  }
  template <class T>
  NDArray operator/(const T& other) const {
    return Copy(GetContext()) /= other;
  }

  struct State;

 private:
  std::shared_ptr<State> state_;
};

std::ostream& operator<<(std::ostream& out, const NDArray& array);

}  // namespace cpp
}  // namespace mxnet
