#include "base/gpu.h"

#include <dlfcn.h>

#include <charconv>
#include <filesystem>

#include "base/fail.h"

namespace smalti {
namespace {

constexpr const char* kModule = "libsmalti_cuda.so";

/// The one that the program has loaded or linked, and else the one beside this library.
void* load_module() {
  if (void* loaded = dlopen(kModule, RTLD_NOW | RTLD_NOLOAD)) return loaded;
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&load_module), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename(kModule);
  if (void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return module;
  const std::string reason = dlerror();
  std::error_code ignored;
  fail<UnsupportedError>("the device \"cuda\" is not available: {}",
                         std::filesystem::exists(path, ignored)
                             ? reason
                             : "this Smalti was built without it, as nvcc was not found");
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
  static void* const module = load_module();
  void* function = dlsym(module, name);
  if (function == nullptr) fail<UnsupportedError>("{} has no function {}", kModule, name);
  return function;
}

std::vector<GpuInfo> list_gpus() {
  std::vector<GpuInfo> gpus;
  SMALTI_CUDA_FUNCTION(smalti_cuda_list_gpus)(gpus);
  return gpus;
}

}  // namespace smalti
