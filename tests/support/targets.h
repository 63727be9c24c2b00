// A fixture that runs each test on every instruction set that the CPU has:
//
//   using Resize = OnEveryTarget;
//   SMALTI_ON_EVERY_TARGET(Resize);
//   TEST_P(Resize, MatchesReference) { ... }
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "kernels/target.h"

namespace smalti {

class OnEveryTarget : public testing::TestWithParam<kernels::Target> {
 protected:
  void SetUp() override { kernels::switch_target(GetParam()); }
  void TearDown() override { kernels::switch_target(original_); }

 private:
  kernels::Target original_ = kernels::current_target();
};

}  // namespace smalti

#define SMALTI_ON_EVERY_TARGET(suite)                                               \
  INSTANTIATE_TEST_SUITE_P(Targets, suite,                                          \
                           testing::ValuesIn(smalti::kernels::available_targets()), \
                           [](const auto& test) { return std::string(name_of(test.param)); })
