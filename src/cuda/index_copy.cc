// index_copy on the GPU. All memory is allocated before the first result is written.
#include <algorithm>

#include "arrays/device_rows.h"
#include "cuda/kernels/rows.h"
#include "cuda/staging.h"

namespace smalti::cuda {
namespace {

/// The whole array and its index, on the GPU, with room for the indexed rows.
class Rows final : public ops::DeviceRows {
 public:
  Rows(const Gpu& gpu, const kernels::IndexedRows& at, const std::byte* whole, bool adds_to_rest)
      : gpu_(gpu),
        whole_bytes_(at.outer * at.rows * at.row_bytes),
        picked_bytes_(at.outer * at.count() * at.row_bytes),
        staging_(stream_, std::max({whole_bytes_, picked_bytes_, at.index.size_bytes()})) {
    Carver carver;
    const size_t claim_bytes = at.rows * sizeof(unsigned long long);
    const size_t claims = carver.take(claim_bytes);
    const size_t index = carver.take(at.index.size_bytes());
    whole_ = carver.take(whole_bytes_);
    picked_ = carver.take(picked_bytes_);
    rest_ = carver.take(adds_to_rest ? whole_bytes_ : 0);
    memory_ = DeviceMemory(carver.size());
    at_ = {at.outer,
           at.rows,
           at.count(),
           at.row_bytes,
           memory_.at<int64_t>(index),
           memory_.at<unsigned long long>(claims)};

    const DrainOnError drain(stream_);
    stream_.fill(at_.claims, 0, claim_bytes);
    staging_.upload(memory_.at(index), at.index);
    claim_rows(stream_, at_);
    staging_.upload(memory_.at(whole_), whole, whole_bytes_);
  }

  ~Rows() override { cudaStreamSynchronize(stream_); }

  void pick(std::byte* picked) override {
    const Current current(gpu_);
    pick_rows(stream_, at_, memory_.at(whole_), memory_.at(picked_));
    staging_.download(picked, memory_.at(picked_), picked_bytes_);
  }

  void add_to(DType dtype, std::byte* rest, std::byte* picked) override {
    const Current current(gpu_);
    add_rows(stream_, at_, dtype, memory_.at(whole_), uploaded(rest, rest_, whole_bytes_),
             uploaded(picked, picked_, picked_bytes_));
    if (rest != nullptr) staging_.download(rest, memory_.at(rest_), whole_bytes_);
    if (picked != nullptr) staging_.download(picked, memory_.at(picked_), picked_bytes_);
  }

  void replace(const std::byte* updates, std::byte* result) override {
    const Current current(gpu_);
    replace_rows(stream_, at_, memory_.at(whole_), uploaded(updates, picked_, picked_bytes_));
    staging_.download(result, memory_.at(whole_), whole_bytes_);
  }

 private:
  /// Null stays null.
  std::byte* uploaded(const std::byte* array, size_t offset, size_t bytes) {
    if (array == nullptr) return nullptr;
    staging_.upload(memory_.at(offset), array, bytes);
    return memory_.at(offset);
  }

  Gpu gpu_;
  size_t whole_bytes_;
  size_t picked_bytes_;
  Stream stream_;
  Staging staging_;
  DeviceMemory memory_;
  // Offsets in that memory.
  size_t whole_ = 0;
  size_t picked_ = 0;
  size_t rest_ = 0;
  RowIndex at_ = {};
};

}  // namespace
}  // namespace smalti::cuda

smalti::ops::DeviceRows* smalti_cuda_new_rows(const smalti::Gpu& gpu,
                                              const smalti::kernels::IndexedRows& at,
                                              const std::byte* whole, bool adds_to_rest) {
  const smalti::cuda::Current current(gpu);
  return new smalti::cuda::Rows(gpu, at, whole, adds_to_rest);
}
