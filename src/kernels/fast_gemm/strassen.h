// gemm() with seven multiplications for eight, by one level of Strassen's algorithm in Winograd's
// form. Its 2x2 blocks are two neighbouring rows, the halves of a block of depth, and two
// neighbouring panels. B takes no more room than it does for gemm().
//
// Terms of the other row and column are added and then cancel. That is accurate only if all are of
// one magnitude, so rows, steps of depth and columns are scaled first. Sparse panels are left to
// gemm(), as an output would take on the rounding errors of inputs that it does not depend on.
//
// A row's last bits depend on its partner, so callers keep a pair within one sample. A row that is
// not finite gives NaN throughout, and leaves its partner alone.
#pragma once

#include "base/function_ref.h"
#include "kernels/gemm.h"

namespace smalti::kernels {

/// Whether it can run, which needs AVX2 or AVX-512 and whole blocks, and is then faster than
/// gemm(). The other functions take that layout once it is narrowed.
bool strassen_pays(const Panels& layout, int64_t rows);

/// In floats.
int64_t strassen_size(const Panels& layout);

/// `fill` writes a panel as Panels packs it. Packs the pairs whose first panel is among `panels`.
void pack_strassen(const Panels& layout, FunctionRef<void(int64_t panel, float* floats)> fill,
                   Range panels, float* packed);

size_t strassen_scratch_bytes();

/// For plain rows, and whole pairs of panels.
void strassen_gemm(const Gemm& product, void* scratch);

}  // namespace smalti::kernels
