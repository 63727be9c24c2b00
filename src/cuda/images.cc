// A batch of images on the GPU. One is copied and resized while the CPU decodes the next.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cuda/kernels/samples.h"
#include "cuda/staging.h"
#include "cuda/tap_table.h"
#include "image/device.h"

namespace smalti::cuda {
namespace {

class Batch final : public image::DeviceBatch {
 public:
  Batch(const Gpu& gpu, const image::TensorFormat& format, int64_t rows)
      : gpu_(gpu),
        pixels_(format.width * format.height),
        sample_bytes_(pixels_ * format.channel_count * format.element_bytes),
        rows_(rows),
        memory_(kFormatBytes + rows * sample_bytes_) {
    load_sample_kernel();
    for (Upload& upload : uploads_) upload.fit(kFirstUploadBytes);
    const DrainOnError drain(stream_);
    std::memcpy(uploads_[0].pinned.at(), &format, sizeof format);
    stream_.copy(memory_.at(), uploads_[0].pinned.at(), sizeof format);
    stream_.wait();
  }

  ~Batch() override { cudaStreamSynchronize(stream_); }

  void write(int64_t row, const image::Unfinished& image) override {
    const Current current(gpu_);
    const image::Pixels& pixels = image.pixels;
    const image::Pixels dense = {nullptr, pixels.size, pixels.channels};
    taps_.clear();
    Resize resize = taps_.add(image.resampler, dense);
    resize.greys = image.greys;

    const size_t tap_bytes = taps_.words().size_bytes();
    const size_t bytes = tap_bytes + dense.y_step * dense.size.height;
    Upload& upload = uploads_[turn_++ % uploads_.size()];
    upload.used.wait();
    upload.fit(bytes);
    std::memcpy(upload.pinned.at(), taps_.words().data(), tap_bytes);
    for (int64_t y = 0; y < pixels.size.height; ++y) {
      std::memcpy(upload.pinned.at(tap_bytes + y * dense.y_step), pixels.at(0, y), dense.y_step);
    }

    const DrainOnError drain(stream_);
    stream_.copy(upload.device.at(), upload.pinned.at(), bytes);
    resize.source = upload.device.at<uint8_t>(tap_bytes);
    const auto& [x, y] = image.covered;
    write_sample(
        stream_,
        {resize, upload.device.at<int32_t>(), memory_.at<image::TensorFormat>(),
         static_cast<int32_t>(x.begin), static_cast<int32_t>(y.begin), static_cast<int32_t>(x.end),
         static_cast<int32_t>(y.end), image.resampler.transposes(), image.flips, sample(row)},
        pixels_);
    upload.used.record(stream_);
  }

  void clear(int64_t row) override {
    const Current current(gpu_);
    stream_.fill(sample(row), 0, sample_bytes_);
  }

  const void* finish() override {
    const Current current(gpu_);
    stream_.wait();
    return sample(0);
  }

  void read(void* to) override {
    const Current current(gpu_);
    Staging staging(stream_, rows_ * sample_bytes_);
    const DrainOnError drain(stream_);
    staging.download(to, sample(0), rows_ * sample_bytes_);
  }

 private:
  static constexpr size_t kFormatBytes = std::bit_ceil(sizeof(image::TensorFormat));
  static constexpr size_t kFirstUploadBytes = size_t{1} << 20;

  /// One image's taps and pixels.
  struct Upload {
    /// Grows in leaps, as freeing stalls the whole GPU.
    void fit(size_t bytes) {
      if (bytes <= std::min(pinned.size(), device.size())) return;
      pinned = {};
      device = {};
      pinned = PinnedMemory(std::bit_ceil(bytes));
      device = DeviceMemory(std::bit_ceil(bytes));
    }

    PinnedMemory pinned;
    DeviceMemory device;
    Event used;
  };

  std::byte* sample(int64_t row) const { return memory_.at(kFormatBytes + row * sample_bytes_); }

  Gpu gpu_;
  int64_t pixels_;
  int64_t sample_bytes_;
  int64_t rows_;
  /// The format, and then the samples.
  DeviceMemory memory_;
  Stream stream_;
  std::array<Upload, 2> uploads_;
  size_t turn_ = 0;
  TapTable taps_;
};

}  // namespace
}  // namespace smalti::cuda

smalti::image::DeviceBatch* smalti_cuda_new_batch(const smalti::Gpu& gpu,
                                                  const smalti::image::TensorFormat& format,
                                                  int64_t rows) {
  const smalti::cuda::Current current(gpu);
  return new smalti::cuda::Batch(gpu, format, rows);
}
