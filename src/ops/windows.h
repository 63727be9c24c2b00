// The attributes that convolution and pooling share.
#pragma once

#include "kernels/window.h"
#include "ops/args.h"
#include "ops/schedule.h"

namespace smalti::ops {

/// Refuses at load what read_window could not do.
void check_window(const Args& args);

/// The window of size `kernel` over the first input. One dimension becomes a single row.
kernels::Window read_window(const Args& args, const Shape& kernel);

Shape window_output_shape(const Args& args, const kernels::Window& window, int64_t channels);

/// An operand that is a batch of channels-last images, or absent.
class Images {
 public:
  Images(size_t operand, const View& view)
      : operand_(operand),
        pitch_(view.present() ? view.pitch(channels_last(view.rank())).value() : 0) {}

  kernels::Rows<float> in(const Call& call) const { return {call.at(operand_), pitch_}; }

 private:
  size_t operand_;
  int64_t pitch_;
};

}  // namespace smalti::ops
