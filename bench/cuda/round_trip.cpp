// A kernel's round trip through a copy from pinned host memory, by Ferry and by bare driver calls.
#include <cudaTypedefs.h>

#include <atomic>
#include <chrono>

#include "bench/cuda/data.hpp"
#include "bench/cuda/timing.hpp"
#include "bench/cuda/trips.hpp"
#include "bench/harness/world.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

constexpr size_t kSourceValues = kTripSources * kTripBytes / sizeof(uint16_t);
constexpr size_t kLandingValues = kTrips * kTripBytes / sizeof(uint16_t);

std::byte* as_bytes(uint16_t* values) { return reinterpret_cast<std::byte*>(values); }

// cuStreamWaitValue32() or cuStreamWriteValue32(). It is looked up, so that the program starts
// without a driver.
class WordCall {
 public:
  explicit WordCall(const char* name) : name_(name) {
    check(cudaGetDriverEntryPointByVersion(name, &function_, 12000, cudaEnableDefault));
    if (function_ == nullptr) fail_run("the driver lacks {}", name);
  }

  void operator()(const Stream& stream, uint32_t* word, uint32_t value) const {
    const CUresult result = reinterpret_cast<PFN_cuStreamWriteValue32_v11070>(function_)(
        stream.get(), reinterpret_cast<CUdeviceptr>(word), value, 0);
    if (result == CUDA_SUCCESS) return;
    fail_run("CUDA: error {}, in {}", static_cast<int>(result), name_);
  }

 private:
  const char* name_;
  void* function_ = nullptr;
};

// Both sides copy between the same buffers, whose contents change in every round.
class RoundTrips {
 public:
  RoundTrips(const Options& options, const Variant& variant, bool kernel_queues, bool after_idling)
      : world_({.ranks = 2,
                .backend = "cuda",
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes = heap_for(kTripSources * kTripBytes),
                .settings = variant.settings.c_str(),
                .passive_peers = 1,
                .kernel_queues = kernel_queues}),
        block_(as_bytes(world_.allocate<uint16_t>(kSourceValues))),
        source_(world_.on_rank(1, block_)),
        after_idling_(after_idling) {
    check(ferry_signals_create(world_.get(), 1, &signals_));
    check(ferry_world_get_handle(world_.get(), FERRY_HANDLE_LAYOUT, block_, signals_, &handle_));
    StreamHold::load();
    load_trip_kernels();
  }

  double triggered(benchmark::State& state, const Sampling& sampling, bool from_graph) {
    ferry_triggered* const plan = create_plan();
    const auto enqueue = [&] {
      check(ferry_triggered_begin(plan, stream_.get()));
      launch_triggered_trips(trips(), handle_, stream_);
      check(ferry_finish(world_.get(), stream_.get()));
    };
    const Graph graph = from_graph ? stream_.capture(enqueue) : nullptr;
    const auto by_ferry = [&] {
      start_.hold(stream_);
      from_graph ? stream_.replay(graph) : enqueue();
      start_.release();
    };
    return compare(state, sampling, by_ferry, [&] { queue_bare(); });
  }

  double proxied(benchmark::State& state, const Sampling& sampling) {
    uint32_t made = 0;
    const auto by_ferry = [&] {
      launch_proxied_trips(trips(), handle_, made, stream_);
      made += kTrips;
    };
    return compare(state, sampling, by_ferry, [&] { serve_bare(); });
  }

 private:
  using Round = std::function<void()>;

  Trips trips() const {
    return {as_bytes(expected_.get()), as_bytes(landing_.get()), report_.get(), after_idling_};
  }

  ferry_triggered* create_plan() const {
    std::array<ferry_triggered_transfer, kTrips> transfers{};
    for (int trip = 0; trip < kTrips; ++trip) {
      transfers[trip] = {.size = sizeof(ferry_triggered_transfer),
                         .peer = 1,
                         .get = 1,
                         .gate = trip,
                         .announce = 1,
                         .arrival = trip,
                         .to = trips().landing + landing_offset(trip),
                         .from = block_ + source_offset(trip),
                         .width = kTripBytes};
    }
    ferry_triggered* plan = nullptr;
    check(ferry_triggered_create(world_.get(), transfers.data(), kTrips, &plan));
    return plan;
  }

  void copy_and_answer(int trip) const {
    copies_.copy(trips().landing + landing_offset(trip), source_ + source_offset(trip), kTripBytes);
    write_word_(copies_, answer_.get(), trip + 1);
  }

  // The kernel is launched first: a stream's wait has no deadline, and only the kernel ends it.
  void queue_bare() {
    start_.hold(stream_);
    launch_bare_trips(trips(), gate_.get(), answer_.get(), stream_);
    for (int trip = 0; trip < kTrips; ++trip) {
      wait_for_word_(copies_, gate_.get(), trip + 1);
      copy_and_answer(trip);
    }
    start_.release();
  }

  // This thread is the proxy. It does not yield, so that the baseline is the fastest one.
  void serve_bare() const {
    const std::atomic_ref requests(*requests_);
    requests = 0;
    launch_bare_trips(trips(), requests_.get(), answer_.get(), stream_);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    for (uint32_t trip = 0; trip < kTrips; ++trip) {
      for (uint32_t polls = 1; requests.load(std::memory_order_acquire) <= trip; ++polls) {
        if (polls % 65536 == 0 && std::chrono::steady_clock::now() > deadline) return;
      }
      copy_and_answer(static_cast<int>(trip));
    }
  }

  double time_checked(const char* contender, const Round& round) {
    fill_uniform(FERRY_BF16, expected_.get(), kSourceValues, ++seed_, stream_);
    stream_.copy(source_, expected_.get(), kTripSources * kTripBytes);
    poison(landing_.get(), kLandingValues, stream_);
    for (uint32_t* word : {gate_.get(), answer_.get()}) {
      check(cudaMemsetAsync(word, 0, sizeof *word, stream_.get()));
    }
    stream_.synchronize();
    *report_ = {};
    round();
    check(ferry_synchronize(world_.get(), stream_.get()));
    copies_.synchronize();
    if (report_->completed == kTrips && report_->wrong == 0) return report_->microseconds;
    fail_run("wrong result: {} completed {} of {} trips, {} wrongly", contender, report_->completed,
             kTrips, report_->wrong);
  }

  double compare(benchmark::State& state, const Sampling& sampling, const Round& by_ferry,
                 const Round& bare) {
    const Timings timings =
        time_in_turns(sampling, {{"bare", [&] { return time_checked("the bare calls", bare); }},
                                 {"ferry", [&] { return time_checked("Ferry", by_ferry); }}});
    state.counters["over_bare"] = timings.ratio("ferry", "bare");
    state.SetLabel(fmt::format("{} KiB, {} trips a round", kTripBytes >> 10, kTrips));
    return report(state, timings, "ferry");
  }

  Stream stream_, copies_;
  StreamHold start_;
  WordCall wait_for_word_{"cuStreamWaitValue32"}, write_word_{"cuStreamWriteValue32"};
  DeviceArray<uint16_t> expected_ = allocate<uint16_t>(kSourceValues);
  DeviceArray<uint16_t> landing_ = allocate<uint16_t>(kLandingValues);
  DeviceArray<uint32_t> gate_ = allocate<uint32_t>(1), answer_ = allocate<uint32_t>(1);
  DeviceArray<uint32_t> requests_ = allocate_pinned<uint32_t>(1);
  DeviceArray<TripReport> report_ = allocate_pinned<TripReport>(1);
  World world_;  // frees the signals and the plan
  std::byte *block_, *source_;
  bool after_idling_;
  ferry_signals* signals_ = nullptr;
  ferry_handle handle_{};
  uint64_t seed_ = 0;
};

}  // namespace

void add_round_trip_rows(const Options& options) {
  for (const Variant& variant : options.variants) {
    for (const bool idle : {false, true}) {
      const std::string suffix = (idle ? "/after-idling" : "") + variant.suffix;
      add_row("round-trip/triggered" + suffix, [&, idle](benchmark::State& state) {
        return RoundTrips(options, variant, false, idle).triggered(state, options.sampling, true);
      });
      add_row("round-trip/triggered-eager" + suffix, [&, idle](benchmark::State& state) {
        return RoundTrips(options, variant, false, idle).triggered(state, options.sampling, false);
      });
      add_row("round-trip/proxy" + suffix, [&, idle](benchmark::State& state) {
        return RoundTrips(options, variant, true, idle).proxied(state, options.sampling);
      });
    }
  }
}

}  // namespace ferry::bench
