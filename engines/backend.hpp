// The interface between the runtime and a back-end module. It is private: both sides come from one
// build. A back end is mechanism only. The runtime composes every operation from these calls:
//
//   begin_call  launch(enter, meet)  start(queues)  gemm  launch(close, leave)  join  end_call
//
// One thread at a time uses a Device, though not always the same one; the exceptions are wait(),
// synchronize(), check_stream() and run_aside(). A method leaves the thread's current vendor device
// as it found it. One that takes a Stream does not block on other ranks, allocates no device memory
// and can be captured in a graph (the host back end instead does the work before it returns).
// Failures are thrown as Error.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/shared_memory.hpp"
#include "engines/build_id.hpp"
#include "engines/command.hpp"
#include "engines/vendor_gemm.hpp"
#include "kernels/common/gemm.hpp"
#include "kernels/common/task.hpp"

namespace ferry {

using Stream = ferry_stream;

// Names a device whatever the process's visibility settings are. All zero for the host.
struct DeviceId {
  uint32_t pci_domain = 0;
  uint32_t pci_location = 0;  // bus << 8 | device << 3 | function, as the driver reports it
  uint32_t kfd_gpu_id = 0;
  std::array<uint8_t, 16> uuid{};

  auto operator<=>(const DeviceId&) const = default;
};

struct DeviceTraits {
  std::string name;
  int ordinal = 0;
  int visible_devices = 1;
  DeviceId id;
  bool is_host =
      false;      // its workgroups and engines are threads, and a call works before it returns
  int units = 1;  // compute units, or cores
  std::vector<GemmKernel> kernels;  // empty if only the vendor's GEMM runs on it
  uint64_t ticks_per_second = 1'000'000'000;
  int queues = 1;  // how many a rank should spread its peers over, if it has that many peers
  // For the planner's estimates where the topology knows no better.
  double link_bytes_per_second = 0;  // of one queue to a peer
  double chunk_seconds = 0;          // the fixed cost of one copy with its signal
  double unit_flops = 1e12;          // per second, of the vendor's GEMM on one unit
  std::string driver;                // with its version
  bool injects_faults = false;       // its queues misbehave on purpose, so they cannot be timed
  std::string architecture;          // keys the tuning table
  bool orders_graphs = true;         // a graph's calls follow those that were launched before it
  // A Stamp, or a Wait that is not on a gate, takes a compute unit, so a GEMM must leave some free.
  bool commands_need_units = false;
  // A running kernel that acquires sees what engines have written outside the heap too.
  bool coherent_outside_heap = true;
  bool tests_caches = false;           // it has Device::test_caches()
  bool times_rectangles = false;       // its engines may be slower on 2D copies than on linear ones
  std::vector<ferry_dtype> fp8_types;  // that its matrix units multiply, by whichever GEMM
};

// Lets another process map device memory. The runtime carries both parts to it.
struct MemoryHandle {
  FileDescriptor descriptor;  // optional
  std::array<std::byte, 128> bytes{};
};

// Memory that peers read and write, with signals in it: coherent enough for both. Thread ranks
// share one object, which may outlive the Device that made it. Other processes' mappings must stay
// valid after its owner has freed it.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual std::byte* data() const = 0;
  virtual MemoryHandle share() const = 0;
};

// The device's address of host memory, which its kernels and engines reach for as long as it lasts.
using Pin = std::shared_ptr<std::byte>;

// The destructor returns even if the engine is stuck.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual int peer() const = 0;                 // as in its options
  virtual std::string description() const = 0;  // its kind and engine; any fallback, and why
  // Whether a 2D copy costs as much as a separate copy of each row.
  virtual bool copies_row_by_row() const { return false; }
};

struct QueueOptions {
  int peer = 0;  // the rank that it mainly serves, though it must be able to reach any
  DeviceId peer_device;
  int engine = -1;         // the hardware engine that placement chose, or -1 for any
  int second_engine = -1;  // that shares its large copies; only for a queue that rounds alone use
  bool on_trial = false;   // no substitute will do: the queue is null if these cannot be had
};

struct Submission {
  Queue* queue;
  std::span<const Command> commands;  // the caller's; valid only during the call
};

inline std::vector<Queue*> queues_of(std::span<const Submission> submissions) {
  std::vector<Queue*> queues;
  queues.reserve(submissions.size());
  for (const Submission& submission : submissions) queues.push_back(submission.queue);
  return queues;
}

// Whether a running kernel that has cached some lines sees what engines then write to them. Writer
// w fills block w of `lines` with kFreshWord, and then raises signals[w]. All of it starts as zero.
struct CacheTest {
  static constexpr size_t kBlockBytes = 1024;
  static constexpr uint32_t kFreshWord = 0xF1E2D3C4;

  const std::byte* lines;
  const uint32_t* signals;
  uint64_t writers;                    // a bit for each; none if this rank only writes
  std::span<const Submission> writes;  // by this rank, whose queues are idle
  std::function<void()> barrier;       // of all ranks; it is called before and after the writes

  struct Verdict {
    uint64_t fresh = 0, stale = 0;  // writers; one in neither could not be tested
  };
};

// What a device learns once the ranks have met.
struct Membership {
  Watch watch;
  FaultPage* host_fault_page = nullptr;  // the host's address of watch.fault_page
  int ranks_on_device = 1;               // this rank included
  int ranks_in_context = 1;              // those of them that are threads of this process
  // Poisons the world, for faults that the host finds. Any thread may call it.
  std::function<void(ferry_status, const std::string&)> report_fault;
  // Moves the calling thread near the device. For engine and proxy threads.
  std::function<void()> bind_thread;
  bool peer_access = true;  // without it, a rank has one more queue, which waits for its peers
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceTraits& traits() const = 0;

  // ---- Set-up. These may block, but not on other ranks. ----

  // The memory need not be zeroed, and is aligned to 4 KiB.
  virtual std::shared_ptr<DeviceMemory> allocate(size_t bytes) = 0;
  // Makes a peer's memory reachable: that of another process, and that of a thread of this one.
  virtual std::shared_ptr<DeviceMemory> import(const MemoryHandle& handle, size_t bytes,
                                               const DeviceId& owner) = 0;
  virtual void attach(const DeviceMemory& memory, const DeviceId& owner) = 0;
  virtual Pin pin(const SharedMemory& memory) = 0;

  // Called once, with the control block initialised, before any queue is made. It loads every
  // kernel and whatever else a later call could block on, or refuses ranks that could not make
  // progress.
  virtual void prepare(const Membership& membership) = 0;
  // Called at most once, after prepare(). With `if_it_competes` it returns null where the library
  // would not run at its full speed. It throws the reason if the library cannot be had.
  virtual std::unique_ptr<VendorGemm> load_vendor_gemm(bool /*if_it_competes*/) {
    fail(FERRY_ERROR_UNSUPPORTED, "the back end knows no GEMM library");
  }
  virtual std::unique_ptr<Queue> create_queue(const QueueOptions& options) = 0;
  // Finds out by behaviour what carries these copies: FERRY_CARRIER_CU if any needs compute units.
  // No other rank of the world uses the device meanwhile.
  virtual ferry_carrier probe(Queue& queue, std::span<const Copy> copies) = 0;
  virtual CacheTest::Verdict test_caches(const CacheTest& /*test*/) { return {}; }
  // Makes an idle queue a kernel queue, for good: it is given to no other method afterwards.
  // Returns the device's address of what kernels post to, which lasts as long as the queue.
  // Destroying the queue waits for what kernels have posted, unless the world has a fault.
  virtual const KernelQueue* open_kernel_queue(Queue& queue) = 0;

  // The seconds that one of `turns` calls of enqueue(stream, turn) takes the device, in a row of
  // them. It may call each more than once. The work must wait for nothing but its own queues.
  using Turn = std::function<void(Stream, int)>;
  virtual double time(int turns, const Turn& enqueue) {
    double least = std::numeric_limits<double>::infinity();  // as the thread may lose its core
    for (int run = 0; run < 5; ++run) {
      const auto start = std::chrono::steady_clock::now();
      for (int turn = 0; turn < turns; ++turn) enqueue(own_stream(), turn);
      synchronize(own_stream());
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      least = std::min(least, taken.count());
    }
    return std::max(least, 1e-9) / turns;
  }

  // ---- Streams ----

  virtual Stream own_stream() = 0;
  virtual void synchronize(Stream stream) = 0;
  // Waits for all that the device has been given, before the world is freed. It does not throw.
  virtual void drain() noexcept = 0;

  // Runs a task that waits for nothing on one workgroup, beside all other work, and waits for it.
  virtual void run_aside(Task task) = 0;

  // The device's address for a caller's pointer, or null if its kernels cannot reach it.
  virtual void* resolve(const void* pointer) = 0;

  // Refuses a stream that cannot take this device's work. Returns whether it is being captured, as
  // begin_call() does.
  virtual bool check_stream(Stream) const { return false; }

  // Frame a collective call, and order it after the previous one if that was on another stream.
  // begin_call() refuses a stream that the call could not use, and the world then stays usable.
  virtual bool begin_call(Stream stream) = 0;
  virtual void end_call(Stream stream) = 0;

  // ---- Work in stream order ----

  // As ferry_copy(): the pointers are the caller's, and may be pageable.
  virtual void copy_bytes(void* to, const void* from, size_t bytes, Stream stream) = 0;
  // The same on own_stream(), and it waits. For set-up.
  void upload(void* to, const void* from, size_t bytes) {
    copy_bytes(to, from, bytes, own_stream());
    synchronize(own_stream());
  }
  // Between resolved addresses, of any alignment, by whatever is fastest.
  virtual void copy(const Copy& copy, Stream stream) = 0;
  // run_task() on `groups` workgroups.
  virtual void launch(Task task, int groups, Stream stream) = 0;
  // The same, where the next call is start(), arm(), join() or run(), whose launch it may share.
  virtual void launch_ahead(const RoundArgs& args, Stream stream) { launch(&args, 1, stream); }
  virtual void wait(const WaitArgs& args, Stream stream) { launch(&args, 1, stream); }
  // args.schedule has the tile of one of traits().kernels. Any shape and alignment must work.
  virtual void gemm(const GemmArgs& args, Stream stream) = 0;

  // Each queue runs its commands once the work now on the stream has finished and is visible to it.
  // Later work on the stream does not wait for them, and a Wait among them may depend on that work
  // or on other ranks: so this returns without waiting for ring space that only they would free.
  virtual void start(std::span<const Submission> submissions, Stream stream) = 0;
  // start(), in two halves, for commands with a Wait on a gate. Between them the caller enqueues
  // the kernels that open every gate, whatever happens; both get the same arguments. A back end
  // whose waits could block those kernels submits some or all commands only in the second half.
  // Other queues may be started and joined in between, but not these.
  virtual void arm(std::span<const Submission> submissions, Stream stream) {
    start(submissions, stream);
  }
  virtual void follow(std::span<const Submission> /*submissions*/, Stream /*stream*/) {}
  // More commands for those queues, after follow() and the kernels that open these gates.
  virtual void extend(std::span<const Submission> submissions, Stream stream) {
    start(submissions, stream);
  }
  // Later work on the stream waits, with the deadline, for all that these queues were given.
  virtual void join(std::span<Queue* const> queues, Stream stream) = 0;
  // For a GEMM that leaves the round, and queues that write only to the heaps.
  virtual void gemm_and_join(const GemmArgs& args, std::span<Queue* const> queues, Stream stream) {
    gemm(args, stream);
    if (!queues.empty()) join(queues, stream);
  }
  // The event that can stand in for a chunk's signal; null if the back end has none.
  virtual Event event(int /*chunk*/) const { return nullptr; }
  // Later work on the stream waits, with no deadline, for the Signal with this event that a queue
  // was given last.
  virtual void await_event(Event /*event*/, Stream /*stream*/) {}
  // start() and at once join(), for queues whose earlier work the stream has already joined.
  virtual void run(std::span<const Submission> submissions, Stream stream) {
    start(submissions, stream);
    join(queues_of(submissions), stream);
  }
};

struct DeviceOptions {
  int rank = 0;        // counted within its node
  int ordinal = 0;     // or FERRY_DEVICE_BY_RANK
  Settings& settings;  // the back end takes those that it knows
};

// A module exports `ferry_backend`, through FERRY_DEFINE_BACKEND. `open` throws
// FERRY_ERROR_UNSUPPORTED, with the reason, if the machine has no device that it can use.
struct Backend {
  const char* build_id;
  std::unique_ptr<Device> (*open)(const DeviceOptions& options);
};

#define FERRY_DEFINE_BACKEND(open) \
  extern "C" FERRY_API const ::ferry::Backend ferry_backend { FERRY_BUILD_ID, open }

}  // namespace ferry
