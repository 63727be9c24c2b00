// The tests of a GPU, and with --bench its timings. It needs neither Arrow nor Python.
#include <gtest/gtest.h>

#include <cstdio>

#include "base/gpu.h"
#include "cuda/bench.h"

int main(int count, char** words) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&count, words);
  try {
    std::printf("on %s\n", smalti::list_gpus().front().name.c_str());
  } catch (const smalti::UnsupportedError& absence) {
    std::printf("skipped: %s\n", absence.what());
    return kSkipped;
  }
  if (count == 1) return RUN_ALL_TESTS();
  try {
    if (std::string_view(words[1]) != "--bench") {
      throw smalti::Error(
          "usage: cuda_test [--gtest_...] or cuda_test --bench [mosaic] [MODEL...]");
    }
    for (int i = 2; i < count; ++i) {
      std::string_view(words[i]) == "mosaic" ? smalti::bench_mosaic()
                                             : smalti::bench_model(words[i]);
    }
    return 0;
  } catch (const smalti::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
