#include <gtest/gtest.h>

#include "checkup/specimens.h"

namespace smalti::checkup {
namespace {

// pytorch 99397. This file's name sorts first, so this is the process's first work on the GPU.
TEST(AFirstCapture, Works) {
  const Tensor input = noise(DType::kFloat32, {1, 3, 8, 8}, 0);
  const Tensor got = sample_model("cuda").run({&input, 1})[0];
  EXPECT_NO_THROW(expect_close(sample_model("cpu").run({&input, 1})[0], got, ""));
}

}  // namespace
}  // namespace smalti::checkup
