// An inverted-residual block as one step: a direct convolution, a depthwise one and perhaps a
// pointwise one, taken a row at a time. The wide tensors between them never exist whole; a ring of
// as many rows as the depthwise window spans stays in cache instead.
#include "base/memory.h"
#include "kernels/depthwise.h"
#include "ops/convolutions.h"
#include "ops/families.h"

namespace smalti::ops {
namespace {

struct Stage {
  ConvShape shape;
  ConvOperands fused;
};

class Chain {
 public:
  Chain(std::vector<Stage> stages, const View& input, const View& output)
      : stages_(std::move(stages)),
        input_(0, input),
        output_(1, output),
        expand_(stages_[0].shape.direct()),
        window_(stages_[1].shape.window),
        channels_(stages_[1].shape.out_channels),
        ring_rows_((window_.y.kernel - 1) * window_.y.dilation + 1) {
    if (stages_.size() == 3) project_ = stages_[2].shape.direct();
  }

  size_t scratch_bytes() const { return row_buffers_bytes() + expand_.scratch_bytes(); }

  void operator()(const Call& call) const {
    // Each band computes the rows at its edges again, so bands are few.
    const int64_t rows = stages_[1].shape.batch * window_.y.output;
    const int64_t each =
        call.threads == 1 ? 1 : std::clamp<int64_t>(rows / call.threads / 28, 1, 4);
    const int64_t bands = std::min(rows, call.threads * each);
    call.for_each(bands, [&](int64_t index, void* scratch) {
      run_band(call, share(rows, bands, index), static_cast<std::byte*>(scratch));
    });
  }

 private:
  size_t row_buffers_bytes() const {
    const int64_t pixels = ring_rows_ * window_.x.input + window_.x.output;
    return round_up(pixels * channels_ * 4, kCacheLine);
  }

  void run_band(const Call& call, Range rows, std::byte* scratch) const {
    const auto& [y, x] = window_;
    const kernels::Rows<float> ring = {reinterpret_cast<float*>(scratch), channels_};
    const kernels::Rows<float> middle = ring.from(ring_rows_ * x.input, 0);
    int64_t expanded_end = 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t top = y.position(row % y.output, 0);
      const int64_t image_start = row / y.output * y.input;
      const Range needed = {image_start + std::max<int64_t>(top, 0),
                            image_start + std::min(top + ring_rows_, y.input)};
      for (int64_t in = std::max(expanded_end, needed.begin); in < needed.end; ++in) {
        expand_.run(input_.in(call), stages_[0].fused.weights(call),
                    stages_[0].fused.epilogue(call, in * x.input),
                    ring.from(in % ring_rows_ * x.input, 0), {in * x.input, (in + 1) * x.input},
                    {0, stages_[0].shape.groups}, expand_.layout().all(),
                    scratch + row_buffers_bytes());
        expanded_end = in + 1;
      }

      const int64_t pixel = row * x.output;
      const kernels::Rows<float> output = output_.in(call).from(pixel, 0);
      kernels::depthwise({.window = window_,
                          .channels = channels_,
                          .input = ring,
                          .ring_rows = ring_rows_,
                          .packed = stages_[1].fused.weights(call),
                          .epilogue = stages_[1].fused.epilogue(call, pixel),
                          .output = project_ ? middle : output},
                         {row, row + 1});
      if (!project_) continue;
      project_->run(middle, stages_[2].fused.weights(call), stages_[2].fused.epilogue(call, pixel),
                    output, {0, x.output}, {0, stages_[2].shape.groups}, project_->layout().all(),
                    nullptr);
    }
  }

  std::vector<Stage> stages_;
  Images input_;
  Images output_;
  kernels::Convolution expand_;
  kernels::Window window_;
  int64_t channels_;
  int64_t ring_rows_;
  std::optional<kernels::Convolution> project_;
};

void lower_chain(Lowering& op) {
  const Order order = channels_last(op.rank(0));
  Step step = {.kernel = "row chain",
               .operands = {op.pitched_input(0, order), op.pitched_output(order)}};
  std::vector<Stage> stages;
  for (size_t index = 0; index < op.node().stages.size(); ++index) {
    Lowering conv = op.stage(index);
    const ConvShape shape(conv);
    stages.push_back({shape, {conv, shape, step.operands}});
    step.cost.flops += shape.flops();
  }
  Chain chain(std::move(stages), step.operands[0], step.operands[1]);
  step.scratch_bytes = chain.scratch_bytes();
  step.run = std::move(chain);
  op.emit(std::move(step));
}

}  // namespace

Family convolution_chains() {
  return {{.name = "ConvChain", .lower = lower_chain, .internal = true}};
}

}  // namespace smalti::ops
