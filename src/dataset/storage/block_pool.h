#pragma once

#include <memory>

#include "smalti/tensor.h"

namespace smalti::dataset {

/// Recycles large blocks, as faulting in fresh pages costs more than the read or the decoding that
/// fills them. They come from the system and go back to it, where malloc would hold on to them.
/// A block is reused only once nothing refers to it, and may outlive the pool. It may be used from
/// any thread.
class BlockPool {
 public:
  /// malloc recycles smaller ones well enough.
  static constexpr size_t kSmallest = size_t{128} << 10;

  /// With `keeps_one`, the latest block is kept however large it is.
  explicit BlockPool(size_t max_spare_bytes, bool keeps_one = true);

  /// A new one gets `slack` more, so that it fits larger requests too. That costs nothing until it
  /// is touched.
  std::shared_ptr<void> block(size_t size, size_t slack = 0) const;
  /// Of any size.
  Tensor tensor(DType dtype, Shape shape) const;

 private:
  struct Spares;
  std::shared_ptr<Spares> spares_;
};

}  // namespace smalti::dataset
