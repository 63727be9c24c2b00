#include "kernels/gemm.h"

#include "kernels/differential.h"

namespace smalti::kernels {
namespace {

using Product = Differential;
SMALTI_ON_EVERY_TARGET(Product);

TEST_P(Product, MatchesTheReferenceHoweverItIsCut) {
  for_seeds(150, [&] {
    const bool deep = pick(0, 5) == 0;
    const int64_t rows = pick(1, deep ? 20 : 150);
    const Panels layout(pick(0, deep ? 2500 : 40), pick(1, 100));
    const Matrix a = random(rows, layout.depth());
    const bool transposed = coin();
    const Matrix b = transposed ? random(layout.columns(), layout.depth())
                                : random(layout.depth(), layout.columns());
    const Guarded packed(layout.size());
    layout.pack(b.floats.data(), transposed ? Strides2d{1, b.stride} : Strides2d{b.stride, 1},
                layout.all(), packed.data());
    const EpilogueCase end = random_epilogue(rows, layout.columns());
    const auto multiply = [&](const Matrix& c, Range part, Range panels) {
      gemm({.a = {a.view().from(part.begin, 0)},
            .rows = part.size(),
            .layout = layout,
            .packed_b = packed.data(),
            .panels = panels,
            .c = c.view().from(part.begin, 0),
            .epilogue = end.epilogue.from(part.begin, 0)});
    };

    const Matrix whole = blank(rows, layout.columns());
    multiply(whole, {0, rows}, layout.all());
    expect_close(whole, 10, [&](int64_t row, int64_t column) {
      Expected sum;
      for (int64_t k = 0; k < layout.depth(); ++k) {
        sum.add(double{a(row, k)} * (transposed ? b(column, k) : b(k, column)));
      }
      return end.finish(sum, row, column);
    });

    const Matrix pieces = blank(rows, layout.columns());
    for (const Range part : cut(rows)) {
      for (const Range panels : cut(layout.count())) multiply(pieces, part, panels);
    }
    expect_same_bits(whole, pieces);

    if (end.epilogue.residual.data == nullptr) return;
    multiply(end.residual, {0, rows}, layout.all());
    expect_same_bits(whole, end.residual);
  });
}

}  // namespace
}  // namespace smalti::kernels
