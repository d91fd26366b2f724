#include "runtime/world/measure/device_timing.hpp"

#include <algorithm>
#include <chrono>
#include <random>

#include "kernels/common/spoil.hpp"
#include "runtime/plan/gemm_planner.hpp"

namespace ferry {
namespace {

constexpr double kLongestGemm = 20e-3;  // as assumed; longer ones are not timed
constexpr std::chrono::milliseconds kTimeForGemms{1000};

// The smallest first.
std::vector<TimedShape> samples_for(double flops) {
  std::vector<TimedShape> all = timed_shapes();
  while (all.size() > 1 && all.back().flop() > kLongestGemm * flops) all.pop_back();
  return all;
}

class GemmTimer {
 public:
  GemmTimer(const World& world, std::span<const TimedShape> samples, double flops)
      : world_(world), device_(world.device), flops_(flops) {
    for (const TimedShape& sample : samples) {
      input_bytes_ = std::max(input_bytes_, kElement * std::max(sample.m, sample.n) * sample.k);
      output_bytes_ = std::max(output_bytes_, kElement * sample.m * sample.n);
    }
    memory_ = device_.allocate(input_bytes_ + output_bytes_);
    fill();
  }

  // Half of the input goes over the other half, which leaves it as random as it was.
  double memory_bytes_per_second() const {
    const size_t half = input_bytes_ / 2;
    const Copy copy{memory_->data() + half, memory_->data(), half, 1, half, half};
    return static_cast<double>(input_bytes_) /
           device_.time(2, [&](Stream stream, int /*turn*/) { device_.copy(copy, stream); });
  }

  double own(const TimedShape& sample) const {
    const DeviceTraits& traits = device_.traits();
    const Plan plan = plan_lone_gemm(sample.m, sample.n, sample.k, traits.kernels, traits.units);
    const Schedule& schedule = *plan.ranks.front().tiled_gemm()->schedule;
    return device_.time(turns(sample), [&](Stream stream, int turn) {
      const Multiplication call = operands(sample, turn);
      device_.gemm({.input = call.a,
                    .gathered = {.dtype = FERRY_BF16},
                    .pairs = {Pair::of(call.b, call.c)},
                    .b_dtype = FERRY_BF16,
                    .c_dtype = FERRY_BF16,
                    .b_layout = call.b_layout,
                    .workers = plan.workers,
                    .watch = world_.watch(),
                    .schedule = schedule,
                    .ranks = 1},
                   stream);
    });
  }

  double vendor(const TimedShape& sample) const {
    VendorGemm& library = world_.gemms->vendor();
    library.ready(operands(sample, 0));
    return device_.time(turns(sample), [&](Stream stream, int turn) {
      library.multiply(operands(sample, turn), stream);
    });
  }

 private:
  static constexpr size_t kElement = sizeof(uint16_t);

  // Tensor cores take more power on real data than on zeros, and so run at a lower clock.
  void fill() const {
    std::vector<uint16_t> values(1 << 18 | 296);  // no two rows of a tile are alike
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): any values do
    for (uint16_t& bits : values)
      bits = (random() & 0x81FF) | 0x3E00;  // from 1/8 to 2, with a sign
    size_t filled = values.size() * kElement;
    device_.upload(memory_->data(), values.data(), filled);
    for (; filled < input_bytes_; filled *= 2) {
      device_.copy_bytes(memory_->data() + filled, memory_->data(),
                         std::min(filled, input_bytes_ - filled), device_.own_stream());
    }
    device_.synchronize(device_.own_stream());
  }

  int turns(const TimedShape& sample) const {
    constexpr double kEnough = 200e-6;
    return static_cast<int>(std::clamp(kEnough * flops_ / sample.flop(), 1.0, 12.0));
  }

  // Each turn has another B, as the layers of a model do: it is not in the cache.
  Multiplication operands(const TimedShape& sample, int turn) const {
    const size_t b_bytes = kElement * sample.n * sample.k;
    std::byte* const end = memory_->data() + input_bytes_;
    return {
        .m = sample.m,
        .n = sample.n,
        .k = sample.k,
        .a = {end - kElement * sample.m * sample.k, sample.k, FERRY_BF16},
        .b = {memory_->data() + turn % (input_bytes_ / b_bytes) * b_bytes, sample.k, FERRY_BF16},
        .c = {end, sample.n, FERRY_BF16},
        .b_layout = FERRY_LAYOUT_NK};
  }

  const World& world_;
  Device& device_;
  double flops_;
  size_t input_bytes_ = 0, output_bytes_ = 0;
  std::shared_ptr<DeviceMemory> memory_;
};

}  // namespace

void time_device(const World& world, const Hardware& assumed, Measurements& measured) {
  Device& device = world.device;
  const SpoilArgs nothing{world.watch()};
  measured.launch_seconds =
      device.time(16, [&](Stream stream, int /*turn*/) { device.launch(&nothing, 1, stream); });

  const double flops = assumed.rates.gemm_flops / assumed.rates.units * device.traits().units;
  const std::vector<TimedShape> samples = samples_for(flops);
  const GemmTimer timer(world, samples, flops);
  measured.memory_bytes_per_second = timer.memory_bytes_per_second();

  const GemmChoice& gemms = assumed.gemms;
  const auto deadline = std::chrono::steady_clock::now() + kTimeForGemms;
  for (const TimedShape& sample : samples) {
    GemmTimes& times = measured.gemms[sample.weight][sample.rows];
    if (gemms.has_kernels) times.own = timer.own(sample);
    if (gemms.considers_vendor()) times.vendor = timer.vendor(sample);
    if (&sample != &samples.back() && std::chrono::steady_clock::now() < deadline) continue;
    if (times.own != 0) measured.compare(times.own, timer.own(sample));
    if (times.vendor != 0) measured.compare(times.vendor, timer.vendor(sample));
    break;
  }
}

}  // namespace ferry
