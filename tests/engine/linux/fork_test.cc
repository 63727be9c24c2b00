#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/sanitizer.h"
#include "engine/small_models.h"

namespace smalti {
namespace {

TEST(Model, AChildForkedDuringARunCanRunAndDestroyIt) {
  if (kAddressSanitizer) GTEST_SKIP() << "the sanitizer's malloc can be left locked in the child";
  std::optional<Model> model = residual_model(2, {.op_threads = {{"Conv", 0}}});
  const Tensor input = random_tensor({1, 32, 24, 24});
  const Tensor expected = run(*model, input);
  std::atomic<bool> stop = false;
  std::thread runner([&] {
    while (!stop) EXPECT_TRUE(same_bits(run(*model, input), expected));
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
#ifdef __SANITIZE_THREAD__
      constexpr int kThreads = 1;  // it cannot start threads after such a fork
#else
      constexpr int kThreads = 0;
#endif
      const bool same = same_bits(run(*model, input, kThreads), expected);
      run(*model, random_tensor({1, 32, 5, 5}), kThreads);
#ifndef __SANITIZE_THREAD__
      model.reset();  // to ThreadSanitizer, the runner is still there
#endif
      _exit(same ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  stop = true;
  runner.join();
}

}  // namespace
}  // namespace smalti
