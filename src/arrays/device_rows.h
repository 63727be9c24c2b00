// index_copy's work on a GPU.
#pragma once

#include "base/gpu.h"
#include "kernels/rows.h"
#include "smalti/tensor.h"

namespace smalti::ops {

/// A copy of a whole array and its index. The arrays that its methods take are the host's.
class DeviceRows {
 public:
  virtual ~DeviceRows() = default;

  /// As kernels::pick_last_rows.
  virtual void pick(std::byte* picked) = 0;
  /// Adds each row to `picked` if it is indexed, and else to `rest`. Either may be null.
  virtual void add_to(DType dtype, std::byte* rest, std::byte* picked) = 0;
  /// As kernels::replace_rows. It changes the copy, so it comes last.
  virtual void replace(const std::byte* updates, std::byte* result) = 0;
};

}  // namespace smalti::ops

extern "C" smalti::ops::DeviceRows* smalti_cuda_new_rows(const smalti::Gpu& gpu,
                                                         const smalti::kernels::IndexedRows& at,
                                                         const std::byte* whole, bool adds_to_rest);
