// All-gather by engine, in place, from passive peers in pinned host memory.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "bench/cuda/cublas.hpp"
#include "bench/cuda/data.hpp"
#include "bench/cuda/timing.hpp"
#include "bench/harness/collective_data.hpp"
#include "bench/harness/world.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

constexpr ferry_dtype kDtype = FERRY_BF16;

enum Gatherer { kBare, kFerry, kNobody };  // who gathers

class Gather {
 public:
  Gather(const Options& options, int ranks, int64_t shard_bytes, const Variant& variant)
      : shard_((shard_bytes + 1) / 2),
        collective_{FERRY_ALL_GATHER, kDtype, ranks, 2 * shard_ * ranks},
        tuning_(variant.tuning),
        expected_(allocate<uint16_t>(collective_.count())),
        world_({.ranks = ranks,
                .backend = "cuda",
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes = heap_for(collective_.bytes),
                .workspace_bytes = collective_.workspace_bytes(),
                .settings = variant.settings.c_str(),
                .passive_peers = 1}),
        vector_(world_.allocate<uint16_t>(collective_.count())) {
    if (tuning_.mover == FERRY_MOVER_AUTO) tuning_.mover = FERRY_MOVER_ENGINE;
  }

  const Collective& collective() const { return collective_; }
  const Stream& stream() const { return stream_; }

  std::string label() const {
    return describe(explain(world_, collective_.args(vector_, vector_, &tuning_)));
  }

  Graph capture(Gatherer who, int calls) const {
    const ferry_collective_args args = collective_.args(vector_, vector_, &tuning_);
    return stream_.capture([&] {
      for (int call = 0; call < calls; ++call) {
        if (who == kFerry) {
          check(ferry_collective(world_.get(), &args, stream_.get()));
          continue;
        }
        for (int peer = 1; peer < collective_.ranks; ++peer) {
          stream_.copy(vector_ + peer * shard_, shard_on(peer), shard_ * sizeof *vector_);
        }
      }
    });
  }

  // Gives every rank a new shard, and poisons the rest of rank 0's vector.
  void renew() {
    fill_uniform(kDtype, expected_.get(), collective_.count(), ++seed_, stream_);
    poison(vector_, collective_.count(), stream_);
    for (int rank = 0; rank < collective_.ranks; ++rank) {
      stream_.copy(shard_on(rank), expected_.get() + rank * shard_, shard_ * sizeof *vector_);
    }
    stream_.synchronize();
  }

  void verify(Gatherer who) const {
    check(ferry_synchronize(world_.get(), stream_.get()));
    const uint64_t wrong =
        comparer_.count_wrong(kDtype, vector_, expected_.get(), collective_.count(), {});
    if (wrong == 0) return;
    fail_run("wrong result: {} values from {}", wrong, who == kFerry ? "Ferry" : "the bare copies");
  }

  double time_checked(Gatherer who, const Graph& graph) {
    renew();
    const double microseconds = stream_.time(graph);
    verify(who);
    return microseconds;
  }

 private:
  uint16_t* shard_on(int rank) const { return world_.on_rank(rank, vector_) + rank * shard_; }

  int64_t shard_;  // elements
  Collective collective_;
  ferry_tuning tuning_;
  Stream stream_;
  Comparer comparer_{stream_};
  DeviceArray<uint16_t> expected_;
  World world_;
  uint16_t* vector_;
  uint64_t seed_ = 0;
};

// The row's time is of calls back to back. A single call also bears its graph's launch.
double measure_alone(benchmark::State& state, const Sampling& sampling, Gather& gather) {
  const Collective& collective = gather.collective();
  const auto calls = static_cast<int>(std::clamp<int64_t>((256 << 20) / collective.bytes, 2, 16));
  const std::array batches{gather.capture(kBare, calls), gather.capture(kFerry, calls)};
  const std::array singles{gather.capture(kBare, 1), gather.capture(kFerry, 1)};
  struct Times {
    std::array<Samples, 2> batch, single;
  };
  const auto times = take_turns<Times>(sampling, [&](Times& into) {
    for (const Gatherer who : {kBare, kFerry}) {
      into.batch[who].add(gather.time_checked(who, batches[who]) / calls);
      into.single[who].add(gather.time_checked(who, singles[who]));
    }
  });
  collective.report(state, times.batch[kFerry], 0);
  state.counters.insert(
      {{"bare_us", times.batch[kBare].median()},
       {"of_bare_pct", 100 * times.batch[kBare].median() / times.batch[kFerry].median()},
       {"single_us", times.single[kFerry].median()},
       {"single_of_bare_pct", 100 * times.single[kBare].median() / times.single[kFerry].median()}});
  state.SetLabel(gather.label());
  return times.batch[kFerry].median();
}

// cuBLAS GEMMs on a stream of their own: `timed` of them, after a quarter as many that are not.
struct ConcurrentGemms {
  ConcurrentGemms(int64_t side, int64_t depth, int count) : m(side), k(depth), timed(count) {
    fill_uniform(kDtype, matrices.get(), 2 * m * k, 0, stream);
    multiply(1);
    graph = stream.capture([&] { multiply(timed); });
  }

  void multiply(int times) const {
    uint16_t* const a = matrices.get();
    for (int i = 0; i < times; ++i) cublas.multiply(kDtype, m, m, k, a, a + m * k, a + 2 * m * k);
  }

  int64_t m, k;
  int timed;
  Stream stream;
  Cublas cublas{stream};
  DeviceArray<uint16_t> matrices = allocate<uint16_t>(m * (2 * k + m));
  Graph graph;
};

// The GEMMs run alone, beside bare copies and beside Ferry, in rotating order and at a fixed
// period, so that all three meet the same heat and power. The gathers start first and end last.
template <int64_t kSide, int64_t kDepth, int kCount>
double measure_beside(benchmark::State& state, const Sampling& sampling, Gather& gather) {
  const ConcurrentGemms gemms(kSide, kDepth, kCount);
  StreamHold start;
  StreamHold::load();
  const DeviceArray<double> megahertz = allocate_pinned<double>(1);
  read_megahertz(megahertz.get(), gemms.stream);
  const double window = gemms.stream.time(gemms.graph);

  const auto least_time = [&](Gatherer who, const Graph& graph) {
    return std::min(gather.time_checked(who, graph), gather.time_checked(who, graph));
  };
  const double call = least_time(kBare, gather.capture(kBare, 4)) / 4;
  const auto calls = static_cast<int>(std::ceil(3 * window / call));
  const std::array graphs{gather.capture(kBare, calls), gather.capture(kFerry, calls)};
  const double undisturbed = least_time(kFerry, graphs[kFerry]);
  const std::chrono::duration<double, std::micro> period(undisturbed + 2 * (window + call));

  struct Times {
    std::array<Samples, 3> gemm, megahertz;
    Samples busy;
  };
  int turn = 0;
  const auto times = take_turns<Times>(sampling, [&](Times& into) {
    ++turn;
    for (int place = 0; place < 3; ++place) {
      const auto who = static_cast<Gatherer>((turn + place) % 3);
      const auto next = std::chrono::steady_clock::now() + period;
      gather.renew();
      start.hold(gather.stream());
      start.hold(gemms.stream);
      if (who != kNobody) gather.stream().replay(graphs[who]);
      gemms.multiply((kCount + 3) / 4);
      gemms.stream.replay(gemms.graph);
      read_megahertz(megahertz.get(), gemms.stream);
      start.release();

      const double multiplying = gemms.stream.replay_time();
      into.gemm[who].add(multiplying / kCount);
      into.megahertz[who].add(*megahertz);
      if (who != kNobody) {
        // As if all the time that the gathers lost fell among the timed GEMMs.
        const double lost = gather.stream().replay_time() - undisturbed;
        if (who == kFerry) into.busy.add(100 * std::clamp(1 - lost / multiplying, 0.0, 1.0));
        gather.verify(who);
        if (!gather.stream().spans(gemms.stream)) {
          fail_run("the gathers did not last for as long as the GEMMs");
        }
      }
      std::this_thread::sleep_until(next);
    }
  });

  const double alone = times.gemm[kNobody].median();
  state.counters.insert({{"alone_us", alone},
                         {"slowdown_pct", 100 * (times.gemm[kFerry].median() / alone - 1)},
                         {"bare_slowdown_pct", 100 * (times.gemm[kBare].median() / alone - 1)},
                         {"link_busy_pct", times.busy.median()},
                         {"mhz", times.megahertz[kFerry].median()},
                         {"alone_mhz", times.megahertz[kNobody].median()},
                         {"spread_pct", times.gemm[kFerry].spread()}});
  state.SetLabel(
      fmt::format("{0} cuBLAS {1}x{1}x{2}, gather {3}", kCount, kSide, kDepth, gather.label()));
  return times.gemm[kFerry].median();
}

}  // namespace

void add_gather_rows(const Options& options) {
  for (const int ranks : {2, 8}) {
    for (const int64_t bytes : options.shard_bytes) {
      for (const Variant& variant : options.variants) {
        const std::string name = fmt::format("ranks:{}/shard:{}{}", ranks, bytes, variant.suffix);
        const auto add = [&](const char* stem, auto* measure) {
          const auto row = [&options, &variant, ranks, bytes, measure](benchmark::State& state) {
            return measure(state, options.sampling,
                           fixture<Gather>(options, ranks, bytes, variant));
          };
          add_row(stem + name, row, "gather/" + name);
        };
        add("gather/alone/", measure_alone);
        // The first shows what the copies take from a GEMM; the second, from its launch as well.
        add("gather/beside-gemm/", measure_beside<8192, 16384, 1>);
        add("gather/beside-launches/", measure_beside<4096, 4096, 20>);
      }
    }
  }
}

}  // namespace ferry::bench
