// What only the double can see: allocations, copies, launches, and failures at every point.
#include <gmock/gmock.h>
#include <mxnet-cpp/MxNetCpp.h>

#include <atomic>
#include <thread>

#include "checkup/specimens.h"
#include "cuda/double/double.h"
#include "smalti/index_copy.h"

namespace smalti {
namespace {

using checkup::expect_close;
using checkup::expect_same_bits;
using checkup::sample_model;
using testing::HasSubstr;
using testing::ThrowsMessage;

CudaDoubleCounts counts_of(FunctionRef<void()> action) {
  const CudaDoubleCounts a = cuda_double_counts();
  action();
  const CudaDoubleCounts b = cuda_double_counts();
  return {b.allocations - a.allocations,
          b.alive - a.alive,
          b.bytes_up - a.bytes_up,
          b.bytes_down - a.bytes_down,
          b.launches - a.launches,
          b.graph_launches - a.graph_launches,
          b.loads - a.loads,
          b.spins - a.spins,
          b.spoiled_captures - a.spoiled_captures};
}

/// Fails each allocation, launch or copy of `action` in turn, and then none. Nothing may leak.
template <class Expected>
void fail_each(void (*fail_after)(int64_t), FunctionRef<void()> action, int64_t step = 1) {
  for (int64_t spared = 0;; spared += step) {
    bool has_failed = false;
    const CudaDoubleCounts counts = counts_of([&] {
      fail_after(spared);
      try {
        action();
      } catch (const Expected& error) {
        EXPECT_THAT(error.what(), testing::ContainsRegex("out of memory|was injected"));
        has_failed = true;
      }
      fail_after(-1);
    });
    ASSERT_EQ(counts.alive, 0) << "after sparing " << spared;
    if (has_failed) continue;
    EXPECT_GT(spared, 0);
    return;
  }
}

const Tensor kImage = checkup::noise(DType::kFloat32, {1, 3, 8, 8}, 0);

Tensor scores(const Model& model) { return model.run({&kImage, 1})[0]; }

TEST(Counted, TheFirstRunAfterPrepareIsOneLaunchAndMovesOnlyInputsAndOutputs) {
  const Model model = sample_model("cuda");
  model.prepare({{"image", kImage.shape()}});
  std::vector<Tensor> outputs;
  const CudaDoubleCounts counts = counts_of([&] { outputs = model.run({&kImage, 1}); });
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_EQ(counts.loads, 0);
  EXPECT_EQ(counts.launches, 0);
  EXPECT_EQ(counts.graph_launches, 1);
  EXPECT_EQ(counts.bytes_up, kImage.size_bytes());
  // The outputs come in one copy, each aligned, with a note of any bad index.
  EXPECT_EQ(counts.bytes_down,
            round_up(outputs[0].size_bytes(), 256) + round_up(outputs[1].size_bytes(), 256) + 16);
}

TEST(Counted, WeightsGoUpOnceForAllShapes) {
  const Model model = sample_model("cuda");
  const auto bytes_up = [&](int64_t batch) {
    return counts_of([&] { model.prepare({{"image", {batch, 3, 4, 4}}}); }).bytes_up;
  };
  EXPECT_GT(bytes_up(1), 20'000);
  EXPECT_LT(bytes_up(2), 1'000);
}

TEST(Counted, AWarmMosaicIsTwoLaunchesAndAllocatesNothing) {
  mosaic::Library library("cuda");
  checkup::fill_with_pictures(library, 30, {32, 32});
  const Tensor target = checkup::picture({200, 100}, 3, 0);
  const auto arrange = [&] { library.arrange(target, {.cell = 32}, {}); };
  const CudaDoubleCounts first = counts_of(arrange);
  EXPECT_EQ(first.loads, 0);
  EXPECT_EQ(first.allocations, 1);  // the tiles at this size
  const CudaDoubleCounts warm = counts_of(arrange);
  EXPECT_EQ(warm.allocations, 0);
  EXPECT_EQ(warm.launches, 2);
  constexpr int64_t kCells = 7 * 4;
  EXPECT_LE(warm.bytes_up, target.size() + kCells * 100);
  EXPECT_EQ(warm.bytes_down,
            kCells * kCells * 8);  // All are neighbours, so each needs as many tiles.
}

TEST(Counted, ImagesShareTwoBuffers) {
  const Preprocess recipe = Preprocess::parse(R"({"size": 8})");
  const auto counts_for = [&](int count) {
    const std::vector images(count, checkup::picture({30, 20}, 3, 0));
    return counts_of([&] { checkup::preprocessed(recipe, images, "cuda"); });
  };
  EXPECT_EQ(counts_for(20).allocations, counts_for(2).allocations);
  EXPECT_EQ(counts_for(20).launches, 20);
}

TEST(Counted, MxnetsGpuContextRunsThere) {
  namespace mx = mxnet::cpp;
  const mx::Symbol symbol = mx::Symbol::LoadJSON(R"({"heads": [[1, 0]], "nodes": [
      {"op": "null", "name": "data", "inputs": []},
      {"op": "relu", "name": "out", "inputs": [[0, 0]]}]})");
  const mx::Context gpu = mx::Context::gpu(1);
  const mx::NDArray data(std::vector<float>{-1, 2}, mx::Shape(1, 2), gpu);
  const std::unique_ptr<mx::Executor> executor(symbol.SimpleBind(gpu, {{"data", data}}));
  EXPECT_EQ(counts_of([&] { executor->Forward(false); }).graph_launches, 1);
  std::vector<float> result;
  executor->outputs[0].SyncCopyToCPU(&result);
  EXPECT_THAT(result, testing::ElementsAre(0, 2));
}

TEST(Counted, NoWaitSpins) {
  const std::vector images(3, checkup::picture({30, 20}, 3, 0));
  const auto work = [&] {
    checkup::preprocessed(Preprocess::parse(R"({"size": 8})"), images, "cuda");
    scores(sample_model("cuda"));
  };
  EXPECT_EQ(counts_of(work).spins, 0);
}

TEST(Captures, OneThatIsSpoiledIsTriedAgainAndThenDoneWithout) {
  const Tensor expected = scores(sample_model("cuda"));
  for (const auto& [spoiled, graph_launches] : {std::pair{2, 1}, {1000, 0}}) {
    cuda_double_spoil_captures(spoiled);
    const Model model = sample_model("cuda");
    model.prepare({{"image", kImage.shape()}});
    const auto run = [&] { expect_same_bits(expected, scores(model), ""); };
    EXPECT_EQ(counts_of(run).graph_launches, graph_launches);
    EXPECT_GT(model.profile({&kImage, 1}, 1).steps.size(), 2);
  }
  cuda_double_spoil_captures(0);
}

TEST(Captures, DroppingAModelSpoilsNone) {
  const Model model = sample_model("cuda");
  std::atomic<bool> is_done = false;
  std::thread dropper([&] {
    while (!is_done) sample_model("cuda");
  });
  const auto plan = [&] {
    for (int64_t batch = 1; batch < 30; ++batch) model.prepare({{"image", {batch, 3, 4, 4}}});
  };
  EXPECT_EQ(counts_of(plan).spoiled_captures, 0);
  is_done = true;
  dropper.join();
}

TEST(Plans, OldOnesGiveWayWhenMemoryRunsOut) {
  const Model model = sample_model("cuda");
  model.prepare({{"image", {2, 3, 64, 64}}});
  cuda_double_limit_memory(cuda_double_bytes_in_use());
  EXPECT_NO_THROW(model.prepare({{"image", {2, 3, 64, 60}}}));
  EXPECT_THROW(model.prepare({{"image", {9, 3, 64, 64}}}), LimitError);
  cuda_double_limit_memory(int64_t{4} << 30);
}

TEST(Failing, AModelLeaksNothing) {
  const auto load_and_run = [] { scores(sample_model("cuda")); };
  fail_each<LimitError>(cuda_double_fail_allocation_after, load_and_run);
  fail_each<Error>(cuda_double_fail_work_after, load_and_run, 11);
}

TEST(Failing, AModelWorksAgainAfterwards) {
  const Tensor expected = scores(sample_model("cpu"));
  for (const auto fail_after : {cuda_double_fail_allocation_after, cuda_double_fail_work_after}) {
    const Model model = sample_model("cuda");
    for (int64_t spared = 0;; ++spared) {
      fail_after(spared);
      try {
        const Tensor got = scores(model);
        fail_after(-1);
        EXPECT_NO_THROW(expect_close(expected, got, ""));
        break;
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::ContainsRegex("out of memory|was injected"));
      }
    }
  }
}

TEST(Failing, ImagesAndMosaicsLeakNothing) {
  const std::vector images = {checkup::picture({30, 20}, 3, 0), checkup::picture({700, 600}, 3, 0)};
  const auto work = [&] {
    checkup::preprocessed(Preprocess::parse(R"({"size": 8})"), images, "cuda");
    mosaic::Library library("cuda");
    checkup::fill_with_pictures(library, 3, {8, 8});
    library.arrange(images[0], {.cell = 10}, {});
  };
  fail_each<LimitError>(cuda_double_fail_allocation_after, work);
  fail_each<Error>(cuda_double_fail_work_after, work, 2);
}

TEST(Failing, ALibraryKeepsItsTiles) {
  mosaic::Library library("cuda");
  checkup::fill_with_pictures(library, 5, {8, 8});
  const Tensor target = checkup::picture({30, 20}, 3, 0);
  const mosaic::Arrangement before = library.arrange(target, {.cell = 10}, {});
  cuda_double_fail_allocation_after(0);
  EXPECT_THROW(checkup::fill_with_pictures(library, 9, {8, 8}), LimitError);
  EXPECT_NO_THROW(
      checkup::expect_same_mosaic(before, library.arrange(target, {.cell = 10}, {}), ""));
}

TEST(Failing, IndexCopyChangesNothingWithoutMemory) {
  const Tensor grad = checkup::noise(DType::kFloat32, {5, 3}, 0);
  const int64_t positions[] = {0, 4};
  const Tensor index(DType::kInt64, {2}, positions);
  const auto backward = [&] {
    Tensor of_old = grad.clone();
    Tensor of_rows = checkup::noise(DType::kFloat32, {2, 3}, 1);
    try {
      index_copy_backward({&of_old, true}, {&of_rows}, grad, index, 0, "cuda");
    } catch (const LimitError&) {
      expect_same_bits(grad, of_old, "");
      expect_same_bits(checkup::noise(DType::kFloat32, {2, 3}, 1), of_rows, "");
      throw;
    }
  };
  fail_each<LimitError>(cuda_double_fail_allocation_after, backward);
}

TEST(Gpus, ModelsOnTwoTakeTurns) {
  const Model first = sample_model("cuda:0");
  const Model second = sample_model("cuda:1");
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_NO_THROW(expect_same_bits(scores(first), scores(second), ""));
  }
}

TEST(Gpus, Tf32ReachesTheProducts) {
  EXPECT_THROW(
      expect_same_bits(scores(sample_model("cuda")), scores(sample_model("cuda+tf32")), ""), Error);
}

TEST(Gpus, NoneIsAnErrorThatSaysWhy) {
  for (const auto& [count, reason] :
       {std::pair{0, "no CUDA-capable device"}, {-1, "driver is missing"}}) {
    cuda_double_set_gpus(count);
    EXPECT_THAT([] { sample_model("cuda"); }, ThrowsMessage<UnsupportedError>(HasSubstr(reason)));
    EXPECT_THROW(mosaic::Library("cuda"), UnsupportedError);
  }
  cuda_double_set_gpus(2);
}

}  // namespace
}  // namespace smalti
