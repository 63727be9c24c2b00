// Streams, copies, events and graphs.
#include <chrono>
#include <cstring>
#include <memory>
#include <set>
#include <utility>

#include "state.h"

using namespace cuda_double;

struct CUgraph_st {
  std::vector<Work> work;
};

struct CUgraphExec_st {
  std::vector<Work> work;
};

namespace {

struct Queue {
  /// Runs the work that was queued, up to and including the `count`th ever.
  void run_until(int64_t count) {
    if (done >= count) return;
    const DeviceAccess access;
    while (done < count) {
      const Work next = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      next();
    }
  }
  int64_t submitted() const { return done + std::ssize(waiting); }

  std::deque<Work> waiting;
  int64_t done = 0;
};

using Clock = std::chrono::steady_clock;
using Moment = std::optional<Clock::time_point>;

thread_local cudaStream_t capturing = nullptr;
std::set<cudaStream_t> all_capturing;
int64_t work_until_failure = -1;
int64_t captures_to_spoil = 0;

template <class T>
cudaError_t create(T** handle) {
  return call([&] {
    *handle = new T();
    ++counts.alive;
  });
}

template <class T>
cudaError_t destroy(T* handle) {
  return call([&] {
    delete handle;
    --counts.alive;
  });
}

}  // namespace

struct CUstream_st {
  int gpu = current_gpu;
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::optional<std::vector<Work>> captured;
  bool is_spoiled = false;
};

struct CUevent_st {
  int gpu = current_gpu;
  std::shared_ptr<Moment> reached = std::make_shared<Moment>();
  std::shared_ptr<Queue> queue;
  int64_t position = 0;
};

namespace cuda_double {

bool submit(cudaStream_t stream, Work work) {
  expect(stream != nullptr, "the default stream is used");
  expect(stream->gpu == current_gpu, "the stream is not the current GPU's");
  expect(work_until_failure-- != 0, "a failure was injected");
  if (stream->is_spoiled) throw SpoiledCapture();
  if (stream->captured) {
    expect(capturing == stream, "another thread is capturing this stream");
    stream->captured->push_back(std::move(work));
    return false;
  }
  stream->queue->waiting.push_back(std::move(work));
  return true;
}

void expect_no_capture() {
  if (capturing == nullptr) return;
  capturing->is_spoiled = true;
  throw Refusal("this is forbidden during a capture");
}

void spoil_captures() {
  for (cudaStream_t stream : all_capturing) stream->is_spoiled = true;
}

}  // namespace cuda_double

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, cudaStreamFlags /*flags*/) {
  return create(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  // Its work goes on after the call, when the memory for it may be gone.
  insist(stream->queue->waiting.empty(), "a stream is destroyed while it has work");
  return destroy(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    expect_no_capture();
    counts.spins += stream->queue->waiting.empty() ? 0 : 1;
    stream->queue->run_until(stream->queue->submitted());
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&] {
    const cudaMemoryType to_type = type_of(to, bytes);
    const cudaMemoryType from_type = type_of(from, bytes);
    expect(to_type != cudaMemoryTypeUnregistered && from_type != cudaMemoryTypeUnregistered,
           "a copy reaches beyond pinned and device memory");
    submit(stream, [=] { std::memcpy(to, from, bytes); });
    if (from_type == cudaMemoryTypeHost) counts.bytes_up += static_cast<int64_t>(bytes);
    if (to_type == cudaMemoryTypeHost) counts.bytes_down += static_cast<int64_t>(bytes);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return call([&] {
    expect(type_of(to, bytes) == cudaMemoryTypeDevice, "a fill reaches beyond device memory");
    submit(stream, [=] { std::memset(to, value, bytes); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, cudaEventFlags /*flags*/) {
  return create(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                     cudaEventRecordFlags flags) {
  return call([&] {
    expect(event->gpu == stream->gpu, "the event is another GPU's");
    expect((flags == cudaEventRecordExternal) == stream->captured.has_value(),
           "an event is external if and only if it is recorded in a capture");
    // Only the latest recording counts.
    auto reached = std::make_shared<Moment>();
    submit(stream, [reached] { *reached = Clock::now(); });
    *event = {event->gpu, reached, stream->queue, stream->queue->submitted()};
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] {
    expect_no_capture();
    if (event->queue) event->queue->run_until(event->position);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&] {
    const Moment first = *start->reached;
    const Moment second = *end->reached;
    if (!first || !second) throw Refusal("an event has not been reached");
    *milliseconds = std::chrono::duration<float, std::milli>(*second - *first).count();
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return call([&] {
    expect(capturing == nullptr && !stream->captured, "a capture is under way");
    stream->captured.emplace();
    all_capturing.insert(capturing = stream);
    if (captures_to_spoil-- > 0) spoil_captures();
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call([&] {
    expect(std::exchange(capturing, nullptr) == stream, "this thread is not capturing the stream");
    std::vector<Work> work = std::exchange(stream->captured, std::nullopt).value();
    *graph = nullptr;
    all_capturing.erase(stream);
    if (std::exchange(stream->is_spoiled, false)) {
      ++counts.spoiled_captures;
      throw SpoiledCapture();
    }
    *graph = new CUgraph_st{std::move(work)};
    ++counts.alive;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return call([&] {
    count_allocation();
    *executable = new CUgraphExec_st{graph->work};
    ++counts.alive;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    submit(stream, [all = executable->work] {
      for (const Work& work : all) work();
    });
    ++counts.graph_launches;
  });
}

void cuda_double_spoil_captures(int64_t count) {
  call([&] { captures_to_spoil = count; });
}

void cuda_double_fail_work_after(int64_t count) {
  call([&] { work_until_failure = count; });
}
