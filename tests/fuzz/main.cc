// One libFuzzer program for every parser: fuzz --target=NAME [libFuzzer's options] CORPUS
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "fuzz/targets.h"
#include "smalti/error.h"

namespace {

void (*target)(std::string_view) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  using namespace smalti::fuzz;
  const std::map<std::string_view, decltype(target)> targets = {
      {"onnx", onnx},     {"mxnet", mxnet},         {"params", params},
      {"png", png},       {"image", image},         {"exif", exif},
      {"mcs", mcs},       {"pickle", pickle},       {"npy", npy},
      {"tar", tar},       {"parquet", parquet},     {"checkpoint", checkpoint},
      {"raster", raster}, {"page", page},           {"zip", zip},
      {"csv", csv},       {"tar_index", tar_index}, {"mil", mil}};
  constexpr std::string_view kOption = "--target=";
  for (const std::string_view word : std::span(*words, *count)) {
    if (!word.starts_with(kOption)) continue;
    const auto found = targets.find(word.substr(kOption.size()));
    if (found != targets.end()) target = found->second;
  }
  if (target == nullptr) {
    std::fputs("expected --target=NAME, with a name from tests/fuzz/targets.h\n", stderr);
    std::exit(2);
  }
  // Low limits keep the runs short, and show an allocation that no limit guards.
  setenv("SMALTI_MAX_PIXELS", "250000", /*replace=*/0);
  setenv("SMALTI_MAX_TENSOR_BYTES", "1000000", /*replace=*/0);
  setenv("SMALTI_MAX_NODES", "3000", /*replace=*/0);
  setenv("SMALTI_THREADS", "1", /*replace=*/0);
  // Arrow reserves, though it does not touch, whatever a damaged page's header asks for.
  static std::string limit = target == parquet ? "-malloc_limit_mb=40000" : "-malloc_limit_mb=512";
  static std::vector<char*> more(*words, *words + *count);
  more.push_back(limit.data());
  more.push_back(nullptr);
  *words = more.data();
  ++*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    target({reinterpret_cast<const char*>(bytes), size});
  } catch (const smalti::Error&) {
    return 0;
  }
  return 0;
}
