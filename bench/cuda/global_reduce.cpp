// The no-fence global reduce against the fenced form. The kernels do nothing else, and a sample is
// one graph of many launches.
#include "bench/cuda/global_reduce.hpp"

#include <random>

#include "bench/rows/rows.hpp"
#include "ferry/detail/global_reduce.hpp"

namespace ferry::bench {
namespace {

constexpr size_t kLaunches = 100;

class SumCase {
 public:
  SumCase(uint32_t blocks, uint32_t count)
      : blocks_(blocks),
        count_(count),
        per_version_(size_t{blocks} * count),
        expected_(size_t{kVersions} * count) {
    std::vector<float> terms(kVersions * per_version_);
    std::mt19937 random(blocks);
    for (size_t i = 0; i < terms.size(); ++i) {
      terms[i] = std::uniform_real_distribution<float>(-1, 1)(random);
      expected_[i / per_version_ * count + i % count] += terms[i];
    }
    stream_.copy(terms_.get(), terms.data(), terms.size() * sizeof(float));
    check(cudaMemsetAsync(state_.get(), 0, state_bytes(), stream_.get()));
    stream_.synchronize();
  }

  double compare(benchmark::State& state, const Sampling& sampling) const {
    const Graph fenced = capture(sum_with_fences), ferry = capture(sum_without_fence);
    const Timings timings = time_in_turns(
        sampling, {{"fenced", [&] { return time_checked("the fenced form", fenced); }},
                   {"ferry", [&] { return time_checked("Ferry", ferry); }}});
    state.counters["over_fenced"] = timings.ratio("ferry", "fenced");
    return report(state, timings, "ferry");
  }

 private:
  size_t state_bytes() const { return device::global_reduce_bytes<float>(blocks_, count_); }

  Graph capture(void (*sum)(const BlockSums&, const Stream&)) const {
    return stream_.capture([&] {
      for (size_t i = 0; i < kLaunches; ++i) {
        sum({blocks_, count_, state_.get(), terms_.get() + i % kVersions * per_version_,
             sums_.get() + i * count_},
            stream_);
      }
    });
  }

  // Both forms add in block order, so the sums are exactly the host's.
  double time_checked(const char* contender, const Graph& graph) const {
    std::vector<float> sums(kLaunches * count_);
    check(cudaMemsetAsync(sums_.get(), 0xFF, sums.size() * sizeof(float), stream_.get()));
    const double microseconds = stream_.time(graph);
    stream_.copy(sums.data(), sums_.get(), sums.size() * sizeof(float));
    stream_.synchronize();
    for (size_t i = 0; i < sums.size(); ++i) {
      const float expected = expected_[i % expected_.size()];
      if (sums[i] == expected) continue;
      fail_run("wrong result: {} gave {}, not {}, in launch {}", contender, sums[i], expected,
               i / count_);
    }
    return microseconds / kLaunches;
  }

  uint32_t blocks_, count_;
  size_t per_version_;
  std::vector<float> expected_;
  Stream stream_;
  DeviceArray<std::byte> state_ = allocate<std::byte>(state_bytes());
  DeviceArray<float> terms_ = allocate<float>(kVersions * per_version_);
  DeviceArray<float> sums_ = allocate<float>(kLaunches * count_);
};

}  // namespace

void add_global_reduce_rows(const Options& options) {
  for (const uint32_t blocks : {128, 1024}) {
    for (const uint32_t count : {1, 32}) {
      add_row(fmt::format("global-reduce/{}x{}", blocks, count),
              [&options, blocks, count](benchmark::State& state) {
                return SumCase(blocks, count).compare(state, options.sampling);
              });
    }
  }
}

}  // namespace ferry::bench
