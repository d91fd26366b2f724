#include "engines/cuda/proxy_queue.hpp"

#include "engines/cuda/memory.hpp"
#include "engines/cuda/queue.hpp"

namespace ferry::cuda {
namespace {

// Longer than most GEMMs, so that the thread is awake for the last tile of one.
constexpr std::chrono::milliseconds kSpinTime{10};

// Two laps below the wrap, so that every short run crosses it.
constexpr uint32_t kFirstTicket = 0U - 2 * Request::kSlots;
static_assert(Request::parity(kFirstTicket) == Request::parity(0));

KernelQueue* allocate_kernel_queue() {
  void* memory = nullptr;
  check(cudaMalloc(&memory, sizeof(KernelQueue)), "allocate a kernel queue");
  return static_cast<KernelQueue*>(memory);
}

}  // namespace

std::unique_ptr<Proxy> make_proxy(CUcontext context, const Membership& membership) {
  const auto on_start = [context, bind_thread = membership.bind_thread] {
    if (bind_thread) bind_thread();
    // Should either fail, so does the first request, with a report.
    cuCtxSetCurrent(context);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // others' captures forbid nothing
    cuThreadExchangeStreamCaptureMode(&mode);
  };
  return std::make_unique<Proxy>(on_start, kSpinTime);
}

ProxyQueue::ProxyQueue(CUcontext context, const Membership& membership, Proxy& proxy, int peer,
                       cudaStream_t stream)
    : context_(context),
      membership_(membership),
      proxy_(proxy),
      peer_(peer),
      stream_(stream),
      pin_(pin_memory(context, slots_)),
      kernel_queue_(allocate_kernel_queue(), {context}),
      reader_(*new (slots_.data()) RequestSlots{}, kernel_queue_.get(), kFirstTicket) {
  const KernelQueue initial{.requests = reinterpret_cast<Request*>(pin_.get()),
                            .finished = {kFirstTicket},
                            .tickets = kFirstTicket};
  // The signal changes nothing. It has the driver set up what it needs before any kernel waits.
  const std::array<Command, 2> commands{
      Copy{kernel_queue_.get(), &initial, sizeof initial, 1, sizeof initial, sizeof initial},
      Signal{kernel_queue_->finished, kFirstTicket}};
  enqueue_commands(membership.watch, commands, stream);
  check(cudaStreamSynchronize(stream), "set up a kernel queue");
  proxy_.add(*this);
  proxy_.wake();
}

ProxyQueue::~ProxyQueue() {
  proxy_.remove(*this);
  const Scope scope(context_);
  while (pump() == Proxy::Activity::kProgress) {
  }
  cudaStreamSynchronize(stream_);
}

Proxy::Activity ProxyQueue::pump() noexcept {
  // Every kernel's wait ends on the poison, after which its memory may be freed.
  if (load_relaxed(&membership_.host_fault_page->poison) != 0) return Proxy::Activity::kIdle;
  try {
    const auto commands = reader_.take();
    if (!commands) return Proxy::Activity::kWaiting;
    enqueue_commands(membership_.watch, *commands, stream_);
    return Proxy::Activity::kProgress;
  } catch (const std::exception& error) {
    membership_.report_fault(FERRY_ERROR_SYSTEM,
                             fmt::format("the kernel queue from rank {} to rank {} failed: {}",
                                         membership_.watch.rank, peer_, error.what()));
    return Proxy::Activity::kIdle;
  }
}

}  // namespace ferry::cuda
