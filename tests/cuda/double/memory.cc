#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "state.h"

namespace cuda_double {
namespace {

/// It ends as near to a page that cannot be touched as CUDA's alignment allows.
struct Allocation {
  size_t bytes;
  cudaMemoryType type;
  std::byte* mapping;
  size_t mapped_bytes;
};

/// Never destroyed, as static objects may still hold memory at exit.
auto& allocations = *new std::map<const std::byte*, Allocation>();
int64_t allocations_until_failure = -1;

size_t memory_limit = size_t{4} << 30;

size_t bytes_in_use() {
  size_t sum = 0;
  for (const auto& [first, one] : allocations)
    sum += one.type == cudaMemoryTypeDevice ? one.bytes : 0;
  return sum;
}

const size_t kPage = sysconf(_SC_PAGESIZE);

size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

void protect(const Allocation& allocation, int protection) {
  if (allocation.type == cudaMemoryTypeDevice)
    mprotect(allocation.mapping, allocation.mapped_bytes, protection);
}

/// With private views of one file, so that a page costs nothing until it is used.
void poison(std::byte* pages, size_t bytes) {
  constexpr size_t kFileBytes = size_t{16} << 20;
  static const int file = [] {
    const int made = memfd_create("poison", MFD_CLOEXEC);
    const std::string contents(kFileBytes, '\xFF');
    expect(write(made, contents.data(), kFileBytes) == kFileBytes, "cannot make poison");
    return made;
  }();
  for (size_t at = 0; at < bytes; at += kFileBytes) {
    const void* view = mmap(pages + at, std::min(kFileBytes, bytes - at), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_FIXED, file, 0);
    expect(view != MAP_FAILED, "cannot map poison");
  }
}

cudaError_t allocate(void** result, size_t bytes, cudaMemoryType type) {
  return call([&] {
    expect_no_capture();
    count_allocation();
    const size_t beside = type == cudaMemoryTypeDevice ? bytes_in_use() : 0;
    if (beside + bytes > memory_limit) throw OutOfMemory();
    const size_t mapped_bytes = round_up(bytes, kPage);
    auto* mapping = static_cast<std::byte*>(
        mmap(nullptr, mapped_bytes + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping == MAP_FAILED) throw OutOfMemory();
    poison(mapping, mapped_bytes);
    std::byte* first = mapping + mapped_bytes - round_up(bytes, 256);
    protect(allocations[first] = {bytes, type, mapping, mapped_bytes}, PROT_NONE);
    ++counts.alive;
    *result = first;
  });
}

cudaError_t release(void* address, cudaMemoryType type) {
  return call([&] {
    expect_no_capture();
    const auto found = allocations.find(static_cast<std::byte*>(address));
    expect(found != allocations.end() && found->second.type == type,
           "this block was not allocated so");
    // CUDA may wait for the GPU here, but need not. Work that still uses the allocation will crash.
    munmap(found->second.mapping, found->second.mapped_bytes + kPage);
    allocations.erase(found);
    --counts.alive;
  });
}

}  // namespace

void count_allocation() {
  if (allocations_until_failure-- == 0) throw OutOfMemory();
  ++counts.allocations;
}

cudaMemoryType type_of(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return cudaMemoryTypeUnregistered;
  --found;
  return static_cast<size_t>(first - found->first) + bytes <= found->second.bytes
             ? found->second.type
             : cudaMemoryTypeUnregistered;
}

void expect_no_host_pointer(const void* argument, size_t bytes) {
  constexpr uintptr_t kLeastAddress = uintptr_t{1} << 40;  // below which numbers are just numbers
  for (size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    std::byte* word = nullptr;
    std::memcpy(static_cast<void*>(&word), static_cast<const std::byte*>(argument) + at,
                sizeof word);
    const auto number = reinterpret_cast<uintptr_t>(word);
    if (number < kLeastAddress || type_of(word, 0) == cudaMemoryTypeDevice) continue;
    const bool is_mapped = msync(word - number % kPage, 1, MS_ASYNC) == 0;
    expect(!is_mapped, "a kernel's argument points into the host's memory");
  }
}

DeviceAccess::DeviceAccess() {
  for (const auto& [first, allocation] : allocations) protect(allocation, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  for (const auto& [first, allocation] : allocations) protect(allocation, PROT_NONE);
}

}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaMalloc(void** block, size_t bytes) {
  return allocate(block, bytes, cudaMemoryTypeDevice);
}
cudaError_t cudaMallocHost(void** block, size_t bytes) {
  return allocate(block, bytes, cudaMemoryTypeHost);
}
cudaError_t cudaFree(void* block) { return release(block, cudaMemoryTypeDevice); }
cudaError_t cudaFreeHost(void* block) { return release(block, cudaMemoryTypeHost); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return call([&] { attributes->type = type_of(address, 1); });
}

void cuda_double_limit_memory(int64_t bytes) {
  call([&] { memory_limit = bytes; });
}

int64_t cuda_double_bytes_in_use() {
  size_t bytes = 0;
  call([&] { bytes = bytes_in_use(); });
  return static_cast<int64_t>(bytes);
}

void cuda_double_fail_allocation_after(int64_t count) {
  call([&] { allocations_until_failure = count; });
}
