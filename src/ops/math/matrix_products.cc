#include "ops/math/matrix_products.h"

#include "base/shape.h"
#include "kernels/fast_gemm/paired.h"
#include "kernels/fast_gemm/strassen.h"
#include "kernels/functions/plain_product.h"
#include "kernels/low_precision/product.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"
#include "ops/framework/partition.h"
#include "ops/math/elementwise.h"
#include "ops/math/weights.h"
#include "threads/pool.h"

namespace smalti::ops {
namespace {

enum ProductOperand : size_t { kA, kB, kY, kRowBias, kAddend };

/// Threads share out samples, pairs of their rows, and pairs of panels.
void run_strassen(const Call& call, const kernels::Panels& layout, int64_t tokens,
                  const kernels::Activation& activation) {
  const auto pairs = kernels::Panels(layout.depth(), layout.columns() / 2).narrowed();
  const Partition pieces(call.threads, call.operands[kY].shape[0] / tokens, ceil_div(tokens, 2),
                         pairs, {}, /*stages_rows=*/true);
  call.for_each(pieces.count(), [&](int64_t index, void* scratch) {
    const Partition::Piece piece = pieces[index];
    for (int64_t sample = piece.batch.begin; sample < piece.batch.end; ++sample) {
      const auto rows_of = [&](size_t operand) {
        return call.stored_matrix(operand, 0).from(sample * tokens + 2 * piece.rows.begin, 0);
      };
      kernels::strassen_gemm({.a = {rows_of(kA)},
                              .rows = std::min(2 * piece.rows.end, tokens) - 2 * piece.rows.begin,
                              .layout = layout,
                              .packed_b = call.at(kB),
                              .panels = {2 * piece.panels.begin, 2 * piece.panels.end},
                              .c = rows_of(kY),
                              .epilogue = {call.at(kRowBias), rows_of(kAddend), activation}},
                             scratch);
    }
  });
}

}  // namespace

void Backend::multiply(Lowering& op, MatrixProduct product) const {
  const Shape batch(product.y.shape.begin(), product.y.shape.end() - 2);
  const int64_t matrices = element_count(batch);
  const int64_t rows = product.y.shape[batch.size()];
  kernels::Panels layout(product.a.shape.back(), product.y.shape.back());
  const bool prepacked = !product.b.present();
  std::optional<kernels::LowPrecisionGemm> low;
  if (const auto& quantization = op.node().quantization) low.emplace(layout, *quantization);
  const bool paired = prepacked && !low && !op.flag("exact") && kernels::pairing_pays(layout);
  const bool strassen =
      prepacked && !low && !paired && kernels::strassen_pays(layout, product.tokens);
  if (strassen) layout = layout.narrowed();
  if (prepacked) {
    const kernels::Strides2d strides = product.constant_strides;
    const PackingShares shares(op, layout, layout.size());
    const auto pack = [=](const void* b, const float* scale, float* to) {
      const auto fill = [&](int64_t panel, float* floats) {
        layout.pack_panel(b, strides, panel, floats, low ? nullptr : scale);
      };
      shares.for_each([&](Range panels) {
        low        ? low->pack(fill, scale, panels, to)
        : paired   ? kernels::pack_paired(layout, fill, panels, to)
        : strassen ? kernels::pack_strassen(layout, fill, panels, to)
                   : layout.pack(b, strides, panels, to, scale);
      });
    };
    product.b = packed_weights(op,
                               fmt::format("matrix {} {} {} {} {}", layout.depth(), strides.row,
                                           strides.column, paired, strassen),
                               low        ? low->packed_size()
                               : paired   ? kernels::paired_size(layout)
                               : strassen ? kernels::strassen_size(layout)
                                          : layout.size(),
                               pack);
  }
  const bool is_in_place =
      low || (!strassen && kernels::can_overwrite_residual(layout, op.node().sums));
  op.emit({.kernel = low         ? fmt::format("gemm {}", low->quantization().name())
                     : paired    ? "gemm paired"
                     : strassen  ? "gemm strassen"
                     : prepacked ? "gemm"
                                 : "pack and gemm",
           .operands = {product.a, product.b, product.y, product.bias, product.residual},
           .in_place =
               is_in_place ? std::optional(std::pair<size_t, size_t>(kY, kAddend)) : std::nullopt,
           .cost = {2.0 * static_cast<double>(product.y.size()) * layout.depth()},
           .scratch_bytes = low         ? low->scratch_bytes()
                            : paired    ? kernels::paired_scratch_bytes()
                            : strassen  ? kernels::strassen_scratch_bytes()
                            : prepacked ? 0
                                        : checked_bytes(DType::kFloat32, {layout.size()}),
           .run = [=, tokens = product.tokens, activation = product.activation,
                   sums = op.node().sums](const Call& call) {
             if (strassen) return run_strassen(call, layout, tokens, activation);
             const auto matrix = [&](size_t operand, int64_t index) {
               return call.stored_matrix(operand, index);
             };
             const Partition pieces(call.threads, matrices, rows, layout, low);
             call.for_each(pieces.count(), [&](int64_t index, void* scratch) {
               const Partition::Piece piece = pieces[index];
               float* packed = prepacked ? call.at(kB) : static_cast<float*>(scratch);
               for (int64_t i = piece.batch.begin; i < piece.batch.end; ++i) {
                 if (!prepacked) {
                   const kernels::Rows<float> b = call.matrix(kB, i);
                   layout.pack(b.data, {b.stride, call.operands[kB].strides.back()}, piece.panels,
                               packed);
                 }
                 const int64_t first = piece.rows.begin;
                 const kernels::Gemm part = {
                     .a = {matrix(kA, i).from(first, 0)},
                     .rows = piece.rows.size(),
                     .layout = layout,
                     .packed_b = packed,
                     .panels = piece.panels,
                     .c = matrix(kY, i).from(first, 0),
                     .epilogue = {call.at(kRowBias), matrix(kAddend, i).from(first, 0), activation,
                                  sums}};
                 low      ? low->run(part, scratch)
                 : paired ? kernels::paired_gemm(part, scratch)
                          : kernels::gemm(part);
               }
             });
           }});
}

namespace {

/// MatMul takes a vector as one row of A or one column of B. Beyond ONNX, it takes Gemm's transB
/// where B is a matrix, so that weights in PyTorch's order are packed straight from their file.
struct MatrixShapes {
  explicit MatrixShapes(const Args& args) : a(args.shape(0)), b(args.shape(1)) {
    require(!a.empty() && !b.empty(), "the inputs must have a rank of 1 or more");
    if (a.size() == 1) a.insert(a.begin(), 1);
    if (args.flag("transB")) {
      require(b.size() == 2 && args.dtype(1) == DType::kFloat32,
              "transB needs a matrix of float32");
      std::swap(b[0], b[1]);
    }
    if (b.size() == 1) b.push_back(1);
    require(a.back() == b.end()[-2], "the first input has {} columns, but the second has {} rows",
            a.back(), b.end()[-2]);
    batch = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  }
  Shape batch_of(int64_t rows, int64_t columns) const {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }
  Shape result() const { return batch_of(a.end()[-2], b.back()); }

  Shape a;
  Shape b;
  Shape batch;
};

Shapes infer_matmul(const Args& args) {
  Shape shape = MatrixShapes(args).result();
  if (args.rank(0) == 1) shape.erase(shape.end() - 2);
  if (args.rank(1) == 1) shape.pop_back();
  return {shape};
}

void lower_matmul(Lowering& op) {
  const MatrixShapes shapes(op);
  const int64_t depth = shapes.a.back();
  const int64_t columns = shapes.b.back();
  MatrixProduct product = {.bias = op.dense_input(kBias), .activation = op.node().activation};
  Shape result = shapes.result();

  if (shapes.b.size() == 2) {  // all rows meet the same B, so they form one matrix
    result = {element_count(result) / columns, columns};
    product.a = op.with_contiguous_rows(op.reshape(op.input(0), {result[0], depth}));
    if (op.flag("has_tokens")) product.tokens = shapes.a[1];
    const bool transposed = op.flag("transB");
    if (!op.constant(1))
      product.b = transposed ? op.input(1).permuted({1, 0}) : op.reshape(op.input(1), shapes.b);
    product.constant_strides =
        transposed ? kernels::Strides2d{1, depth} : kernels::Strides2d{columns, 1};
  } else {
    product.a = op.with_contiguous_rows(op.reshape(op.input(0), shapes.a))
                    .broadcast_to(shapes.batch_of(shapes.a.end()[-2], depth));
    product.b = op.input(1).broadcast_to(shapes.batch_of(depth, columns));
  }
  product.y = op.output(0, row_major(op.output_shape().size())).reshaped(result).value();
  if (op.has(kResidual)) {
    product.residual = op.with_contiguous_rows(op.reshape(op.input(kResidual), result));
  }
  op.backend().multiply(op, product);
}

Shapes infer_gemm(const Args& args) {
  require(args.rank(0) == 2 && args.rank(1) == 2, "both operands must be matrices");
  const size_t row_axis = args.flag("transA") ? 1 : 0;
  const size_t column_axis = args.flag("transB") ? 0 : 1;
  require(args.shape(0)[1 - row_axis] == args.shape(1)[1 - column_axis],
          "the first operand has {} columns, but the second has {} rows",
          args.shape(0)[1 - row_axis], args.shape(1)[1 - column_axis]);
  const Shape shape = {args.shape(0)[row_axis], args.shape(1)[column_axis]};
  require(!args.has(kBias) || broadcast_shapes(shape, args.shape(kBias)) == shape,
          "the addend is larger than the product");
  return {shape};
}

void lower_gemm(Lowering& op) {
  using kernels::Arithmetic;
  const auto matrix = [&](size_t input, std::string_view transposed) {
    return op.flag(transposed) ? op.input(input).permuted({1, 0}) : op.input(input);
  };
  const View y = op.output(0, row_major(2));
  const int64_t stride = op.shape(1)[1];
  MatrixProduct product = {.a = op.with_contiguous_rows(matrix(0, "transA")),
                           .b = op.constant(1) ? View{} : matrix(1, "transB"),
                           .constant_strides = op.flag("transB") ? kernels::Strides2d{1, stride}
                                                                 : kernels::Strides2d{stride, 1},
                           .y = y};
  const float alpha = op.real("alpha", 1);
  const float beta = op.real("beta", 1);
  const bool has_addend = op.has(kBias) && beta != 0;
  // A computed addend of one row is no bias: a batch of one must give the bits of any other.
  const bool is_bias = has_addend && beta == 1 &&
                       (op.shape(kBias) == Shape{y.shape[1]} ||
                        (op.constant(kBias) && op.shape(kBias) == Shape{1, y.shape[1]}));
  if (alpha == 1 && (is_bias || !has_addend)) {
    if (is_bias) product.bias = op.dense_input(kBias);
    product.residual = op.with_contiguous_rows(op.input(kResidual));
    product.activation = op.node().activation;
    return op.backend().multiply(op, product);
  }

  op.backend().multiply(op, product);
  if (alpha != 1) emit_arithmetic(op, Arithmetic::kMul, y, scalar_view(op, alpha), y);
  if (has_addend) {
    const View addend = op.temporary(DType::kFloat32, y.shape, row_major(2));
    emit_arithmetic(op, Arithmetic::kMul, op.input(kBias), scalar_view(op, beta), addend);
    emit_arithmetic(op, Arithmetic::kAdd, y, addend, y);
  }
  if (op.has(kResidual)) emit_arithmetic(op, Arithmetic::kAdd, y, op.input(kResidual), y);
  if (!op.node().activation.is_identity()) emit_activation(op, op.node().activation, y, y);
}

/// For all types but float32.
void lower_plain_matmul(Lowering& op) {
  const MatrixShapes shapes(op);
  const int64_t rows = shapes.a.end()[-2];
  const int64_t depth = shapes.a.back();
  const int64_t columns = shapes.b.back();
  const DType dtype = size_of(op.dtype(0)) < 4 ? DType::kUint32 : op.dtype(0);
  const auto matrices = [&](size_t input, const Shape& shape) {
    return op.reshape(cast(op, op.dense_input(input), dtype), shape)
        .broadcast_to(shapes.batch_of(shape.end()[-2], shape.back()));
  };
  const View y = op.temporary(dtype, shapes.result(), row_major(shapes.batch.size() + 2));
  const auto emit = [&]<class T>(T /*zero*/) {
    op.emit({.kernel = "plain product",
             .operands = {matrices(0, shapes.a), matrices(1, shapes.b), y},
             .cost = {8.0 * static_cast<double>(y.size()) * depth},
             .run = [=, count = y.size() / columns](const Call& call) {
               call.split(count, [&](Range range) {
                 for (int64_t at = range.begin, end = 0; at < range.end; at = end) {
                   const int64_t index = at / rows;
                   end = std::min((index + 1) * rows, range.end);
                   kernels::plain_product(
                       reinterpret_cast<T*>(call.stored_matrix(0, index).row(at % rows)),
                       reinterpret_cast<T*>(call.stored_matrix(1, index).row(0)),
                       call.at<T>(2) + at * columns, end - at, depth, columns);
                 }
               });
             }});
  };
  dtype == DType::kFloat64 ? emit(double{})
  : size_of(dtype) == 4    ? emit(uint32_t{})
                           : emit(uint64_t{});
  op.alias(0, op.reshape(cast(op, y, op.dtype(0)), op.output_shape()));
}

/// Gemm, or MatMul with Gemm's attributes.
void expand_product(Expansion& op) {
  const auto operand = [&](size_t input, std::string_view name, std::string_view batch_name) {
    const bool swaps = op.flag(name) && op.rank(input) > 1;
    const bool rotates = op.flag(batch_name);
    return op.shared(fmt::format("operand {} {}", swaps, rotates), {op.in(input)}, [&] {
      const Term matrices = rotates ? op.in(input).move_axis(0, -2) : op.in(input);
      return swaps ? matrices.move_axis(-1, -2) : matrices;
    });
  };
  if (op.node().op == "Gemm") infer_gemm(op);
  const Term product =
      operand(0, "transA", "transBatchA").apply("MatMul", {operand(1, "transB", "transBatchB")});
  op.result(product * op.real("alpha", 1) +
            (op.has(kBias) ? op.in(kBias)*op.real("beta", 1) : Term()));
}

}  // namespace

Family matrix_products() {
  return {
      {.name = "MatMul",
       .min_inputs = 2,
       .attributes = "transB",
       .types = kNumeric,
       .infer = infer_matmul,
       .lower = lower_matmul,
       .expand = [](Expansion& op) { op.result(op.in(0).apply("PlainMatMul", {op.in(1)})); },
       .expands_if = unless_float32,
       .takes_activation = true},
      {.name = "PlainMatMul",
       .min_inputs = 2,
       .infer = infer_matmul,
       .lower = lower_plain_matmul,
       .internal = true},
      {.name = "Gemm",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = "alpha beta broadcast transA transB",
       .types = kNumeric,
       .infer = infer_gemm,
       .lower = lower_gemm,
       .expand = expand_product,
       .expands_if = unless_float32,
       .takes_activation = true},
      {.name = "com.microsoft.FusedMatMul",
       .min_inputs = 2,
       .attributes = "alpha transA transB transBatchA transBatchB",
       .types = kReal,
       .expand = expand_product},
  };
}

}  // namespace smalti::ops
