// Streams: the back end's own, and a record of the caller's.
#pragma once

#include <hip/hip_runtime_api.h>

#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "engines/rocm/gpu.hpp"

namespace ferry::rocm {

struct StreamDestroy {
  void operator()(hipStream_t stream) const { static_cast<void>(hipStreamDestroy(stream)); }
};
using OwnedStream = std::unique_ptr<ihipStream_t, StreamDestroy>;

// HIP shares a few hardware queues among all streams of one priority, and a kernel that waits
// holds up its whole hardware queue. These priorities keep clear of ordinary streams.
enum class Priority { kHighest, kLowest };
OwnedStream make_stream(const Gpu& gpu, Priority priority);

// How many streams of one priority are sure to run side by side.
int hardware_queues();

// HIP would run a kernel on whichever device the stream belongs to. The GPU must be current.
void check_stream(const Gpu& gpu, hipStream_t stream);

bool is_capturing(hipStream_t stream);

// Remembers where a rank's work ends on each stream, so that it can be awaited without waiting for
// the whole device, which other ranks may share. Thread-safe. The GPU must be current.
class StreamLog {
 public:
  StreamLog() = default;
  StreamLog(const StreamLog&) = delete;
  StreamLog& operator=(const StreamLog&) = delete;
  ~StreamLog();

  void note_work(hipStream_t stream) { note(stream, false); }
  void note_call(hipStream_t stream) { note(stream, true); }
  // Orders the stream after the latest noted call. A graph cannot depend on work outside it.
  void follow_last_call(hipStream_t stream);
  // Has the command processor acquire from the system, as HIP does after its own copies. Unlike a
  // kernel's acquire, that also drops the lines of ordinary device memory. A graph cannot hold it.
  void acquire(hipStream_t stream);
  void wait() noexcept;

 private:
  struct Mark {
    hipStream_t stream;
    std::thread::id thread;  // for the handle that means another stream on each thread
    bool call;
    hipEvent_t event;
  };
  void note(hipStream_t stream, bool call);

  std::mutex mutex_;
  std::list<Mark> marks_;  // the latest first
  hipEvent_t fence_ = nullptr;
  bool captured_ = false;
};

}  // namespace ferry::rocm
