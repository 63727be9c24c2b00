#include "smalti/index_copy.h"

#include "capi/engine/edge.h"

using smalti::Tensor;
using smalti::capi::borrowed;
using smalti::capi::guarded;

smalti_status smalti_index_copy(const smalti_tensor* old, const smalti_tensor* index,
                                const smalti_tensor* rows, int64_t axis, const smalti_tensor* out) {
  return guarded([&] {
    Tensor result = borrowed(out, "out");
    smalti::index_copy(result, borrowed(old, "old"), borrowed(index, "index"),
                       borrowed(rows, "rows"), axis);
  });
}

smalti_status smalti_index_copy_backward(const smalti_tensor* grad, const smalti_tensor* index,
                                         int64_t axis, const smalti_tensor* of_old,
                                         int accumulate_old, const smalti_tensor* of_rows,
                                         int accumulate_rows) {
  return guarded([&] {
    Tensor old = of_old != nullptr ? borrowed(of_old, "of_old") : Tensor();
    Tensor rows = of_rows != nullptr ? borrowed(of_rows, "of_rows") : Tensor();
    smalti::index_copy_backward({of_old != nullptr ? &old : nullptr, accumulate_old != 0},
                                {of_rows != nullptr ? &rows : nullptr, accumulate_rows != 0},
                                borrowed(grad, "grad"), borrowed(index, "index"), axis);
  });
}
