#include <fmt/format.h>

#include <array>

#include "base/dtype.h"
#include "checkup/checkup.h"
#include "checkup/specimens.h"
#include "smalti/index_copy.h"

namespace smalti::checkup {
namespace {

/// The result, both gradients written, and both accumulated.
std::array<Tensor, 5> everything_on(std::string_view device, DType dtype, int64_t width) {
  constexpr std::array<int64_t, 7> kIndex = {4, -1, 0, 4, 299, 17, -296};
  const Tensor index(DType::kInt64, {std::ssize(kIndex)}, kIndex.data());
  const auto whole = [&](unsigned seed) { return noise(dtype, {2, 300, width}, seed); };
  const auto rows = [&](unsigned seed) { return noise(dtype, {2, index.size(), width}, seed); };
  std::array results = {whole(1), whole(2), rows(3), whole(4), rows(5)};
  auto& [result, of_old, of_rows, added_to_old, added_to_rows] = results;
  index_copy(result, whole(6), index, rows(7), 1, device);
  index_copy_backward({&of_old}, {&of_rows}, whole(8), index, 1, device);
  index_copy_backward({&added_to_old, true}, {&added_to_rows, true}, whole(8), index, 1, device);
  return results;
}

}  // namespace

void compare_index_copy(const std::string& device) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    const DType dtype = facts.dtype;
    for (const int64_t width : {3, 4}) {
      const std::array expected = everything_on("cpu", dtype, width);
      const std::array got = everything_on(device, dtype, width);
      for (size_t i = 0; i < got.size(); ++i) {
        expect_same_bits(expected[i], got[i],
                         fmt::format("result {} for rows of {} {}", i, width, name_of(dtype)));
      }
    }
  }
}

}  // namespace smalti::checkup
