// The attributes that convolution and pooling share.
#pragma once

#include "kernels/window.h"
#include "ops/framework/args.h"
#include "ops/framework/schedule.h"

namespace smalti::ops {

enum AutoPad : size_t { kNotSet, kValid, kSameUpper, kSameLower };
AutoPad auto_pad_of(const Args& args);

/// An operator's `check`. A second output holds indices.
DType check_window(const Args& args, size_t output);

/// Throws if the attribute kernel_shape says otherwise.
void check_kernel_shape(const Args& args, const Shape& kernel);

/// A list of `count` sizes, each at least `least`, which is also the default.
Ints window_list(const Args& args, std::string_view name, size_t count, int64_t least);

/// The window of size `kernel` over the first input.
std::vector<kernels::WindowAxis> read_window_axes(const Args& args, const Shape& kernel);
/// The same in one or two dimensions. One becomes a single row.
kernels::Window read_window(const Args& args, const Shape& kernel);

Shape window_output_shape(const Args& args, const kernels::Window& window, int64_t channels);

/// An operand that is a batch of channels-last images, or absent.
class Images {
 public:
  Images(size_t operand, const View& view)
      : operand_(operand),
        pitch_(view.present() ? view.pitch(channels_last(view.rank())).value() : 0),
        size_(static_cast<int64_t>(size_of(view.dtype))) {}

  kernels::Rows<float> in(const Call& call) const { return {call.at(operand_), pitch_}; }
  /// For the steps that take any storage.
  kernels::StoredRows<float> stored(const Call& call) const {
    return {call.at<std::byte>(operand_), pitch_, size_};
  }

 private:
  size_t operand_;
  int64_t pitch_;
  int64_t size_;
};

}  // namespace smalti::ops
