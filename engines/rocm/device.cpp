// The ROCm back end: one AMD GPU, or one partition of it.
#include <optional>

#include "engines/backend.hpp"
#include "engines/rocm/filler.hpp"
#include "engines/rocm/probe.hpp"
#include "engines/rocm/queue_factory.hpp"
#include "engines/rocm/status.hpp"
#include "engines/rocm/vendor/vendor.hpp"
#include "kernels/rocm/copy.hpp"
#include "kernels/rocm/gemm.hpp"
#include "kernels/rocm/gemm/estimates.hpp"
#include "kernels/rocm/tasks.hpp"

namespace ferry::rocm {
namespace {

// The rates are AMD's published figures for one engine and one link.
DeviceTraits describe(const Gpu& gpu) {
  const std::span<const GemmKernel> kernels = gemm_kernels(gpu.architecture);
  const std::span<const ferry_dtype> fp8_types = target_of(gpu.architecture)->fp8_types;
  const double rate = gpu.engines.gfx90a ? 32e9 : gpu.architecture == "gfx942" ? 46e9 : 60e9;
  int runtime = 0;
  check(hipRuntimeGetVersion(&runtime), "read its version");
  return {.name = gpu.name,
          .ordinal = gpu.ordinal,
          .visible_devices = gpu.visible,
          .id = gpu.id,
          .units = gpu.units,
          .kernels = {kernels.begin(), kernels.end()},
          .ticks_per_second = gpu.ticks_per_second,
          .queues = gpu.engines.xgmi > 0 ? 7 : 2,  // a GPU has at most seven neighbours
          .link_bytes_per_second = rate,
          .chunk_seconds = 5e-6,
          .unit_flops = kernels.front().flops,
          .driver = fmt::format("HIP {}", runtime),
          .architecture = gpu.architecture,
          .orders_graphs = false,
          .coherent_outside_heap = false,
          .tests_caches = true,
          .times_rectangles = true,
          .fp8_types = {fp8_types.begin(), fp8_types.end()}};
}

// Not every HIP call knows the legacy stream by its other name.
hipStream_t hip(Stream stream) {
  return stream == hipStreamLegacy ? nullptr : static_cast<hipStream_t>(stream);
}

size_t armable(const Submission& submission) {
  return static_cast<const EngineQueue*>(submission.queue)->armable(submission.commands);
}

class RocmDevice final : public Device {
 public:
  RocmDevice(const Gpu& gpu, const QueueSettings& settings, bool has_kernels)
      : context_{gpu},
        traits_(describe(gpu)),
        own_stream_(make_stream(gpu, Priority::kHighest)),
        queues_(context_, settings) {
    if (!has_kernels) traits_.kernels.clear();
    // The two kinds must not share measurements: neither engines nor 2D copies are timed here.
    if (settings.kind == QueueKind::kHsa) traits_.driver += ", HSA queues";
  }

  const DeviceTraits& traits() const override { return traits_; }

  std::shared_ptr<DeviceMemory> allocate(size_t bytes) override {
    return allocate_memory(context_.gpu, bytes);
  }
  std::shared_ptr<DeviceMemory> import(const MemoryHandle& handle, size_t,
                                       const DeviceId&) override {
    return import_memory(context_.gpu, handle);
  }
  void attach(const DeviceMemory& memory, const DeviceId&) override {
    attach_memory(context_.gpu, memory);
  }
  Pin pin(const SharedMemory& memory) override { return pin_memory(context_.gpu, memory); }

  void prepare(const Membership& membership) override {
    if (membership.ranks_in_context > hardware_queues()) {
      fail(
          FERRY_ERROR_UNSUPPORTED,
          "{0} ranks of this process share HIP device {1}, which runs only {2} streams at once, so "
          "they would wait for each other for ever. Set GPU_MAX_HW_QUEUES={0}",
          membership.ranks_in_context, traits_.ordinal, hardware_queues());
    }
    const DeviceScope scope(traits_.ordinal);
    context_.membership = membership;
    context_.setup_stream = make_stream(context_.gpu, Priority::kLowest);
    for (const auto load : {load_task_kernels, load_copy_kernels, load_queue_kernels,
                            load_filler_kernel, load_gemm_kernels}) {
      check(load(), fmt::format("load the kernels for {}", context_.gpu.architecture));
    }
    if (traits_.kernels.empty()) return;
    const size_t bytes = gemm_scratch_bytes(greater(traits_.units / membership.ranks_on_device, 1));
    gemm_scratch_ = allocate(bytes);
    gemm_device_ = {traits_.architecture, traits_.units, {gemm_scratch_->data(), bytes}};
  }

  std::unique_ptr<VendorGemm> load_vendor_gemm(bool if_it_competes) override {
    // The libraries' kernels are made for a whole GPU, and setting them up waits for other threads.
    const bool competes = context_.membership.ranks_in_context == 1;
    if (if_it_competes && !competes) return nullptr;
    return load_gemm_libraries(context_.gpu, context_.setup_stream.get(), competes);
  }

  std::unique_ptr<Queue> create_queue(const QueueOptions& options) override {
    const DeviceScope scope(traits_.ordinal);
    return queues_.create(options);
  }

  ferry_carrier probe(Queue& queue, std::span<const Copy> copies) override {
    const DeviceScope scope(traits_.ordinal);
    return probe_carrier(context_, static_cast<EngineQueue&>(queue), copies);
  }

  CacheTest::Verdict test_caches(const CacheTest& test) override {
    const DeviceScope scope(traits_.ordinal);
    return probe_caches(context_, test);
  }

  const KernelQueue* open_kernel_queue(Queue& queue) override {
    const DeviceScope scope(traits_.ordinal);
    return static_cast<EngineQueue&>(queue).open_kernel_queue();
  }

  Stream own_stream() override { return own_stream_.get(); }
  void synchronize(Stream stream) override {
    const DeviceScope scope(traits_.ordinal);
    check(hipStreamSynchronize(hip(stream)), "wait for the stream");
  }
  void drain() noexcept override {
    const DeviceScope scope(traits_.ordinal);
    context_.log.wait();
    succeeded(hipStreamSynchronize(own_stream_.get()));
  }

  void run_aside(Task task) override {
    const DeviceScope scope(traits_.ordinal);
    check(launch_task(task, 1, context_.setup_stream.get()), "launch a kernel");
    synchronize(context_.setup_stream.get());
  }

  void* resolve(const void* pointer) override {
    const DeviceScope scope(traits_.ordinal);
    return resolve_pointer(context_.gpu, pointer);
  }

  bool check_stream(Stream stream) const override {
    const DeviceScope scope(traits_.ordinal);
    rocm::check_stream(context_.gpu, hip(stream));
    return is_capturing(hip(stream));
  }
  bool begin_call(Stream stream) override {
    const DeviceScope scope(traits_.ordinal);
    const bool captured = check_stream(stream);
    context_.log.follow_last_call(hip(stream));
    in_call_ = true;
    return captured;
  }
  void end_call(Stream stream) override {
    const DeviceScope scope(traits_.ordinal);
    in_call_ = false;
    context_.log.note_call(hip(stream));
  }

  // HIP's own copies wait for the stream in a ring that the whole process shares, so they are the
  // last resort.
  void copy_bytes(void* to, const void* from, size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const Copy resolved{resolve(to), resolve(from), bytes, 1, bytes, bytes};
    if (resolved.to != nullptr && resolved.from != nullptr) return copy(resolved, stream);
    enqueue(stream,
            [&] { check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, hip(stream)), "copy"); });
  }
  void copy(const Copy& copy, Stream stream) override {
    const CopyArgs args{copy.to,     copy.from,     copy.width,
                        copy.height, copy.to_pitch, copy.from_pitch};
    enqueue(stream, [&] { check(launch_copy(args, traits_.units, hip(stream)), "start a copy"); });
  }
  void launch(Task task, int groups, Stream stream) override {
    enqueue(stream, [&] { check(launch_task(task, groups, hip(stream)), "launch a kernel"); });
  }
  void launch_ahead(const RoundArgs& args, Stream) override { ahead_ = args; }
  void wait(const WaitArgs& args, Stream stream) override {
    const DeviceScope scope(traits_.ordinal);
    check(launch_task(&args, 1, hip(stream)), "start a wait");
    context_.log.acquire(hip(stream));
    context_.log.note_work(hip(stream));
  }
  void gemm(const GemmArgs& args, Stream stream) override {
    enqueue(stream, [&] { check(launch_gemm(args, gemm_device_, hip(stream)), "start the GEMM"); });
  }

  void gemm_and_join(const GemmArgs& args, std::span<Queue* const> queues, Stream stream) override {
    if (queues.size() > Joins::kCapacity) return Device::gemm_and_join(args, queues, stream);
    enqueue(stream, [&] {
      const bool captured = is_capturing(hip(stream));
      Joins joins;
      for (Queue* queue : queues) joins.push(static_cast<EngineQueue*>(queue)->turn(captured));
      check(launch_gemm(args, gemm_device_, hip(stream), joins), "start the GEMM");
    });
  }

  void start(std::span<const Submission> submissions, Stream stream) override {
    start_and_join(submissions, {}, stream);
  }
  // What might not find room behind a closed gate waits for follow().
  void arm(std::span<const Submission> submissions, Stream stream) override {
    std::vector<Submission> heads(submissions.begin(), submissions.end());
    for (Submission& head : heads) head.commands = head.commands.first(armable(head));
    start(heads, stream);
  }
  void follow(std::span<const Submission> submissions, Stream stream) override {
    std::vector<Submission> tails;
    for (const Submission& whole : submissions) {
      const std::span<const Command> tail = whole.commands.subspan(armable(whole));
      if (!tail.empty()) tails.push_back({whole.queue, tail});
    }
    if (!tails.empty()) start(tails, stream);
  }
  void join(std::span<Queue* const> queues, Stream stream) override {
    start_and_join({}, queues, stream);
  }
  void run(std::span<const Submission> submissions, Stream stream) override {
    start_and_join(submissions, queues_of(submissions), stream);
  }

 private:
  void start_and_join(std::span<const Submission> submissions, std::span<Queue* const> joined,
                      Stream stream) {
    enqueue(stream, [&] {
      Launcher launcher(std::exchange(ahead_, {}).value_or(RoundArgs{context_.membership.watch}),
                        hip(stream));
      for (const auto& [queue, commands] : submissions) {
        static_cast<EngineQueue*>(queue)->start(commands, launcher);
      }
      for (Queue* queue : joined) static_cast<EngineQueue*>(queue)->join(launcher);
      launcher.flush();
      if (!joined.empty()) context_.log.acquire(hip(stream));  // copies may land outside the heap
    });
  }

  // Within a call, its end stands for all of its work.
  template <typename Work>
  void enqueue(Stream stream, Work work) {
    const DeviceScope scope(traits_.ordinal);
    work();
    if (!in_call_) context_.log.note_work(hip(stream));
  }

  Context context_;
  DeviceTraits traits_;
  OwnedStream own_stream_;
  QueueFactory queues_;
  std::shared_ptr<DeviceMemory> gemm_scratch_;
  GemmDevice gemm_device_{};
  std::optional<RoundArgs> ahead_;
  bool in_call_ = false;
};

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  const Gpu gpu = find_gpu(options);
  const bool has_kernels = options.settings.take_number("gemm_kernels", 0, 1) != 0U;
  return std::make_unique<RocmDevice>(gpu, take_queue_settings(options.settings), has_kernels);
}

}  // namespace
}  // namespace ferry::rocm

FERRY_DEFINE_BACKEND(ferry::rocm::open_device);
