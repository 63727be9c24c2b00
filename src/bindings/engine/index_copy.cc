// The arrays that are written must be dense, aligned and writable, so that to_tensor shares them.
#include "bindings/engine/index_copy.h"

#include <nanobind/stl/string_view.h>

#include <optional>

#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "smalti/index_copy.h"

namespace smalti::bindings {
namespace {

using namespace nb::literals;

/// Other threads run meanwhile, unless the work takes less time than handing over to them.
template <class Work>
void run_on(const Tensor& largest, const Work& work) {
  constexpr size_t kBriefBytes = 64 << 10;
  std::optional<WithoutGil> unlocked;
  if (largest.size_bytes() > kBriefBytes) unlocked.emplace();
  work();
}

void forward(nb::handle out, nb::handle old, nb::handle index, nb::handle rows, int64_t axis,
             std::string_view device) {
  Tensor result = to_tensor(out);
  const Tensor base = out.is(old) ? result : to_tensor(old);
  const Tensor positions = to_tensor(index);
  const Tensor updates = to_tensor(rows);
  run_on(base, [&] { index_copy(result, base, positions, updates, axis, device); });
}

void backward(nb::handle of_old, bool adds_old, nb::handle of_rows, bool adds_rows, nb::handle grad,
              nb::handle index, int64_t axis, std::string_view device) {
  Tensor old = of_old.is_none() ? Tensor() : to_tensor(of_old);
  Tensor rows = of_rows.is_none() ? Tensor() : to_tensor(of_rows);
  const Gradient to_old = {of_old.is_none() ? nullptr : &old, adds_old};
  const Gradient to_rows = {of_rows.is_none() ? nullptr : &rows, adds_rows};
  const Tensor whole = to_tensor(grad);
  const Tensor positions = to_tensor(index);
  run_on(whole, [&] { index_copy_backward(to_old, to_rows, whole, positions, axis, device); });
}

}  // namespace

void bind_index_copy(nb::module_& module) {
  module.def("index_copy", forward);
  module.def("index_copy_backward", backward, "of_old"_a.none(), "adds_old"_a, "of_rows"_a.none(),
             "adds_rows"_a, "grad"_a, "index"_a, "axis"_a, "device"_a);
}

}  // namespace smalti::bindings
