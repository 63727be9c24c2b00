#pragma once

#include <memory>

#include "smalti/tensor.h"

namespace smalti::dataset {

/// Recycles the memory of large tensors, as faulting in fresh pages costs a good part of decoding
/// into them. A block is reused only once nothing refers to it, and tensors may outlive the pool.
/// It may be used from any thread.
class TensorPool {
 public:
  /// It keeps one spare block, however large.
  explicit TensorPool(size_t max_spare_bytes);

  Tensor allocate(DType dtype, Shape shape) const;

 private:
  struct Spares;
  std::shared_ptr<Spares> spares_;
};

}  // namespace smalti::dataset
