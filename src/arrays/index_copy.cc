#include "smalti/index_copy.h"

#include <algorithm>
#include <optional>

#include "arrays/device_rows.h"
#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/os/memory.h"
#include "base/shape.h"
#include "kernels/rows.h"
#include "ops/framework/args.h"
#include "ops/framework/visit.h"
#include "ops/tensor/scatter.h"
#include "threads/pool.h"

namespace smalti {
namespace {

const std::byte* bytes_of(const Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.data());
}
std::byte* bytes_of(Tensor& tensor) { return static_cast<std::byte*>(tensor.data()); }

bool overlap(const Tensor& a, const Tensor* b) {
  return b != nullptr && std::less()(bytes_of(a), bytes_of(*b) + b->size_bytes()) &&
         std::less()(bytes_of(*b), bytes_of(a) + a.size_bytes());
}

/// An input's elements, which are copied first if writing the results would change them.
class Source {
 public:
  Source(const Tensor& tensor, bool is_at_risk) : data_(bytes_of(tensor)) {
    if (is_at_risk) data_ = bytes_of(copy_.emplace(tensor.clone()));
  }
  const std::byte* data() const { return data_; }

 private:
  std::optional<Tensor> copy_;
  const std::byte* data_;
};

int threads_for(size_t bytes) {
  constexpr size_t kBytesPerThread = 512 << 10;
  if (bytes < 2 * kBytesPerThread) return 1;
  return static_cast<int>(std::min<size_t>(bytes / kBytesPerThread, threads::fair_share()));
}

/// A checked index into one axis of an array.
class Selection {
 public:
  Selection(const Tensor& whole, const Tensor& index, int64_t axis, bool index_is_at_risk)
      : whole_(whole), axis_(ops::normalize_axis(axis, std::ssize(whole.shape()))) {
    const std::span shape = whole.shape();
    at_ = {element_count(shape.first(axis_)), shape[axis_],
           element_count(shape.subspan(axis_ + 1)) * static_cast<int64_t>(size_of(whole.dtype()))};
    if (index.shape().size() != 1 || (!is_integer(index.dtype()) && index.size() != 0)) {
      fail("the index must be a vector of integers, but is {}",
           describe(index.dtype(), index.shape()));
    }
    if (index.size() == 0) return;
    ops::visit(index.dtype(), [&]<class T>(T /*zero*/) {
      if constexpr (std::is_integral_v<T>) {
        const std::span given = index.values<T>();
        check_range(given);
        if constexpr (std::is_same_v<T, int64_t>) at_.index = given;
        if (at_.index.empty() || index_is_at_risk) {
          widened_.assign(given.begin(), given.end());
          at_.index = widened_;
        }
      }
    });
  }

  const kernels::IndexedRows& at() const { return at_; }

  void expect_whole(const Tensor& tensor, std::string_view name) const {
    expect(tensor, name, at_.rows);
  }
  void expect_rows(const Tensor& tensor, std::string_view name) const {
    expect(tensor, name, at_.count());
  }

 private:
  template <class T>
  void check_range(std::span<const T> index) const {
    const auto is_outside = [rows = at_.rows](T value) {
      return std::cmp_less(value, -rows) || std::cmp_greater_equal(value, rows);
    };
    const auto stray = std::find_if(index.begin(), index.end(), is_outside);
    if (stray == index.end()) return;
    fail("index {} at position {} is out of range for axis {} of size {}", *stray,
         stray - index.begin(), axis_, at_.rows);
  }

  void expect(const Tensor& tensor, std::string_view name, int64_t length) const {
    const Shape& shape = whole_.shape();
    bool fits = tensor.dtype() == whole_.dtype() && tensor.shape().size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      fits = tensor.shape()[axis] == (axis == axis_ ? length : shape[axis]);
    }
    if (fits) return;
    Shape expected = shape;
    expected[axis_] = length;
    fail("{} must be {}, but is {}", name, describe(whole_.dtype(), expected),
         describe(tensor.dtype(), tensor.shape()));
  }

  const Tensor& whole_;
  size_t axis_;
  kernels::IndexedRows at_;
  std::vector<int64_t> widened_;
};

/// Adds each row of `grad` to whichever of the two it came from, if that is not null.
void accumulate(const kernels::IndexedRows& at, ops::Combine add, int64_t width,
                const std::byte* grad, std::byte* of_old, std::byte* of_rows, int threads) {
  const std::vector<int64_t> positions = kernels::last_positions(at);
  const int64_t total = at.outer * at.rows;
  threads::parallel_for(threads, threads, [&](int64_t part, int /*slot*/) {
    const Range range = share(total, threads, part);
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t position = positions[i % at.rows];
      std::byte* to = position < 0 ? of_old : of_rows;
      const int64_t row = position < 0 ? i : i / at.rows * at.count() + position;
      if (to != nullptr) add(to + row * at.row_bytes, grad + i * at.row_bytes, width);
    }
  });
}

std::unique_ptr<ops::DeviceRows> copy_to(const Gpu& gpu, const kernels::IndexedRows& at,
                                         const std::byte* whole, bool adds_to_rest) {
  return std::unique_ptr<ops::DeviceRows>(
      SMALTI_CUDA_FUNCTION(smalti_cuda_new_rows)(gpu, at, whole, adds_to_rest));
}

}  // namespace

Tensor index_copy(const Tensor& old, const Tensor& index, const Tensor& rows, int64_t axis) {
  // The heap would map a block of this size afresh too, but in small pages.
  constexpr size_t kFreshBytes = size_t{32} << 20;
  const auto memory =
      std::make_shared<Memory>(old.size_bytes() < kFreshBytes ? Memory(old.size_bytes())
                                                              : Memory::resident(old.size_bytes()));
  Tensor out(old.dtype(), old.shape(), memory->data(), memory);
  index_copy(out, old, index, rows, axis);
  return out;
}

void index_copy(Tensor& out, const Tensor& old, const Tensor& index, const Tensor& rows,
                int64_t axis) {
  index_copy(out, old, index, rows, axis, "cpu");
}

void index_copy(Tensor& out, const Tensor& old, const Tensor& index, const Tensor& rows,
                int64_t axis, std::string_view device) {
  const Selection selection(old, index, axis, overlap(index, &out));
  selection.expect_rows(rows, "the new array");
  selection.expect_whole(out, "the output");
  if (const std::optional<Gpu> gpu = gpu_named(device)) {
    return copy_to(*gpu, selection.at(), bytes_of(old), false)
        ->replace(bytes_of(rows), bytes_of(out));
  }
  const bool in_place = out.data() == old.data();
  kernels::replace_rows(selection.at(), Source(old, !in_place && overlap(old, &out)).data(),
                        Source(rows, overlap(rows, &out)).data(), bytes_of(out),
                        threads_for((in_place ? rows : old).size_bytes()));
}

void index_copy_backward(Gradient of_old, Gradient of_rows, const Tensor& grad, const Tensor& index,
                         int64_t axis) {
  index_copy_backward(of_old, of_rows, grad, index, axis, "cpu");
}

void index_copy_backward(Gradient of_old, Gradient of_rows, const Tensor& grad, const Tensor& index,
                         int64_t axis, std::string_view device) {
  const Selection selection(grad, index, axis,
                            overlap(index, of_old.tensor) || overlap(index, of_rows.tensor));
  if (of_old.tensor != nullptr) {
    selection.expect_whole(*of_old.tensor, "the old array's gradient");
    require(!overlap(*of_old.tensor, of_rows.tensor), "the two gradients must not overlap");
  }
  if (of_rows.tensor != nullptr) selection.expect_rows(*of_rows.tensor, "the new array's gradient");

  const auto target = [](Gradient gradient, bool accumulated) {
    return gradient.tensor != nullptr && gradient.accumulate == accumulated
               ? bytes_of(*gradient.tensor)
               : nullptr;
  };
  const bool adds = target(of_old, true) != nullptr || target(of_rows, true) != nullptr;
  if (const std::optional<Gpu> gpu = gpu_named(device)) {
    const auto rows =
        copy_to(*gpu, selection.at(), bytes_of(grad), target(of_old, true) != nullptr);
    if (std::byte* picked = target(of_rows, false)) rows->pick(picked);
    if (adds) rows->add_to(grad.dtype(), target(of_old, true), target(of_rows, true));
    if (std::byte* rest = target(of_old, false)) rows->replace(nullptr, rest);
    return;
  }
  if (grad.size() == 0) return;

  const ops::Combine add = adds ? ops::combine_for(grad.dtype(), ops::Combination::kAdd) : nullptr;
  const bool in_place = of_old.tensor != nullptr && of_old.tensor->data() == grad.data();
  const Source source(grad,
                      (!in_place && overlap(grad, of_old.tensor)) || overlap(grad, of_rows.tensor));
  const kernels::IndexedRows& at = selection.at();
  const int threads = threads_for(grad.size_bytes());

  // The old array's gradient comes last, as it may be `grad` itself.
  if (std::byte* picked = target(of_rows, false)) {
    kernels::pick_last_rows(at, source.data(), picked, threads_for(of_rows.tensor->size_bytes()));
  }
  if (adds) {
    accumulate(at, add, at.row_bytes / static_cast<int64_t>(size_of(grad.dtype())), source.data(),
               target(of_old, true), target(of_rows, true), threads);
  }
  if (std::byte* rest = target(of_old, false)) {
    kernels::replace_rows(at, source.data(), nullptr, rest, threads);
  }
}

}  // namespace smalti
