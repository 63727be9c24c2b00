#include "cuda/steps.h"

#include <algorithm>

#include "base/fail.h"
#include "cuda/kernels/attention.h"
#include "cuda/kernels/axes.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/products.h"
#include "cuda/kernels/windows.h"
#include "ops/framework/loop_nest.h"
#include "ops/framework/operator.h"
namespace smalti::cuda {
namespace {

namespace work = ops::work;
using ops::View;

/// The plan has checked that every array has fewer than 2^31 elements.
uint32_t narrow(int64_t size) { return static_cast<uint32_t>(size); }

/// Where the lines of a step's operands begin.
std::vector<View> firsts_of_lines(std::span<const View> operands) {
  const int last = static_cast<int>(operands[0].rank()) - 1;
  return {operands[0].sliced(last, {0, 1}), operands[1].sliced(last, {0, 1})};
}

Format format_of(const View& operand, const Gpu& gpu) {
  if (operand.dtype == DType::kFloat32) return gpu.allows_tf32 ? Format::kTf32 : Format::kFloat32;
  return operand.dtype == kBfloat16 ? Format::kBfloat16 : Format::kFloat16;
}

uint32_t chunks_in(const View& operand, int64_t elements) {
  return narrow(elements * static_cast<int64_t>(size_of(operand.dtype)) /
                static_cast<int64_t>(sizeof(Chunk)));
}

/// Without its pointers. It is empty for other steps.
std::optional<Product> product_in(const ops::Step& step, const Gpu& gpu) {
  const auto* conv = std::get_if<work::Convolve>(&step.work);
  if (conv != nullptr ? conv->is_depthwise : !std::holds_alternative<work::Multiply>(step.work))
    return {};
  const View& a = step.operands[0];
  Product product = {.format = format_of(a, gpu), .chunks = chunks_in(a, a.shape[2])};
  if (conv != nullptr) {
    const Shape& shape = step.operands[1].shape;
    product.window = conv->window;
    product.images = narrow(shape[0]);
    product.columns = narrow(shape[1] / conv->groups);
    product.count = narrow(conv->groups);
    product.are_groups = true;
    product.a = {nullptr, chunks_in(a, a.strides[0]), chunks_in(a, a.strides[1])};
    const uint32_t depth = product.chunks * narrow(conv->window.taps());
    product.b = {nullptr, depth, depth * product.columns};
  } else {
    const View& b = step.operands[1];
    product.window.x = {.input = a.shape[1], .output = a.shape[1]};
    product.columns = narrow(b.shape[1]);
    product.count = narrow(a.shape[0]);
    product.a = {nullptr, chunks_in(a, a.strides[1]), chunks_in(a, a.strides[0])};
    product.b = {nullptr, chunks_in(b, b.strides[1]), chunks_in(b, b.strides[0])};
  }
  return product;
}

/// Which forms of each kind of work have a kernel.
class Support {
 public:
  explicit Support(const ops::Step& step) : operands_(step.operands) {}

  bool operator()(std::monostate /*none*/) const { return false; }

  bool operator()(const work::Copy& /*job*/) const { return has_few_axes(); }
  bool operator()(const work::Convert& /*job*/) const { return has_few_axes(); }
  bool operator()(const work::Select& /*job*/) const { return has_few_axes(); }
  bool operator()(const work::Activate& /*job*/) const { return has_few_axes(); }
  bool operator()(const work::Combine& /*job*/) const { return has_few_axes(); }
  bool operator()(const work::Map& job) const {
    const bool is_of_reals = job.function >= kernels::kFirstOfReals;
    return has_few_axes() && (is_float(1) || (fits_int64(1) && !is_of_reals));
  }

  bool operator()(const work::PadLines& /*job*/) const {
    return ops::LoopNest::joined_axes(firsts_of_lines(operands_)).size() <= Strided::kMostAxes;
  }
  bool operator()(const work::Pool& /*job*/) const { return operands_[0].dtype != DType::kUint8; }
  bool operator()(const work::Multiply& /*job*/) const { return true; }
  bool operator()(const work::Attend& /*job*/) const { return true; }
  bool operator()(const work::Convolve& job) const {
    const auto& [y, x] = job.window;  // Positions have 32 bits.
    return std::max({y.pad_before, y.pad_after, x.pad_before, x.pad_after}) <= INT32_MAX;
  }

  bool operator()(const work::FindBest& /*job*/) const { return is_float(0) || fits_int64(0); }
  bool operator()(const work::Take& /*job*/) const { return true; }
  bool operator()(const work::LocateRows& job) const {
    return job.lengths.size() <= RowLocations::kMostAxes;
  }

  bool operator()(const auto& /*arithmetic*/) const { return is_float(0); }

 private:
  bool has_few_axes() const {
    return ops::LoopNest::joined_axes(operands_).size() <= Strided::kMostAxes;
  }
  bool is_float(size_t operand) const { return operands_[operand].dtype == DType::kFloat32; }
  bool fits_int64(size_t operand) const {
    const DType dtype = operands_[operand].dtype;
    return (ops::kInteger | ops::kBool).contains(dtype) && dtype != DType::kUint64;
  }

  std::span<const View> operands_;
};

class Enqueuer {
 public:
  Enqueuer(const ops::Step& step, const ops::Call& call, const Stream& stream, const Gpu& gpu,
           BadIndex* bad_index)
      : step_(step),
        operands_(step.operands),
        call_(call),
        stream_(stream),
        gpu_(gpu),
        bad_index_(bad_index) {}

  void operator()(std::monostate /*none*/) const { fail<Error>("the step has no form for a GPU"); }

  void operator()(const work::Copy& /*job*/) const { copy_elements(stream_, strided()); }
  void operator()(const work::Convert& /*job*/) const { convert_elements(stream_, strided()); }
  void operator()(const work::Select& /*job*/) const { select_elements(stream_, strided()); }
  void operator()(const work::Map& job) const { map_elements(stream_, strided(), job.function); }
  void operator()(const work::Activate& job) const { activate(stream_, strided(), job.activation); }
  void operator()(const work::Combine& job) const {
    combine(stream_, strided(), job.arithmetic, job.activation);
  }
  void operator()(const work::FoldStatistics& job) const {
    fold_statistics(stream_, {call_.at(0), call_.at(1), call_.at(2), call_.at(3), call_.at(4),
                              call_.at(5), job.epsilon, narrow(operands_[0].size())});
  }

  void operator()(const work::Pool& job) const { pool(stream_, sliding(job.window), job.kind); }

  void operator()(const work::PadLines& /*job*/) const {
    const View& from = operands_[1];
    pad_lines(stream_, {narrow(from.shape.back()), static_cast<int32_t>(from.strides.back()),
                        narrow(operands_[0].shape.back()), strided(firsts_of_lines(operands_))});
  }

  void operator()(const work::Convolve& conv) const {
    const Epilogue epilogue = {{call_.at(3)}, images(4), conv.activation};
    if (conv.is_depthwise) return depthwise(stream_, sliding(conv.window), call_.at(2), epilogue);
    enqueue_product(2, images(1), epilogue);
  }

  void operator()(const work::Multiply& job) const {
    enqueue_product(1, stored(2, operands_[2].shape[2]),
                    {{call_.at(3)},
                     operands_[4].present() ? stored(4, operands_[4].strides[0]) : Stored(),
                     job.activation});
  }

  void operator()(const work::Attend& job) const {
    static_assert(Attention::kHeadAxes + 2 == work::Attend::kMostAxes &&
                  Attention::kMostAdjustments == work::Attend::kMostAdjustments);
    const View& queries = operands_[0];
    Attention attention = {.format = format_of(queries, gpu_),
                           .result_dtype = operands_[3].dtype,
                           .query_count = narrow(queries.shape.end()[-2]),
                           .key_count = narrow(operands_[1].shape.end()[-2]),
                           .chunks = chunks_in(queries, queries.shape.back()),
                           .width = narrow(operands_[3].shape.back()),
                           .queries = heads(0),
                           .keys = heads(1),
                           .values = heads(2),
                           .result = heads(3),
                           .scale = job.scale,
                           .zeroes_masked_rows = job.zeroes_masked_rows};
    std::copy(queries.shape.rbegin() + 2, queries.shape.rend(), attention.heads);
    for (const kernels::Arithmetic arithmetic : job.adjustments) {
      const int index = attention.adjustment_count++;
      attention.arithmetic[index] = arithmetic;
      attention.adjustments[index] = heads(4 + index);
    }
    attend(stream_, attention);
  }

  void operator()(const work::Reduce& job) const {
    reduce(stream_, along(job.sizes, 1), job.reduction);
  }
  void operator()(const work::Softmax& job) const { softmax(stream_, along_rows(job.columns)); }
  void operator()(const work::LayerNorm& job) const {
    layer_norm(stream_, along_rows(job.columns), operands_[1].dtype, call_.at(2), call_.at(3),
               job.epsilon);
  }
  void operator()(const work::FindBest& job) const {
    find_best(stream_,
              {call_.at<void>(0), operands_[0].dtype, call_.at<int64_t>(1),
               narrow(operands_[1].size()), narrow(job.columns), job.is_largest, job.is_last});
  }
  void operator()(const work::Take& job) const {
    take(stream_,
         {call_.at<void>(0), call_.at<int64_t>(1), call_.at<void>(2), bad_index_,
          narrow(job.sizes.outer), narrow(job.sizes.length), narrow(job.sizes.inner),
          narrow(operands_[1].size())},
         size_of(operands_[0].dtype));
  }
  void operator()(const work::LocateRows& job) const {
    RowLocations locations = {call_.at<int64_t>(0), call_.at<int64_t>(1), bad_index_,
                              narrow(operands_[1].size()), narrow(job.groups_per_batch)};
    for (const int64_t length : job.lengths) locations.lengths[locations.axes++] = narrow(length);
    locate_rows(stream_, locations);
  }
  void operator()(const work::Interpolate& job) const {
    blend(stream_, {along(job.sizes, 3), call_.at<int64_t>(1), call_.at(2),
                    narrow(operands_[1].size() / job.taps), narrow(job.taps)});
  }

 private:
  Strided strided() const { return strided(operands_); }

  /// The views are the operands, or begin where they do.
  Strided strided(std::span<const View> views) const {
    Strided result;
    for (size_t i = 0; i < operands_.size(); ++i) {
      result.data[i] = call_.at<void>(i);
      result.dtypes[i] = operands_[i].dtype;
    }
    for (const ops::LoopNest::Axis& axis : ops::LoopNest::joined_axes(views)) {
      Strided::Axis& to = result.axes[result.rank++];
      result.count *= to.size = narrow(axis.size);
      std::ranges::copy(axis.strides, to.strides);
    }
    return result;
  }

  Stored stored(size_t operand, int64_t pitch) const {
    return {call_.at<void>(operand), static_cast<int32_t>(pitch), operands_[operand].dtype};
  }

  Stored images(size_t operand) const {
    const View& view = operands_[operand];
    return view.present() ? stored(operand, view.pitch(ops::channels_last(view.rank())).value())
                          : Stored();
  }

  Sliding sliding(const kernels::Window& window) const {
    const Shape& shape = operands_[0].shape;
    return {window, narrow(shape[1]), narrow(shape[0] * window.output_pixels()), images(0),
            images(1)};
  }

  void enqueue_product(size_t b, const Stored& y, const Epilogue& epilogue) const {
    Product product = product_in(step_, gpu_).value();
    product.a.data = call_.at<Chunk>(0);
    product.b.data = call_.at<Chunk>(b);
    product.y = y;
    product.epilogue = epilogue;
    multiply(stream_, product, call_.scratch);
  }

  Attention::Heads heads(size_t operand) const {
    const ops::Strides& strides = operands_[operand].strides;
    Attention::Heads result = {call_.at<void>(operand), static_cast<int32_t>(strides.end()[-2]),
                               static_cast<int32_t>(strides.back())};
    std::copy(strides.rbegin() + 2, strides.rend(), result.strides);
    return result;
  }

  AlongAxis along(const ops::AroundAxes& sizes, size_t output) const {
    return {call_.at(0), call_.at(output), narrow(sizes.outer), narrow(sizes.length),
            narrow(sizes.inner)};
  }

  AlongAxis along_rows(int64_t columns) const {
    return {call_.at(0), call_.at(1), narrow(operands_[0].size() / columns), narrow(columns), 1};
  }

  const ops::Step& step_;
  std::span<const View> operands_;
  const ops::Call& call_;
  const Stream& stream_;
  const Gpu& gpu_;
  BadIndex* bad_index_;
};

}  // namespace

bool supports(const ops::Step& step) { return std::visit(Support(step), step.work); }

size_t scratch_bytes_for(const ops::Step& step, const Gpu& gpu) {
  const std::optional<Product> product = product_in(step, gpu);
  return product ? scratch_bytes_for(*product) : 0;
}

void enqueue(const ops::Step& step, const ops::Call& call, const Stream& stream, const Gpu& gpu,
             BadIndex* bad_index) {
  std::visit(Enqueuer(step, call, stream, gpu, bad_index), step.work);
}

}  // namespace smalti::cuda
