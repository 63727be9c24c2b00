// Finishing a recipe on a GPU. The CPU decodes, and the GPU resizes, crops and normalises.
#pragma once

#include <memory>

#include "base/gpu.h"
#include "image/recipe/tensor_format.h"
#include "image/resize/resampler.h"
#include "smalti/preprocess.h"

namespace smalti::image {

/// A decoded image, and what is left to do to it.
struct Unfinished {
  /// The resampler's source, as it is stored.
  Pixels pixels;
  bool greys;
  const Resampler& resampler;
  /// Where the result lies in the tensor, which is mirrored afterwards if it flips.
  Region covered;
  bool flips;
};

/// A batch of samples in a GPU's memory, for one thread at a time.
class DeviceBatch {
 public:
  virtual ~DeviceBatch() = default;

  /// Queues the work. The pixels are free on return.
  virtual void write(int64_t row, const Unfinished& image) = 0;
  virtual void clear(int64_t row) = 0;
  /// Waits for the work, and returns the batch's address on the GPU.
  virtual const void* finish() = 0;
  /// Waits for the work, and copies the batch to the host.
  virtual void read(void* to) = 0;
};

/// Where a sample goes: to the host's memory, or to a row of a device's batch.
struct Destination {
  void* memory = nullptr;
  DeviceBatch* batch = nullptr;
  int64_t row = 0;
  /// For a recipe that gives each image its own size: becomes a batch of this one sample.
  Tensor* sized = nullptr;
};

struct Recipe;

/// What Preprocess keeps from its users.
struct PreprocessInternals {
  static const Recipe& options_of(const Preprocess& recipe);
  static std::unique_ptr<DeviceBatch> new_batch(const Preprocess& recipe, const Gpu& gpu,
                                                int64_t rows);
  // As Preprocess::apply.
  static Geometry apply(const Preprocess& recipe, std::span<const std::byte> encoded,
                        const Destination& out, PreprocessTimes* times = nullptr,
                        const Draw& draw = {});
  static Geometry apply(const Preprocess& recipe, const Tensor& pixels, const Destination& out,
                        PreprocessTimes* times = nullptr, const Draw& draw = {});
};

}  // namespace smalti::image

extern "C" smalti::image::DeviceBatch* smalti_cuda_new_batch(
    const smalti::Gpu& gpu, const smalti::image::TensorFormat& format, int64_t rows);
