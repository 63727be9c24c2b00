#include "threads/pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "support/four_threads.h"
#include "threads/float_mode.h"

namespace smalti::threads {
namespace {

void expect_each_index_once(int64_t count, int threads) {
  std::vector<int> visits(count);
  std::vector<int64_t> by_slot(threads);  // unguarded, as a slot belongs to one thread
  parallel_for(count, threads, [&](int64_t index, int slot) {
    ++visits[index];
    ++by_slot.at(slot);
  });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
}

TEST(Pool, VisitsEachIndexOnce) {
  for (int round = 0; round < 2000; ++round) expect_each_index_once(round % 37, 1 + round % 6);
}

TEST(Pool, HelpersJoinInTheCallersFloatMode) {
  const FloatModeScope mode(kKernelFloatMode);
  std::atomic<int> arrived = 0;  // mingw's std::latch can miss its wake-up
  std::atomic<int> flushing = 0;
  parallel_for(4, 4, [&](int64_t, int) {
    const volatile float tiny = 1e-30F;
    flushing += tiny * 1e-10F == 0;
    for (++arrived; arrived < 4;) std::this_thread::yield();
  });
  EXPECT_EQ(flushing, 4);
}

TEST(Pool, RethrowsAndGoesOnWorking) {
  const auto body = [](int64_t index, int) {
    if (index == 50) throw std::out_of_range("fifty");
  };
  EXPECT_THROW(parallel_for(100, 4, body), std::out_of_range);
  expect_each_index_once(100, 4);
}

TEST(Pool, ServesNestedLoopsTasksAndManyCallersAtOnce) {
  std::atomic<int> total = 0;
  const auto nested = [&] {
    parallel_for(5, 4, [&](int64_t, int) { parallel_for(3, 4, [&](int64_t, int) { ++total; }); });
  };
  std::vector<std::thread> callers(8);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 100; ++round) {
        post(nested);
        nested();
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  wait_for_tasks(60);
  EXPECT_EQ(total, 8 * 100 * 2 * 15);
}

TEST(Pool, FinishedTasksHoldNoCpu) {
  const BusyScope mine;
  for (int round = 0; round < 500; ++round) {
    for (int task = 0; task < 3; ++task) post([] {});
    wait_for_tasks(60);
    ASSERT_EQ(fair_share(), 4);
  }
}

TEST(Pool, SharesTheCpusAmongBusyCallers) {
  const BusyScope mine;
  EXPECT_EQ(fair_share(), 4);
  std::thread([] {
    const BusyScope theirs;
    EXPECT_EQ(fair_share(), 2);
  }).join();
}

}  // namespace
}  // namespace smalti::threads
