#include "cuda/runtime.h"

#include <algorithm>
#include <exception>

#include "base/fail.h"
#include "base/os/process.h"

namespace smalti::cuda {
namespace {

void check_allocation(cudaError_t status, size_t bytes, const char* kind) {
  if (status == cudaSuccess) return;
  check(status, fmt::format("allocate {:.1f} MB of {} memory", bytes / 1e6, kind).c_str());
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next user of this thread would find it
  const std::string message = fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw LimitError(message);
  throw GpuError(message);
}

int gpu_count() {
  static const int first_process = process_id();
  if (process_id() != first_process) {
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

DeviceMemory::DeviceMemory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  check_allocation(cudaMalloc(&block, std::max<size_t>(bytes, 1)), bytes, "GPU");
  block_.reset(block);
}

PinnedMemory::PinnedMemory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  check_allocation(cudaMallocHost(&block, std::max<size_t>(bytes, 1)), bytes, "pinned");
  block_.reset(block);
}

bool is_on_a_gpu(const void* address) {
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, address), "tell where an array lies");
  return attributes.type == cudaMemoryTypeDevice;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  stream_.reset(stream);
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, *this), "copy");
}

void Stream::fill(void* to, uint8_t value, size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(to, value, bytes, *this), "fill memory");
}

void Stream::wait() const { check(cudaStreamSynchronize(*this), "finish its work"); }

DrainOnError::DrainOnError(const Stream& stream)
    : stream_(stream), exceptions_(std::uncaught_exceptions()) {}

DrainOnError::~DrainOnError() {
  if (std::uncaught_exceptions() > exceptions_) cudaStreamSynchronize(stream_);
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDefault), "create an event");
  event_.reset(event);
}

void Event::record(const Stream& stream) const {
  check(cudaEventRecordWithFlags(event_.get(), stream, cudaEventRecordDefault), "record an event");
}

void Event::record_in_graph(const Stream& stream) const {
  check(cudaEventRecordWithFlags(event_.get(), stream, cudaEventRecordExternal), "record an event");
}

void Event::wait() const { check(cudaEventSynchronize(event_.get()), "finish its work"); }

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()), "time its work");
  return milliseconds / 1e3;
}

Graph::Graph(const Stream& stream, FunctionRef<void()> enqueue) {
  // Thread-local, so that other threads may go on allocating.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a capture");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();  // the stream is of no use until the capture has ended
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> description(captured);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "capture a graph");
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "instantiate a graph");
  graph_.reset(graph);
}

void Graph::launch(const Stream& stream) const {
  check(cudaGraphLaunch(graph_.get(), stream), "launch a graph");
}

}  // namespace smalti::cuda
