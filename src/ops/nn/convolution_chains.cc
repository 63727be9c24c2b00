// A direct convolution and the one after it as one step, as in an inverted-residual block or a
// detector's stem. The wide tensor between them never exists whole: each piece is used by the
// thread that made it, while it is in cache.
#include "base/os/memory.h"
#include "kernels/conv/depthwise.h"
#include "ops/framework/families.h"
#include "ops/nn/convolution_input.h"
#include "ops/nn/convolutions.h"

namespace smalti::ops {
namespace {

struct Stage {
  ConvShape shape;
  ConvOperands fused;
};

/// For large images: a line at a time, which is a row of outputs or of Winograd's tiles, through a
/// ring of as many rows as it reads. A pointwise convolution may follow.
class RowChain {
 public:
  static constexpr const char* kName = "row chain";

  RowChain(std::vector<Stage> stages, const View& input, const View& output)
      : stages_(std::move(stages)),
        input_(0, input),
        output_(1, output),
        expand_(stages_[0].shape.direct()),
        window_(stages_[1].shape.window),
        channels_(stages_[1].shape.in_channels),
        line_rows_(std::max(stages_[1].shape.winograd_tile, 1)),
        lines_per_image_(ceil_div(window_.y.output, line_rows_)),
        ring_rows_((line_rows_ - 1) * window_.y.stride +
                   (window_.y.kernel - 1) * window_.y.dilation + 1) {
    if (stages_[1].shape.winograd_tile > 0) winograd_ = stages_[1].shape.winograd(ring_rows_);
    if (stages_[1].shape.is_direct()) direct_ = stages_[1].shape.direct(ring_rows_);
    if (stages_.size() == 3) project_ = stages_[2].shape.direct();
  }

  size_t scratch_bytes() const {
    return row_buffers_bytes() +
           std::max({expand_.scratch_bytes(), direct_ ? direct_->scratch_bytes() : 0,
                     winograd_ ? winograd_->scratch_bytes() : 0,
                     project_ ? project_->scratch_bytes() : 0});
  }

  void operator()(const Call& call) const {
    // Each band computes the rows at its edges again, so bands are few.
    const int64_t lines = stages_[1].shape.batch * lines_per_image_;
    const int64_t each =
        call.threads == 1 ? 1 : std::clamp<int64_t>(lines / call.threads / 28, 1, 4);
    const int64_t bands = std::min(lines, call.threads * each);
    call.for_each(bands, [&](int64_t index, void* scratch) {
      run_band(call, share(lines, bands, index), static_cast<std::byte*>(scratch));
    });
  }

 private:
  size_t row_buffers_bytes() const {
    const int64_t middle = line_rows_ * window_.x.output * stages_[1].shape.out_channels;
    return round_up((ring_rows_ * window_.x.input * channels_ + middle) * 4, kCacheLine);
  }

  void run_band(const Call& call, Range lines, std::byte* scratch) const {
    const auto& [y, x] = window_;
    const kernels::Rows<float> ring = {reinterpret_cast<float*>(scratch), channels_};
    const kernels::Rows<float> middle = {ring.row(ring_rows_ * x.input),
                                         stages_[1].shape.out_channels};
    std::byte* kernel_scratch = scratch + row_buffers_bytes();
    int64_t expanded_end = 0;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t image = line / lines_per_image_;
      const int64_t row = line % lines_per_image_ * line_rows_;
      const int64_t top = y.position(row, 0);
      const int64_t image_start = image * y.input;
      const Range needed = {image_start + std::max<int64_t>(top, 0),
                            image_start + std::min(top + ring_rows_, y.input)};
      for (int64_t in = std::max(expanded_end, needed.begin); in < needed.end; ++in) {
        expand_.run(input_.stored(call), stages_[0].fused.weights(call),
                    stages_[0].fused.epilogue(call, in * x.input),
                    ring.from(in % ring_rows_ * x.input, 0), {in * x.input, (in + 1) * x.input},
                    {0, expand_.groups()}, expand_.layout().all(), kernel_scratch);
        expanded_end = in + 1;
      }

      const int64_t pixel = (image * y.output + row) * x.output;
      const int64_t count = std::min(line_rows_, y.output - row) * x.output;
      const kernels::StoredRows<float> output = output_.stored(call).from(pixel, 0);
      run_second(call, ring, line, {pixel, pixel + count},
                 project_ ? kernels::StoredRows<float>(middle) : output, kernel_scratch);
      if (!project_) continue;
      project_->run(middle, stages_[2].fused.weights(call), stages_[2].fused.epilogue(call, pixel),
                    output, {0, count}, {0, project_->groups()}, project_->layout().all(),
                    kernel_scratch);
    }
  }

  void run_second(const Call& call, kernels::Rows<const float> ring, int64_t line, Range pixels,
                  kernels::StoredRows<float> output, void* scratch) const {
    const float* weights = stages_[1].fused.weights(call);
    const kernels::Epilogue epilogue = stages_[1].fused.epilogue(call, pixels.begin);
    if (direct_) {
      return direct_->run(ring, weights, epilogue, output, pixels, {0, direct_->groups()},
                          direct_->layout().all(), scratch);
    }
    if (winograd_) {
      const int64_t across = winograd_->tiles_per_image() / lines_per_image_;
      return winograd_->run(ring, weights, epilogue, output.floats(),
                            {line * across, (line + 1) * across}, winograd_->layout().all(),
                            scratch, pixels.begin);
    }
    kernels::depthwise({.window = window_,
                        .channels = channels_,
                        .group_width = stages_[1].shape.group_width(),
                        .input = ring,
                        .ring_rows = ring_rows_,
                        .packed = weights,
                        .epilogue = epilogue,
                        .output = output.floats()},
                       {line, line + 1});
  }

  std::vector<Stage> stages_;
  Images input_;
  Images output_;
  kernels::Convolution expand_;
  kernels::Window window_;
  int64_t channels_;
  int64_t line_rows_;
  int64_t lines_per_image_;
  int64_t ring_rows_;
  /// The second convolution is one of these, or else depthwise.
  std::optional<kernels::Convolution> direct_;
  std::optional<kernels::Winograd> winograd_;
  std::optional<kernels::Convolution> project_;
};

/// For small images: a few channels at a time.
class ChannelChain {
 public:
  static constexpr const char* kName = "channel chain";

  ChannelChain(std::vector<Stage> stages, const View& input, const View& output)
      : stages_(std::move(stages)),
        input_(0, input),
        output_(1, output),
        expand_(stages_[0].shape.direct()) {}

  size_t scratch_bytes() const { return slice_floats() * sizeof(float) + expand_.scratch_bytes(); }

  void operator()(const Call& call) const {
    // In low precision, each slice rounds the input again.
    const int64_t slice = expand_.low_precision() ? 40 << 10 : 6 << 10;
    const ConvShape& shape = stages_[1].shape;
    const kernels::Panels& layout = expand_.layout();
    const int64_t fitting = ceil_div(shape.window.input_pixels() * layout.columns(), slice);
    const int64_t slices = std::min(round_up(fitting, call.threads), layout.most_wide_shares());
    call.for_each(shape.batch * slices, [&](int64_t index, void* scratch) {
      run_slice(call, index / slices, layout.wide_share(slices, index % slices),
                static_cast<float*>(scratch));
    });
  }

 private:
  /// A slice is stored densely, where it would start in a row of all the channels.
  int64_t slice_floats() const {
    return (stages_[1].shape.window.input_pixels() + 1) * expand_.layout().padded_columns();
  }

  void run_slice(const Call& call, int64_t image, Range panels, float* scratch) const {
    const kernels::Window& window = stages_[1].shape.window;
    const Range channels = expand_.layout().columns_of(panels);
    const int64_t stride = round_up(channels.size(), kernels::lanes());
    const int64_t first = image * window.input_pixels();
    expand_.run(input_.stored(call), stages_[0].fused.weights(call),
                stages_[0].fused.epilogue(call, first), kernels::Rows<float>{scratch, stride},
                {first, first + window.input_pixels()}, {0, 1}, panels, scratch + slice_floats());
    const int64_t pixel = image * window.output_pixels();
    const int64_t width = stages_[1].shape.group_width();
    kernels::depthwise(
        {.window = window,
         .channels = channels.size(),
         .group_width = width,
         .input = {scratch + channels.begin, stride},
         .packed = stages_[1].fused.weights(call) + channels.begin * width * window.taps(),
         .epilogue = stages_[1].fused.epilogue(call).from(pixel, channels.begin),
         .output = output_.in(call).from(pixel, channels.begin)},
        {0, window.y.output});
  }

  std::vector<Stage> stages_;
  Images input_;
  Images output_;
  kernels::Convolution expand_;
};

template <class Chain>
void lower_chain(Lowering& op) {
  const AxisOrder order = channels_last(op.rank(0));
  Lowering first = op.stage(0);
  Step step = {
      .kernel = Chain::kName,
      .operands = {convolution_input(first, ConvShape(first)).images, op.pitched_output(order)}};
  std::vector<Stage> stages;
  for (size_t index = 0; index < op.node().stages.size(); ++index) {
    Lowering conv = op.stage(index);
    const ConvShape shape(conv);
    stages.push_back({shape, {conv, shape, step.operands}});
    step.cost.flops += shape.flops();
    if (shape.quantization)
      step.kernel = fmt::format("{} {}", Chain::kName, shape.quantization->name());
  }
  Chain chain(std::move(stages), step.operands[0], step.operands[1]);
  step.scratch_bytes = chain.scratch_bytes();
  step.run = std::move(chain);
  op.emit(std::move(step));
}

}  // namespace

Family convolution_chains() {
  return {{.name = "RowChain", .lower = lower_chain<RowChain>, .internal = true},
          {.name = "ChannelChain", .lower = lower_chain<ChannelChain>, .internal = true}};
}

}  // namespace smalti::ops
