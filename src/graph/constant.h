// A tensor known before a run, with the packed forms that kernels have made of it. Those live as
// long as the constant does, so all plans share them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/os/mapped_file.h"
#include "smalti/tensor.h"

namespace smalti::graph {

class Constant {
 public:
  explicit Constant(Tensor tensor);
  /// Leaves the elements in `bytes`, a part of `file`, until they are needed.
  Constant(DType dtype, Shape shape, std::shared_ptr<const MappedFile> file,
           std::string_view bytes);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// Unique within the process.
  uint64_t id() const { return id_; }

  /// Copies the elements out of the file on first use.
  const Tensor& tensor() const;

  /// Shows the elements where they lie, perhaps unaligned, and keeps no page of the file.
  void read(FunctionRef<void(const void*)> reader) const;

  /// Null unless the elements are so many that a run should pick from them in their file. They
  /// may be unaligned, and `check_file` must follow each use.
  const void* table_in_file() const;
  void check_file() const { file_->check_unchanged(); }

  using Packed = std::shared_ptr<const float>;
  /// The form that `key` names, which `pack` makes from the elements on first use.
  Packed packed(const std::string& key, FunctionRef<Packed(const void*)> pack) const;

  using Derived = std::shared_ptr<const Constant>;
  /// The same for a constant that is computed from this one.
  Derived derived(const std::string& key, FunctionRef<Derived()> make) const;

  /// A twin that holds nothing in memory, or null if the elements are not in a file.
  Derived unloaded() const;

 private:
  const Tensor* loaded() const;
  template <class Form>
  Form remembered(std::map<std::string, Form>& forms, const std::string& key,
                  FunctionRef<Form()> make) const;

  DType dtype_;
  Shape shape_;
  uint64_t id_;
  std::shared_ptr<const MappedFile> file_;
  std::string_view bytes_;
  // Under BriefLock.
  mutable std::optional<Tensor> tensor_;
  mutable std::map<std::string, Packed> packed_;
  mutable std::map<std::string, Derived> derived_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

inline ConstantPtr make_constant(Tensor tensor) {
  return std::make_shared<const Constant>(std::move(tensor));
}

}  // namespace smalti::graph
