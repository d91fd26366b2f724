#include "engines/rocm/streams.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "engines/rocm/status.hpp"

namespace ferry::rocm {
namespace {

constexpr size_t kMarksKept = 16;  // beyond this, finished ones are reused

std::thread::id thread_of(hipStream_t stream) {
  return stream == hipStreamPerThread ? std::this_thread::get_id() : std::thread::id();
}

}  // namespace

OwnedStream make_stream(const Gpu& gpu, Priority priority) {
  const DeviceScope scope(gpu.ordinal);
  int lowest = 0, highest = 0;
  check(hipDeviceGetStreamPriorityRange(&lowest, &highest), "query stream priorities");
  hipStream_t stream = nullptr;
  const auto create = [&] {
    return hipStreamCreateWithPriority(&stream, hipStreamNonBlocking,
                                       priority == Priority::kHighest ? highest : lowest);
  };
  // ROCr builds its table of priorities on first use, with no lock. If two thread ranks get there
  // together, it is freed twice at exit. So the process's first stream is made alone.
  static std::once_flag first;
  std::optional<hipError_t> status;
  std::call_once(first, [&] { status = create(); });
  check(status ? *status : create(), "create a stream");
  return OwnedStream(stream);
}

int hardware_queues() {
  const char* text = std::getenv("GPU_MAX_HW_QUEUES");
  const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  return count > 0 ? static_cast<int>(lesser<long>(count, kMaxRanks)) : 4;
}

void check_stream(const Gpu& gpu, hipStream_t stream) {
  hipDevice_t owner = 0;
  if (!succeeded(hipStreamGetDevice(stream, &owner))) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the stream is not a live HIP stream");
  }
  if (owner != gpu.ordinal) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the stream belongs to HIP device {}; this rank is on {}",
         owner, gpu.ordinal);
  }
}

bool is_capturing(hipStream_t stream) {
  if (stream == nullptr) return false;  // asking would spoil a capture on another stream
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  check(hipStreamIsCapturing(stream, &status), "use the stream");
  return status != hipStreamCaptureStatusNone;
}

StreamLog::~StreamLog() {
  for (const Mark& mark : marks_) succeeded(hipEventDestroy(mark.event));
  if (fence_ != nullptr) succeeded(hipEventDestroy(fence_));
}

void StreamLog::note(hipStream_t stream, bool call) {
  const std::lock_guard lock(mutex_);
  if (is_capturing(stream)) {
    captured_ = true;
    return;
  }
  // Each call follows the one before, so one mark serves them all.
  auto mark = std::ranges::find_if(marks_, [&](const Mark& m) {
    return m.call == call && (call || (m.stream == stream && m.thread == thread_of(stream)));
  });
  if (mark == marks_.end() && marks_.size() >= kMarksKept) {
    mark = std::ranges::find_if(
        marks_, [](const Mark& m) { return !m.call && succeeded(hipEventQuery(m.event)); });
  }
  if (mark == marks_.end()) {
    hipEvent_t event = nullptr;
    check(hipEventCreateWithFlags(&event, hipEventDisableTiming | hipEventDisableSystemFence),
          "create an event");
    mark = marks_.insert(marks_.end(), {nullptr, {}, false, event});
  }
  check(hipEventRecord(mark->event, stream), "record an event on the stream");
  *mark = {stream, thread_of(stream), call, mark->event};
  marks_.splice(marks_.begin(), marks_, mark);
}

void StreamLog::follow_last_call(hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const auto last = std::ranges::find_if(marks_, &Mark::call);
  if (last == marks_.end() || (last->stream == stream && last->thread == thread_of(stream))) return;
  if (is_capturing(stream)) return;
  check(hipStreamWaitEvent(stream, last->event, 0), "order this call after the previous one");
}

void StreamLog::acquire(hipStream_t stream) {
  if (is_capturing(stream)) return;
  const std::lock_guard lock(mutex_);
  if (fence_ == nullptr) {
    check(hipEventCreateWithFlags(&fence_, hipEventDisableTiming), "create an event");
  }
  check(hipEventRecord(fence_, stream), "record an event on the stream");
}

void StreamLog::wait() noexcept {
  const std::lock_guard lock(mutex_);
  for (const Mark& mark : marks_) succeeded(hipEventSynchronize(mark.event));
  if (captured_) succeeded(hipDeviceSynchronize());  // a graph may run on any stream
}

}  // namespace ferry::rocm
