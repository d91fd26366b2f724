// What an eager AG-GEMM at 8 ranks costs the CPU: the time until the call returns, on an idle
// stream.
//
// With passive peers one rank plans for itself and pulls. Real ranks each plan and check all eight,
// and push. Here they share device 0, and one thread calls for each in turn, so that no call waits
// for another inside the driver.
#include <algorithm>

#include "bench/cuda/product.hpp"
#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

Case layer(int64_t m) { return {"llama-70b-up", 8, m, 57344, 8192}; }

constexpr int64_t kLargestCalled = 8192, kLargestPlanned = 131072;

ThreadRanks real_ranks(const Options& options, const Variant& variant, const Case& largest) {
  return ThreadRanks({.ranks = largest.ranks,
                      .backend = "cuda",
                      .timeout_ms = options.timeout_ms,
                      .workspace_bytes = largest.workspace_bytes(),
                      .settings = variant.settings.c_str(),
                      .kernel_queues = issued_by_kernel(variant)},
                     0);
}

class Calls {
 public:
  virtual ~Calls() = default;
  // Microseconds of one rank's call. Throws if its result is wrong.
  virtual double time(int64_t m) = 0;

 protected:
  int next_version() { return calls_++ % kVersions; }

  CudaHandles cuda_;
  Product product_{cuda_, layer(kLargestCalled), kVersions};
  int calls_ = 0;
};

class PassiveCalls : public Calls {
 public:
  PassiveCalls(const Options& options, const Variant& variant)
      : tuning_(variant.tuning), gemm_(product_.shape(), options, variant.settings) {}

  double time(int64_t m) override {
    const int version = next_version();
    gemm_.reshape(layer(m));
    product_.scatter(gemm_, version, m);
    cuda_.stream.synchronize();
    const ferry_gemm_args args = gemm_.args(version, nullptr, product_.b(), c_.get(), tuning_);
    ferry_world* const world = gemm_.world().get();
    const double microseconds =
        time_on_host([&] { check(ferry_gemm(world, &args, cuda_.stream.get())); });
    check(ferry_synchronize(world, cuda_.stream.get()));
    product_.verify("the call", c_.get(), m, version);
    return microseconds;
  }

 private:
  ferry_tuning tuning_;
  DeviceArray<uint16_t> c_ = allocate<uint16_t>(product_.c_elements());
  PassiveGemm gemm_;
};

// Every rank has the same B, so one reference serves all.
class RealCalls : public Calls {
 public:
  RealCalls(const Options& options, const Variant& variant)
      : tuning_(variant.tuning), ranks_(real_ranks(options, variant, product_.shape())) {}

  double time(int64_t m) override {
    const int version = next_version();
    const Case shape = layer(m);
    Samples calls;
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      const uint16_t* const a = product_.a(version) + shape.blocks(rank).a.row * shape.k;
      const ferry_gemm_args args = shape.gemm_args(rank, a, product_.b(), c(rank), &tuning_);
      const World& world = ranks_[rank];
      calls.add(time_on_host([&] { check(ferry_gemm(world.get(), &args, world.stream())); }));
    }
    for (int rank = 0; rank < ranks_.size(); ++rank) ranks_[rank].synchronize();
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      product_.verify(fmt::format("rank {}", rank), c(rank), m, version);
    }
    return calls.median();
  }

 private:
  uint16_t* c(int rank) const { return c_.get() + rank * product_.c_elements(); }

  ferry_tuning tuning_;
  DeviceArray<uint16_t> c_ = allocate<uint16_t>(product_.shape().ranks * product_.c_elements());
  ThreadRanks ranks_;
};

double measure_known(benchmark::State& state, const Sampling& sampling, Calls& calls, int64_t m) {
  return report(state, time_in_turns(sampling, {{"call", [&] { return calls.time(m); }}}), "call");
}

// The row's time is what the first call with an M takes beyond the second.
double measure_unseen(benchmark::State& state, const Sampling& sampling, Calls& calls) {
  constexpr int64_t kStride = 461;  // odd, so no M comes twice; and 18 of them span the range
  int64_t below = 1 - kStride * kVersions;
  const auto timings = take_turns<Timings>(sampling, [&](Timings& into) {
    below += kStride;
    const int64_t m = kLargestCalled - (below + kLargestCalled) % kLargestCalled;
    const double first = calls.time(m);
    const double second = calls.time(m);
    into["first"].add(first);
    into["second"].add(second);
    into["extra"].add(std::max(first - second, 0.001));
  });
  state.counters["worst_us"] = timings.at("extra").most();
  return report(state, timings, "extra");
}

// Nothing runs, so the matrices are never filled. A plan that fails its check is an error.
class Planning {
 public:
  Planning(const Options& options, const Variant& variant)
      : tuning_(variant.tuning), ranks_(real_ranks(options, variant, largest_)) {}

  double time(int64_t m) const {
    const ferry_gemm_args args = layer(m).gemm_args(0, a_.get(), b_.get(), c_.get(), &tuning_);
    return time_on_host([&] { explain(ranks_[0], args); });
  }

 private:
  Case largest_ = layer(kLargestPlanned);
  ferry_tuning tuning_;
  DeviceArray<uint16_t> a_ = allocate<uint16_t>(area(largest_.blocks(0).a));
  DeviceArray<uint16_t> b_ = allocate<uint16_t>(largest_.own_n() * largest_.k);
  DeviceArray<uint16_t> c_ = allocate<uint16_t>(largest_.m * largest_.own_n());
  ThreadRanks ranks_;
};

// Each sample has one row fewer, so that none finds its plan in the cache.
double measure_planning(benchmark::State& state, const Sampling& sampling, const Planning& planning,
                        int64_t m) {
  int64_t fewer = 0;
  const Contender plan{"plan", [&] { return planning.time(m - fewer++ % (m / 8)); }};
  const double microseconds = report(state, time_in_turns(sampling, {plan}), "plan");
  state.counters["ns_per_row"] = 1e3 * microseconds / static_cast<double>(m);
  return microseconds;
}

template <typename Peers>
void add_eager_rows(const Options& options, const Variant& variant, const std::string& stem) {
  const std::string group = stem + variant.suffix;
  for (const int64_t m : {int64_t{64}, int64_t{1024}, kLargestCalled}) {
    const auto measure = [&options, &variant, m](benchmark::State& state) {
      return measure_known(state, options.sampling, fixture<Peers>(options, variant), m);
    };
    add_row(fmt::format("{}m:{}{}", stem, m, variant.suffix), measure, group);
  }
  const auto measure = [&options, &variant](benchmark::State& state) {
    return measure_unseen(state, options.sampling, fixture<Peers>(options, variant));
  };
  add_row(stem + "unseen-m" + variant.suffix, measure, group);
}

}  // namespace

void add_call_rows(const Options& options) {
  for (const Variant& variant : options.variants) {
    add_eager_rows<PassiveCalls>(options, variant, "call/passive/");
    add_eager_rows<RealCalls>(options, variant, "call/ranks/");
    for (int64_t m = 2 * kLargestCalled; m <= kLargestPlanned; m *= 2) {
      const auto measure = [&options, &variant, m](benchmark::State& state) {
        return measure_planning(state, options.sampling, fixture<Planning>(options, variant), m);
      };
      add_row(fmt::format("call/plan/m:{}{}", m, variant.suffix), measure,
              "call/plan" + variant.suffix);
    }
  }
}

}  // namespace ferry::bench
