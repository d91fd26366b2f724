// The Platform of both vendors. The source that includes this has defined VENDOR(Name), which is
// cudaName or hipName, and in ferry::bench pin(), unpin() and kTicksPerSecond.
#pragma once

#include <stdexcept>

#include "bench/rows/copy/platform.hpp"

namespace ferry::bench {

inline constexpr int kLanes = 256;

template <typename Body>
__global__ __launch_bounds__(kLanes) void run_kernel(const Body body) {
  body({static_cast<int>(threadIdx.x), kLanes, static_cast<int>(blockIdx.x),
        static_cast<int>(gridDim.x)});
}

// Holds a stream for up to a tenth of a second. The host alone writes the word, which it advances
// once it has enqueued the work.
struct Hold {
  const uint32_t* releases;
  uint32_t so_far;

  FERRY_HD void operator()(const Thread& thread) const {
    const uint64_t deadline = now_ticks() + kTicksPerSecond / 10;
    while (thread.lane == 0 && load_relaxed(releases) == so_far && now_ticks() < deadline) relax(0);
  }
};

class GpuPlatform final : public Platform {
 public:
  GpuPlatform() {
    void* word = nullptr;
    check(pin(&word, sizeof(uint32_t)));
    releases_ = {static_cast<uint32_t*>(word), unpin};
    *releases_ = 0;
    VENDOR(Stream_t) stream = nullptr;
    check(VENDOR(StreamCreateWithFlags)(&stream, VENDOR(StreamNonBlocking)));
    side_ = {stream, [](auto* old) { static_cast<void>(VENDOR(StreamDestroy)(old)); }};
    load<Hold>();
    load_all(Kernel{});
  }

  std::string versions() const override {
    int driver = 0;
    int runtime = 0;
    check(VENDOR(DriverGetVersion)(&driver));
    check(VENDOR(RuntimeGetVersion)(&runtime));
    return "driver " + std::to_string(driver) + ", runtime " + std::to_string(runtime);
  }

  uint64_t grain() const override { return kLanes * sizeof(copy_detail::Vector); }

  void launch(const Kernel& kernel, int groups, ferry_stream stream) override {
    std::visit([&](const auto& body) { start(body, groups, stream); }, kernel);
  }

  double time(ferry_stream stream, const std::function<void()>& enqueue) override {
    const uint32_t so_far = *releases_;
    start(Hold{releases_.get(), so_far}, 1, stream);
    check(VENDOR(EventRecord)(start_.get(), static_cast<VENDOR(Stream_t)>(stream)));
    enqueue();
    check(VENDOR(EventRecord)(stop_.get(), static_cast<VENDOR(Stream_t)>(stream)));
    store_relaxed(releases_.get(), so_far + 1);
    check(VENDOR(EventSynchronize)(stop_.get()));
    float milliseconds = 0;
    check(VENDOR(EventElapsedTime)(&milliseconds, start_.get(), stop_.get()));
    return 1e3 * milliseconds;
  }

  ferry_stream side_stream() override { return side_.get(); }
  void launch_aside(const Kernel& kernel, int groups) override {
    launch(kernel, groups, side_.get());
  }
  void finish_aside() override { check(VENDOR(StreamSynchronize)(side_.get())); }

 private:
  template <typename Handle>
  using Owner = std::shared_ptr<std::remove_pointer_t<Handle>>;

  static void check(VENDOR(Error_t) error) {
    if (error != VENDOR(Success)) throw std::runtime_error(VENDOR(GetErrorString)(error));
  }

  static Owner<VENDOR(Event_t)> create_event() {
    VENDOR(Event_t) event = nullptr;
    check(VENDOR(EventCreate)(&event));
    return {event, [](auto* old) { static_cast<void>(VENDOR(EventDestroy)(old)); }};
  }

  // A kernel that is loaded at its first launch can wait for one that is waiting for it.
  template <typename Body>
  static void load() {
    VENDOR(FuncAttributes) attributes{};
    check(VENDOR(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(run_kernel<Body>)));
  }
  template <typename... Bodies>
  static void load_all(const std::variant<Bodies...>& /*kernel*/) {
    (load<Bodies>(), ...);
  }

  template <typename Body>
  static void start(const Body& body, int groups, ferry_stream stream) {
    run_kernel<<<groups, kLanes, 0, static_cast<VENDOR(Stream_t)>(stream)>>>(body);
    check(VENDOR(GetLastError)());
  }

  std::shared_ptr<uint32_t> releases_;
  Owner<VENDOR(Stream_t)> side_;
  Owner<VENDOR(Event_t)> start_ = create_event(), stop_ = create_event();
};

}  // namespace ferry::bench
