// gemm() with a third fewer multiplications, for processors whose adders work beside their
// multipliers. Of every three steps of depth, two are paired by Winograd's identity of 1968,
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1,
//
// whose last terms are summed once for each row of A and column of B. That is accurate only if A
// and B are of one magnitude (Brent, 1970), so both are scaled by powers of two, a block of depth
// at a time. Nothing is paired where B is sparse, as an output would take on the rounding errors of
// inputs that it does not depend on, nor in a row of A that cannot be scaled.
//
// The blocks follow from B's shape alone, so neither tiles nor threads can change a bit.
#pragma once

#include "base/function_ref.h"
#include "kernels/gemm.h"

namespace smalti::kernels {

/// Whether that is faster than gemm() on this processor. The rest runs on any with AVX-512.
bool pairing_pays(const Panels& layout);

/// In floats.
int64_t paired_size(const Panels& layout);

/// `fill` writes a panel as Panels packs it.
void pack_paired(const Panels& layout, FunctionRef<void(int64_t panel, float* floats)> fill,
                 Range panels, float* packed);

/// The rows of A that are scaled together, and the scratch that they need.
constexpr int64_t kPairedRows = 200;
size_t paired_scratch_bytes();

void paired_gemm(const Gemm& product, void* scratch);

}  // namespace smalti::kernels
