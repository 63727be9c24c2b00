#include "base/gpu.h"

#include <charconv>

#include "base/fail.h"
#include "base/os/shared_library.h"

namespace smalti {
namespace {

constexpr const char* kModule = "libsmalti_cuda.so";

SharedLibrary load_module() {
  SharedLibrary module = SharedLibrary::of_our_own(kModule);
  if (module.loaded()) return module;
  fail<UnsupportedError>("the device \"cuda\" is not available: {}",
                         module.failure().empty()
                             ? "this Smalti was built without it, as nvcc was not found"
                             : module.failure());
}

}  // namespace

std::optional<Gpu> gpu_named(std::string_view device) {
  if (device == "cpu") return std::nullopt;
  constexpr std::string_view kTf32 = "+tf32";
  constexpr std::string_view kNumbered = "cuda:";
  Gpu gpu = {.allows_tf32 = device.ends_with(kTf32)};
  const std::string_view name = device.substr(0, device.size() - gpu.allows_tf32 * kTf32.size());
  if (name == "cuda") return gpu;
  if (name.starts_with(kNumbered)) {
    const auto [end, error] =
        std::from_chars(name.begin() + kNumbered.size(), name.end(), gpu.ordinal);
    if (error == std::errc() && end == name.end() && gpu.ordinal >= 0) return gpu;
  }
  fail<UnsupportedError>(
      R"(the device "{}" is unknown; expected "cpu", "cuda", or such as "cuda:1" or "cuda+tf32")",
      device);
}

void* cuda_function_named(const char* name) {
  static const SharedLibrary module = load_module();
  void* function = module.find<void>(name);
  if (function == nullptr) fail<UnsupportedError>("{} has no function {}", kModule, name);
  return function;
}

std::vector<GpuInfo> list_gpus() {
  std::vector<GpuInfo> gpus;
  SMALTI_CUDA_FUNCTION(smalti_cuda_list_gpus)(gpus);
  return gpus;
}

}  // namespace smalti
