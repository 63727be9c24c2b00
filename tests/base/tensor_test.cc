#include "smalti/tensor.h"

#include <gtest/gtest.h>

#include "base/fail.h"

namespace smalti {
namespace {

TEST(Tensor, IsAlignedAndSharedUntilCloned) {
  Tensor tensor(DType::kInt32, {2, 3});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0);
  std::fill_n(tensor.values<int32_t>().begin(), 6, 7);
  const Tensor shared = tensor;
  const Tensor cloned = tensor.clone();
  tensor.values<int32_t>()[5] = 8;
  EXPECT_EQ(shared.values<int32_t>()[5], 8);
  EXPECT_EQ(cloned.values<int32_t>()[5], 7);
}

TEST(Tensor, RefusesTheWrongTypeAndImpossibleShapes) {
  EXPECT_THROW(Tensor(DType::kInt32, {1}).values<float>(), InvalidInputError);
  EXPECT_THROW(Tensor(DType::kFloat32, {2, -1}), InvalidInputError);
  EXPECT_THROW(Tensor(DType::kFloat32, {1 << 20, 1 << 20}), LimitError);
  EXPECT_THROW(Tensor(DType::kFloat32, {0, INT64_MAX, 4}), LimitError);
}

TEST(DTypes, MatchTheirCppTypes) {
  EXPECT_EQ(name_of(dtype_of<uint16_t>()), "uint16");
  EXPECT_EQ(name_of(dtype_of<int64_t>()), "int64");
  EXPECT_EQ(dtype_named("float64"), dtype_of<double>());
  EXPECT_EQ(dtype_named("string"), std::nullopt);
}

TEST(Errors, KeepTheirKindWhenGivenAPlace) {
  try {
    try {
      fail<UnsupportedError>("{} dimensions", 3);
    } catch (const Error&) {
      rethrow_at("Conv");
    }
  } catch (const UnsupportedError& error) {
    EXPECT_STREQ(error.what(), "Conv: 3 dimensions");
  }
}

}  // namespace
}  // namespace smalti
