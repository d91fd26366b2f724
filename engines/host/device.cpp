// The host back end: this machine's memory and cores, standing in for one device that every rank
// shares. There are no streams; each call does its work on the calling thread.
#include <sched.h>

#include <cstring>
#include <set>

#include "engines/backend.hpp"
#include "engines/host/openblas.hpp"
#include "engines/host/queue.hpp"
#include "kernels/host/gemm.hpp"
#include "kernels/host/tasks.hpp"

namespace ferry::host {
namespace {

class HostMemory final : public DeviceMemory {
 public:
  explicit HostMemory(size_t bytes) : memory_(bytes) {}
  HostMemory(const FileDescriptor& descriptor, size_t bytes) : memory_(descriptor, bytes) {}

  std::byte* data() const override { return memory_.data(); }
  MemoryHandle share() const override { return {memory_.descriptor().duplicate()}; }

 private:
  SharedMemory memory_;
};

// A queue that its device can find, in order to drain it.
class ListedQueue final : public EngineQueue {
 public:
  ListedQueue(std::set<EngineQueue*>& list, const Membership& membership, int peer,
              const FaultInjection& injection, uint64_t ring_bytes)
      : EngineQueue(membership, peer, injection, ring_bytes), list_(list) {
    list_.insert(this);
  }
  ~ListedQueue() override { list_.erase(this); }

 private:
  std::set<EngineQueue*>& list_;
};

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return greater<int>(std::thread::hardware_concurrency(), 1);
}

class HostDevice final : public Device {
 public:
  explicit HostDevice(const DeviceOptions& options)
      : traits_{.name = "CPU",
                .is_host = true,
                .units = usable_cores(),
                .kernels = Gemm::kernels(),
                .queues = 2,
                .link_bytes_per_second = 5e9,
                .chunk_seconds = 5e-6,
                .unit_flops = 50e9,
                .driver = "no driver",
                .architecture = "host",
                .fp8_types = {FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2}},
        ring_bytes_(options.settings.take_ring_bytes().value_or(kDefaultRingBytes)) {
    if (const uint64_t seed = options.settings.take_number("hostile", 0, UINT64_MAX).value_or(0)) {
      std::seed_seq mixed{sdma::low(seed), sdma::high(seed), sdma::low(options.rank)};
      queue_seeds_.emplace(mixed);
    }
    if (options.settings.take_number("gemm_kernels", 0, 1) == 0U) traits_.kernels.clear();
    injection_.stall_after = options.settings.take_number("stall_after", 0, UINT64_MAX);
    injection_.fail_after = options.settings.take_number("fail_after", 0, UINT64_MAX);
    injection_.lose_after = options.settings.take_number("lose_after", 0, UINT64_MAX);
    traits_.injects_faults =
        queue_seeds_ || injection_.stall_after || injection_.fail_after || injection_.lose_after;
  }

  const DeviceTraits& traits() const override { return traits_; }

  std::shared_ptr<DeviceMemory> allocate(size_t bytes) override {
    return std::make_shared<HostMemory>(bytes);
  }
  std::shared_ptr<DeviceMemory> import(const MemoryHandle& handle, size_t bytes,
                                       const DeviceId&) override {
    return std::make_shared<HostMemory>(handle.descriptor, bytes);
  }
  void attach(const DeviceMemory&, const DeviceId&) override {}
  Pin pin(const SharedMemory& memory) override { return {Pin(), memory.data()}; }

  void prepare(const Membership& membership) override { membership_ = membership; }
  std::unique_ptr<VendorGemm> load_vendor_gemm(bool if_it_competes) override {
    if (if_it_competes) return nullptr;  // it is never the faster one
    return make_openblas(queue_seeds_ && !traits_.kernels.empty());
  }
  std::unique_ptr<Queue> create_queue(const QueueOptions& options) override {
    if (queue_seeds_) injection_.hostile_seed = (*queue_seeds_)();
    return std::make_unique<ListedQueue>(queues_, membership_, options.peer, injection_,
                                         ring_bytes_);
  }
  // There is nothing to find out: a queue has no way to copy but its engine thread.
  ferry_carrier probe(Queue&, std::span<const Copy>) override { return FERRY_CARRIER_ENGINE; }
  const KernelQueue* open_kernel_queue(Queue& queue) override {
    return static_cast<EngineQueue&>(queue).open_kernel_queue();
  }

  Stream own_stream() override { return nullptr; }
  void synchronize(Stream) override {}
  void drain() noexcept override {
    for (EngineQueue* queue : queues_) queue->finish();
  }
  void run_aside(Task task) override { run_groups(task, 1); }
  void* resolve(const void* pointer) override { return const_cast<void*>(pointer); }
  bool begin_call(Stream) override { return false; }
  // After a fault, a kernel queue may still hold copies of the caller's memory.
  void end_call(Stream) override {
    if (!has_failed(membership_.watch)) return;
    for (EngineQueue* queue : queues_) queue->stop();
  }

  void copy_bytes(void* to, const void* from, size_t bytes, Stream) override {
    if (bytes != 0) std::memmove(to, from, bytes);
  }
  void copy(const Copy& copy, Stream) override {
    for (uint64_t y = 0; y < copy.height; ++y) {
      std::memmove(static_cast<std::byte*>(copy.to) + y * copy.to_pitch,
                   static_cast<const std::byte*>(copy.from) + y * copy.from_pitch, copy.width);
    }
  }
  void launch(Task task, int groups, Stream) override { run_groups(task, groups); }
  void gemm(const GemmArgs& args, Stream) override { gemm_.run(args); }

  void start(std::span<const Submission> submissions, Stream) override {
    for (const auto& [queue, commands] : submissions) {
      static_cast<EngineQueue*>(queue)->submit(commands);
    }
  }
  void join(std::span<Queue* const> queues, Stream) override {
    for (Queue* queue : queues) static_cast<EngineQueue*>(queue)->finish();
  }

 private:
  DeviceTraits traits_;
  uint64_t ring_bytes_;
  FaultInjection injection_;
  std::optional<std::mt19937_64> queue_seeds_;
  Membership membership_{};
  std::set<EngineQueue*> queues_;
  Gemm gemm_;
};

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  return std::make_unique<HostDevice>(options);
}

}  // namespace
}  // namespace ferry::host

FERRY_DEFINE_BACKEND(ferry::host::open_device);
