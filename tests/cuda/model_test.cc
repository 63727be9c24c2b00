#include <gmock/gmock.h>

#include <future>

#include "checkup/checkup.h"
#include "checkup/specimens.h"

namespace smalti {
namespace {

using checkup::expect_close;
using checkup::expect_same_bits;
using checkup::sample_model;
using testing::Contains;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor image(unsigned seed) { return checkup::noise(DType::kFloat32, {2, 3, 16, 20}, seed); }

Tensor scores(const Model& model, const Tensor& input) { return model.run({&input, 1})[0]; }

TEST(Checkup, FindsNoFault) {
  for (const checkup::Comparison& comparison : checkup::comparisons()) {
    EXPECT_EQ(checkup::fault_in(comparison, "cuda"), "") << comparison.name;
  }
}

TEST(Checkup, SeesADifferenceOfOneBitOrOfTwoInTenThousand) {
  const Tensor expected = image(0);
  Tensor got = expected.clone();
  got.values<float>()[7] = std::nextafter(got.values<float>()[7], 2.0F);
  EXPECT_THROW(expect_same_bits(expected, got, ""), Error);
  EXPECT_NO_THROW(expect_close(expected, got, ""));
  for (const float wrong : {got.values<float>()[7] + 2e-4F, std::nanf("")}) {
    got.values<float>()[7] = wrong;
    EXPECT_THROW(expect_close(expected, got, ""), Error);
  }
}

TEST(ModelOnGpu, ManyCallersGetTheSerialAnswers) {
  const Model model = sample_model("cuda");
  std::vector<std::future<Tensor>> answers;
  answers.reserve(8);
  for (unsigned seed = 0; seed < 8; ++seed) {
    answers.push_back(
        std::async(std::launch::async, [&, seed] { return scores(model, image(seed)); }));
  }
  for (unsigned seed = 0; seed < 8; ++seed) {
    EXPECT_NO_THROW(expect_same_bits(scores(model, image(seed)), answers[seed].get(), ""));
  }
}

TEST(ModelOnGpu, AFutureReportsTransferAndCompute) {
  const Timing timing = sample_model("cuda").submit({image(0)}).timing();
  EXPECT_GT(timing.compute, 0);
  EXPECT_GT(timing.transfer, 0);
  EXPECT_EQ(sample_model("cpu").submit({image(0)}).timing().transfer, 0);
}

TEST(ModelOnGpu, AProfileHasTheTransfersAndEachStep) {
  const Tensor input = image(0);
  const Profile profile = sample_model("cuda").profile({&input, 1}, 2);
  EXPECT_THAT(profile.steps.front().nodes, Contains("upload"));
  EXPECT_THAT(profile.steps.back().nodes, Contains("download"));
  std::vector<std::string> kernels;
  for (const StepProfile& step : profile.steps) {
    EXPECT_GT(step.seconds, 0) << step.kernel;
    kernels.push_back(step.kernel);
  }
  EXPECT_THAT(kernels,
              testing::IsSupersetOf({"cublas", "gather and cublas", "depthwise", "pool", "copy",
                                     "reduce", "softmax", "layer norm", "take", "interpolate",
                                     "statistics", "arithmetic", "activation"}));
}

TEST(ModelOnGpu, Tf32IsUsedOnlyOnRequest) {
  const Tensor exact = scores(sample_model("cpu"), image(0));
  const Tensor rounded = scores(sample_model("cuda+tf32"), image(0));
  EXPECT_THAT(rounded.values<float>(),
              testing::Pointwise(testing::FloatNear(0.05F), exact.values<float>()));
  EXPECT_NO_THROW(expect_close(exact, scores(sample_model("cuda"), image(0)), ""));
}

TEST(ModelOnGpu, InnerValuesCanBeAskedFor) {
  const auto inner = [](const char* device) {
    return scores(sample_model(device).with_outputs({"HardSwish 3"}), image(0));
  };
  EXPECT_NO_THROW(expect_close(inner("cpu"), inner("cuda"), ""));
}

TEST(ModelOnGpu, AGpuThatIsNotThereIsRefused) {
  EXPECT_THAT([] { sample_model("cuda:99"); },
              ThrowsMessage<UnsupportedError>(HasSubstr("\"cuda:99\" is not available")));
}

}  // namespace
}  // namespace smalti
