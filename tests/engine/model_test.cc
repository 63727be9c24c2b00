#include "smalti/model.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "engine/small_models.h"
#include "smalti/error.h"
#include "support/four_threads.h"
#include "threads/float_mode.h"
#include "threads/pool.h"

namespace smalti {
namespace {

TEST(Model, EightCallersGetTheSerialResults) {
  const Model serial = residual_model(2, {.threads = 1});
  const Model shared = residual_model(2);
  std::vector<std::thread> callers;
  callers.reserve(8);
  for (unsigned caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&, caller] {
      for (unsigned round = 0; round < 10; ++round) {
        const Tensor input = random_tensor({1, 32, 12 + round % 3, 12}, caller * 100 + round);
        EXPECT_TRUE(same_bits(run(shared, input), run(serial, input)));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Model, GivesTheSameBitsThroughoutTuning) {
  const Model model = residual_model(2);
  const Tensor input = random_tensor({1, 32, 70, 66});
  const Tensor expected = run(model, input, 1);
  for (int round = 0; round < 20; ++round) EXPECT_TRUE(same_bits(run(model, input), expected));
}

TEST(Model, FlushesDenormalsAndRestoresTheCallersMode) {
  Tensor input(DType::kFloat32, {1, 32, 20, 20});
  std::fill_n(input.values<float>().begin(), input.size(), 1e-40F);
  const Model model = residual_model(1, {.op_threads = {{"Conv", 0}}});
  const threads::FloatModeScope mode(threads::kDefaultFloatMode);
  const Tensor output = run(model, input);
  EXPECT_EQ(threads::float_mode(), threads::kDefaultFloatMode);
  const auto values = output.values<float>();
  EXPECT_EQ(std::count(values.begin(), values.end(), 0.0F), output.size());
}

TEST(Future, CarriesResultsErrorsAndTimes) {
  const Model model = residual_model(1);
  const Tensor input = random_tensor({1, 32, 8, 8});
  const Future good = model.submit({input});
  const Future bad = model.submit({random_tensor({1, 31, 8, 8})});
  EXPECT_TRUE(same_bits(good.get()[0], run(model, input)));
  EXPECT_GT(good.timing().compute, 0);
  EXPECT_TRUE(good.done());
  EXPECT_THROW(bad.get(), InvalidInputError);
}

TEST(Future, CanBeCancelledUntilItStarts) {
  const Model model = residual_model(1);
  const Tensor input = random_tensor({1, 32, 8, 8});
  std::atomic<bool> released = false;
  for (int worker = 0; worker < threads::pool_size(); ++worker)
    threads::post([&] {
      while (!released) std::this_thread::yield();
    });
  std::atomic<int> calls = 0;
  Future withdrawn = model.submit({input}, [&](const Future&) { ++calls; });
  Future kept = model.submit({input}, [&](const Future&) { ++calls; });
  EXPECT_TRUE(withdrawn.cancel());
  released = true;
  EXPECT_THROW(withdrawn.get(), CancelledError);
  EXPECT_EQ(kept.get().size(), 1);
  EXPECT_FALSE(kept.cancel());
  threads::wait_for_tasks(60);
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace smalti
