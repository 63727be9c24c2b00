#include "cuda/steps.h"

#include <algorithm>

#include "base/fail.h"
#include "cuda/kernels/axes.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/windows.h"
#include "ops/framework/loop_nest.h"
#include "ops/framework/operator.h"
#include "ops/nn/windows.h"

namespace smalti::cuda {
namespace {

namespace work = ops::work;
using ops::View;

/// The plan has checked that every array has fewer than 2^31 elements.
uint32_t narrow(int64_t size) { return static_cast<uint32_t>(size); }

/// How a convolution that is neither pointwise nor depthwise is unfolded, some pixels at a time.
struct PatchMatrix {
  PatchMatrix(const work::Convolve& conv, std::span<const View> operands)
      : length(conv.window.taps() * operands[0].shape[1]),
        pixels(std::clamp<int64_t>(kMostFloats / std::max<int64_t>(length, 1), 1,
                                   operands[1].size() / operands[1].shape[1])) {}

  static constexpr int64_t kMostFloats = int64_t{1} << 25;
  int64_t length;
  int64_t pixels;
};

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
  Enqueuer(const ops::Step& step, const ops::Call& call, const Stream& stream, const Blas& blas,
           BadIndex* bad_index)
      : operands_(step.operands),
        call_(call),
        stream_(stream),
        blas_(blas),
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

  void operator()(const work::Convolve& conv) const {
    const Sliding whole = sliding(conv.window);
    const kernels::Epilogue epilogue = {call_.at(3), images(4), conv.activation};
    if (conv.is_depthwise) return depthwise(stream_, whole, call_.at(2), epilogue);

    const int64_t depth = conv.window.taps() * whole.channels / conv.groups;
    const int64_t filters = operands_[1].shape[1] / conv.groups;
    const auto multiply = [&](kernels::Rows<float> rows, int64_t first, int64_t count) {
      blas_.multiply({.a = {rows.data, rows.stride, false, depth},
                      .b = {call_.at(2), depth, true, filters * depth},
                      .y = {whole.output.row(first), whole.output.stride, false, filters},
                      .rows = count,
                      .columns = filters,
                      .depth = depth,
                      .count = conv.groups});
    };
    if (conv.window.is_pointwise()) {
      multiply(images(0), 0, whole.pixels);
    } else {
      const PatchMatrix patches(conv, operands_);
      Sliding part = whole;
      part.output = {reinterpret_cast<float*>(call_.scratch), patches.length};
      for (; part.first_pixel < whole.pixels; part.first_pixel += part.pixels) {
        part.pixels = std::min(narrow(patches.pixels), whole.pixels - part.first_pixel);
        gather_patches(stream_, part, narrow(conv.groups));
        multiply(part.output, part.first_pixel, part.pixels);
      }
    }
    finish(stream_, epilogue, whole.output, whole.pixels, narrow(operands_[1].shape[1]));
  }

  void operator()(const work::Multiply& job) const {
    const Shape& shape = operands_[2].shape;
    blas_.multiply({matrices(0), matrices(1), matrices(2), shape[1], shape[2],
                    operands_[0].shape[2], shape[0]});
    finish(stream_, {call_.at(3), call_.matrix(4, 0), job.activation}, {call_.at(2), shape[2]},
           narrow(shape[0] * shape[1]), narrow(shape[2]));
  }

  void operator()(const work::Reduce& job) const {
    reduce(stream_, along(job.sizes, 1), job.reduction);
  }
  void operator()(const work::Softmax& job) const { softmax(stream_, along_rows(job.columns)); }
  void operator()(const work::LayerNorm& job) const {
    layer_norm(stream_, along_rows(job.columns), call_.at(2), call_.at(3), job.epsilon);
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
  Strided strided() const {
    Strided result;
    for (size_t i = 0; i < operands_.size(); ++i) {
      result.data[i] = call_.at<void>(i);
      result.dtypes[i] = operands_[i].dtype;
    }
    for (const ops::LoopNest::Axis& axis : ops::LoopNest::joined_axes(operands_)) {
      Strided::Axis& to = result.axes[result.rank++];
      result.count *= to.size = narrow(axis.size);
      std::ranges::copy(axis.strides, to.strides);
    }
    return result;
  }

  kernels::Rows<float> images(size_t operand) const {
    return ops::Images(operand, operands_[operand]).in(call_);
  }

  Sliding sliding(const kernels::Window& window) const {
    const Shape& shape = operands_[0].shape;
    return {window,    narrow(shape[1]),
            images(0), images(1),
            0,         narrow(shape[0] * window.output_pixels())};
  }

  Matrices matrices(size_t operand) const {
    const View& view = operands_[operand];
    const bool is_transposed = !work::lies_by_rows(view);
    return {call_.at(operand), view.strides[is_transposed ? 2 : 1], is_transposed, view.strides[0]};
  }

  AlongAxis along(const ops::AroundAxes& sizes, size_t output) const {
    return {call_.at(0), call_.at(output), narrow(sizes.outer), narrow(sizes.length),
            narrow(sizes.inner)};
  }

  AlongAxis along_rows(int64_t columns) const {
    return {call_.at(0), call_.at(1), narrow(operands_[0].size() / columns), narrow(columns), 1};
  }

  std::span<const View> operands_;
  const ops::Call& call_;
  const Stream& stream_;
  const Blas& blas_;
  BadIndex* bad_index_;
};

}  // namespace

bool supports(const ops::Step& step) { return std::visit(Support(step), step.work); }

size_t scratch_bytes_for(const ops::Step& step) {
  const auto* conv = std::get_if<work::Convolve>(&step.work);
  if (conv == nullptr || conv->is_depthwise || conv->window.is_pointwise()) return 0;
  const PatchMatrix patches(*conv, step.operands);
  if (patches.length > INT32_MAX) {
    fail<LimitError>("a window of {} numbers is too large for a GPU", patches.length);
  }
  return patches.length * patches.pixels * sizeof(float);
}

void enqueue(const ops::Step& step, const ops::Call& call, const Stream& stream, const Blas& blas,
             BadIndex* bad_index) {
  std::visit(Enqueuer(step, call, stream, blas, bad_index), step.work);
}

}  // namespace smalti::cuda
