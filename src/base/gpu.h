// Naming a GPU, and reaching the CUDA module, which is loaded on demand.
//
// Each layer that can use a GPU declares an interface and the module's function that makes one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "smalti/error.h"

namespace smalti {

/// The GPU or its driver failed. It is no fault of the input at hand.
class GpuError : public Error {
 public:
  using Error::Error;
};

struct Gpu {
  int ordinal = 0;
  /// Whether matrix products may round their operands to TF32's ten bits.
  bool allows_tf32 = false;
};

/// Reads "cpu", which gives nothing, or "cuda", which ":N" and then "+tf32" may follow. Throws
/// UnsupportedError for anything else.
std::optional<Gpu> gpu_named(std::string_view device);

/// Throws UnsupportedError, with the reason, if the module cannot be loaded.
void* cuda_function_named(const char* name);

/// Such as SMALTI_CUDA_FUNCTION(smalti_cuda_list_gpus)(gpus).
#define SMALTI_CUDA_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(::smalti::cuda_function_named(#name))

struct GpuInfo {
  std::string name;
  /// The compute capability.
  int major = 0;
  int minor = 0;
  int64_t memory_bytes = 0;
};

/// Throws UnsupportedError, with the reason, if there is none.
std::vector<GpuInfo> list_gpus();

}  // namespace smalti

extern "C" void smalti_cuda_list_gpus(std::vector<smalti::GpuInfo>& gpus);
