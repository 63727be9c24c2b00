#include "cuda/runtime.h"

#include <algorithm>
#include <exception>
#include <mutex>

#include "base/fail.h"
#include "base/os/process.h"

namespace smalti::cuda {
namespace {

void check_allocation(cudaError_t status, size_t bytes, const char* kind) {
  if (status == cudaSuccess) return;
  check(status, fmt::format("allocate {:.1f} MB of {} memory", bytes / 1e6, kind).c_str());
}

bool is_forked() {
  static const int first_process = process_id();
  return process_id() != first_process;
}

/// Recursive, as a capture ends by destroying its description.
std::recursive_mutex capturing;

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next user of this thread would find it
  const std::string message = fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw LimitError(message);
  throw GpuError(message);
}

int gpu_count() {
  if (is_forked()) {
    fail<UnsupportedError>(
        "the device \"cuda\" does not work in a process that was forked after its first use; start "
        "workers with spawn");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  fail<UnsupportedError>("the device \"cuda\" is not available: {}",
                         status == cudaErrorInsufficientDriver
                             ? "NVIDIA's driver is missing, or older than this build's CUDA"
                         : status == cudaSuccess ? "there is no GPU"
                                                 : cudaGetErrorString(status));
}

Current::Current(const Gpu& gpu) : ordinal_(gpu.ordinal) {
  if (const int count = gpu_count(); ordinal_ >= count) {
    fail<UnsupportedError>("the device \"cuda:{}\" is not available: the last GPU is cuda:{}",
                           ordinal_, count - 1);
  }
  check(cudaGetDevice(&previous_), "tell which GPU is current");
  check(cudaSetDevice(ordinal_), "start the GPU");
}

Current::~Current() {
  if (previous_ != ordinal_) cudaSetDevice(previous_);
}

int current_ordinal() {
  int ordinal = 0;
  cudaGetDevice(&ordinal);
  return ordinal;
}

void destroy_on(int ordinal, FunctionRef<void()> destroy) {
  if (is_forked()) return;
  const std::lock_guard lock(capturing);
  const int previous = current_ordinal();
  if (previous != ordinal) cudaSetDevice(ordinal);
  destroy();
  if (previous != ordinal) cudaSetDevice(previous);
}

DeviceMemory::DeviceMemory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  check_allocation(cudaMalloc(&block, std::max<size_t>(bytes, 1)), bytes, "GPU");
  adopt(block_, block);
}

PinnedMemory::PinnedMemory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  check_allocation(cudaMallocHost(&block, std::max<size_t>(bytes, 1)), bytes, "pinned");
  adopt(block_, block);
}

bool is_on_a_gpu(const void* address) {
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, address), "tell where an array lies");
  return attributes.type == cudaMemoryTypeDevice;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  adopt(stream_, stream);
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, *this), "copy");
}

void Stream::fill(void* to, uint8_t value, size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(to, value, bytes, *this), "fill memory");
}

// cudaStreamSynchronize would spin.
void Stream::wait() const {
  const DrainOnError drain(*this);
  drained_.record(*this);
  drained_.wait();
}

DrainOnError::DrainOnError(const Stream& stream)
    : stream_(stream), exceptions_(std::uncaught_exceptions()) {}

DrainOnError::~DrainOnError() {
  if (std::uncaught_exceptions() > exceptions_) cudaStreamSynchronize(stream_);
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync), "create an event");
  adopt(event_, event);
}

void Event::record(cudaStream_t stream, bool is_captured) const {
  const auto flags = is_captured ? cudaEventRecordExternal : cudaEventRecordDefault;
  check(cudaEventRecordWithFlags(event_.get(), stream, flags), "record an event");
}

void Event::wait() const { check(cudaEventSynchronize(event_.get()), "finish its work"); }

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()), "time its work");
  return milliseconds / 1e3;
}

Graph::Graph(const Stream& stream, Enqueue enqueue)
    : stream_(stream), enqueue_(std::move(enqueue)) {
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries && !graph_; ++tries) capture();
}

void Graph::capture() {
  const std::lock_guard lock(capturing);
  // Thread-local, so that other threads may go on allocating.
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "begin a capture");
  std::exception_ptr failure;
  try {
    enqueue_(/*is_captured=*/true);
  } catch (...) {
    failure = std::current_exception();  // the stream is of no use until the capture has ended
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_, &captured);
  Owned<cudaGraph_t, cudaGraphDestroy> description;
  adopt(description, captured);
  cudaGetLastError();
  if (status == cudaErrorStreamCaptureInvalidated) return;
  if (failure) std::rethrow_exception(failure);
  check(status, "capture a graph");
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "instantiate a graph");
  adopt(graph_, graph);
}

void Graph::launch() const {
  if (!graph_) return enqueue_(/*is_captured=*/false);
  check(cudaGraphLaunch(graph_.get(), stream_), "launch a graph");
}

}  // namespace smalti::cuda
