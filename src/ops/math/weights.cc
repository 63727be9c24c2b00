#include "ops/math/weights.h"

#include <cstring>

#include "base/os/memory.h"
#include "base/shape.h"
#include "ops/framework/operator.h"
#include "threads/pool.h"

namespace smalti::ops {
namespace {

constexpr int64_t kFloatsForAThread = 32 << 10;

template <class Byte>
void centre(const void* bytes, const Shape& shape, size_t axis, std::span<const float> zeros,
            float* to) {
  const auto* from = static_cast<const Byte*>(bytes);
  const int64_t length = element_count(std::span(shape).subspan(1));
  for (int64_t row = 0; row < shape[0]; ++row, from += length, to += length) {
    for (int64_t i = 0; i < length; ++i) to[i] = from[i] - zeros[axis == 0 ? row : i];
  }
}

void scale_inputs(const void* filters, const Shape& shape, std::span<const float> factors,
                  float* to) {
  const int64_t taps = element_count(std::span(shape).subspan(2));
  const int64_t length = shape[1] * taps;
  std::vector<float> spread;
  for (const float factor : factors) spread.insert(spread.end(), taps, factor);
  const int64_t in_group = shape[0] / (std::ssize(factors) / shape[1]);
  for (int64_t row = 0; row < shape[0]; ++row, to += length) {
    std::memcpy(to, static_cast<const std::byte*>(filters) + row * length * 4, length * 4);
    const float* own = &spread[row / in_group * length];
    for (int64_t i = 0; i < length; ++i) to[i] *= own[i];
  }
}

std::string_view bytes_of(std::span<const float> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

PackingShares::PackingShares(const Lowering& op, const kernels::Panels& layout, int64_t floats)
    : panels_(layout.count()),
      parts_(std::clamp<int64_t>(std::min(floats / kFloatsForAThread, panels_), 1,
                                 op.packing_threads())) {}

void PackingShares::for_each(FunctionRef<void(Range panels)> pack) const {
  threads::parallel_for(parts_, static_cast<int>(parts_),
                        [&](int64_t part, int /*slot*/) { pack(share(panels_, parts_, part)); });
}

View packed_weights(Lowering& op, std::string_view key, int64_t floats, WeightPacker pack) {
  // Only constant weights have these, and they are packed at once.
  const std::span<const float> scale = channel_values(op, kScale);
  const std::span<const float> zeros = channel_values(op, kWeightZero);
  const std::span<const float> of_inputs = channel_values(op, kInputScale);
  const auto& low = op.node().quantization;
  const std::string_view tile = low ? kernels::fastest_tile(low->weights, low->input)->name : "";
  // By their bytes, as each choice of a model's outputs folds them anew.
  const std::string full_key = fmt::format(
      "{} {} {} {} {} {} {}", key, low ? static_cast<int>(low->weights) : -1, tile, bytes_of(scale),
      bytes_of(zeros), bytes_of(of_inputs), bytes_of(channel_values(op, kTypicalInput)));
  return op.packed_input(
      1, full_key, floats,
      [=, dtype = op.dtype(1), shape = op.shape(1), axis = channel_axis(op),
       pack = std::move(pack)](const void* weights, float* to) {
        if (dtype == DType::kFloat32 && of_inputs.empty()) return pack(weights, scale.data(), to);
        const Memory whole(checked_bytes(DType::kFloat32, shape));
        if (dtype == DType::kFloat32) {
          scale_inputs(weights, shape, of_inputs, whole.data<float>());
        } else {
          (dtype == DType::kInt8 ? centre<int8_t> : centre<uint8_t>)(weights, shape, axis, zeros,
                                                                     whole.data<float>());
        }
        pack(whole.data(), scale.data(), to);
      });
}

}  // namespace smalti::ops
