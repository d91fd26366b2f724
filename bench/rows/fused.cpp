// The rows of the fused GEMMs on any back end, whose results are checked on the host.
#include <algorithm>

#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"
#include "tools/common/matrix.hpp"

namespace ferry::bench {
namespace {

// Thread ranks that all compute, or rank 0 alone with passive peers. Every matrix is in the heap.
class GemmRanks {
 public:
  GemmRanks(const Options& options, const Shape& shape, bool passive, const std::string& settings,
            bool kernel_queues)
      : shape_(shape),
        passive_(passive),
        largest_(shape.blocks(0)),
        b_(Matrix::random(shape.dtype, shape.n, shape.k, kVersions)),
        members_(shape.ranks),
        ranks_({.ranks = shape.ranks,
                .backend = options.backend.c_str(),
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes =
                    3 * heap_for(0) +
                    sizeof(uint16_t) * (area(largest_.a) + area(largest_.b) + area(largest_.c)),
                .workspace_bytes = shape.workspace_bytes(),
                .settings = settings.c_str(),
                .passive_peers = passive,
                .kernel_queues = kernel_queues}) {
    for (int v = 0; v < kVersions; ++v) a_[v] = Matrix::random(shape.dtype, shape.m, shape.k, v);
    ranks_.each([&](int rank) {
      auto* const a = ranks_[rank].allocate<uint16_t>(area(largest_.a));
      auto* const b = ranks_[rank].allocate<uint16_t>(area(largest_.b));
      auto* const c = ranks_[rank].allocate<uint16_t>(area(largest_.c));
      members_[rank] = {a, shape_.gemm_args(rank, a, b, c, nullptr)};
      upload(rank, b, b_.cut(shape_.blocks(rank).b, largest_.b.columns));
    });
  }

  bool usable() const { return ranks_[0].usable(); }

  // With passive peers, by the host's clock.
  double against_serial(benchmark::State& state, const Sampling& sampling,
                        const ferry_tuning& tuning) {
    const ferry_plan_info plan = explain(ranks_[0], args(0, tuning));
    const auto contender = [&](const char* name, ferry_phases phases) {
      const auto call = [this, enqueue = enqueuer(tuning, phases)] {
        enqueue(0);
        ranks_[0].synchronize();
      };
      return Contender{name, checked([call] { return time_on_host(call); })};
    };
    std::vector contenders{contender("ferry", FERRY_PHASES_OVERLAPPED)};
    const bool separable = plan.mover != FERRY_MOVER_LOAD;
    if (separable) contenders.push_back(contender("serial", FERRY_PHASES_SERIAL));
    const Timings timings = time_in_turns(sampling, contenders);
    if (separable) state.counters["over_serial"] = timings.ratio("ferry", "serial");
    state.counters["chunks"] = plan.chunks;
    const ferry_world_info& info = ranks_[0].info();
    state.SetLabel(fmt::format("{}x{}x{} with {} passive peers on {} ({}), {}", shape_.m, shape_.n,
                               shape_.k, shape_.ranks - 1, info.backend, info.device_name,
                               describe(plan)));
    return report(state, timings, "ferry");
  }

  // The floor is the longer of Ferry's own two halves. Ranks that share a GPU show that the rows
  // work, and little more.
  double against_halves(benchmark::State& state, const Sampling& sampling,
                        const ferry_tuning& tuning) {
    const ferry_plan_info plan = explain(ranks_[0], args(0, tuning));
    const auto timer = [&](ferry_phases phases) {
      return make_timer(ranks_, enqueuer(tuning, phases));
    };
    const Timer overlapped = checked(timer(FERRY_PHASES_OVERLAPPED));
    // This gathers A for the GEMM alone, and takes the reference's time.
    for (int v = 0; v < kVersions; ++v) overlapped();
    const Timings timings = time_in_turns({sampling.samples, sampling.seconds / 3},
                                          {{"ferry", overlapped},
                                           {"transfer", timer(FERRY_PHASES_TRANSFER_ONLY)},
                                           {"gemm", timer(FERRY_PHASES_GEMM_ONLY)}});
    const double floor = std::max(timings.time("transfer"), timings.time("gemm"));
    state.counters["over_floor"] = timings.time("ferry") / floor;
    const ferry_world_info& info = ranks_[0].info();
    state.SetLabel(fmt::format("{0}x{0}x{0} on {1}, {2} ranks to a device, {3}", shape_.m,
                               info.backend, info.ranks_on_device, describe(plan)));
    return report(state, timings, "ferry");
  }

 private:
  struct Member {
    uint16_t* a;
    ferry_gemm_args args;
    std::array<std::string, kVersions> proved;  // by version: a C that has passed the reference
  };

  ferry_gemm_args args(int rank, const ferry_tuning& tuning) const {
    ferry_gemm_args call = members_[rank].args;
    call.tuning = &tuning;
    return call;
  }

  RankWork enqueuer(ferry_tuning tuning, ferry_phases phases) const {
    tuning.phases = phases;
    return [this, tuning](int rank) {
      const ferry_gemm_args call = args(rank, tuning);
      check(ferry_gemm(ranks_[rank].get(), &call, ranks_[rank].stream()));
    };
  }

  void upload(int rank, void* to, const Elements& values) const {
    ranks_[rank].copy(to, values.at(0), values.bytes().size());
  }

  // Each run has the next version of A. Rank 0 acts for those passive peers whose blocks cross.
  Timer checked(const Timer& timer) {
    return [this, timer] {
      version_ = (version_ + 1) % kVersions;
      const int peers = passive_ ? shape_.ranks - 1 : 0;
      ranks_.each([&](int rank) {
        for (int owner = rank; owner <= rank + (shape_.moves_a() ? peers : 0); ++owner) {
          upload(rank, ranks_[rank].on_rank(owner, members_[rank].a),
                 a_[version_].cut(shape_.blocks(owner).a, largest_.a.columns));
        }
      });
      const double microseconds = timer();
      ranks_.each([&](int rank) {
        for (int owner = rank; owner <= rank + (shape_.moves_a() ? 0 : peers); ++owner)
          verify(rank, owner);
      });
      return microseconds;
    };
  }

  void verify(int rank, int owner) {
    const ferry_gemm_args& call = members_[rank].args;
    const ferry_block block =
        passive_ && !shape_.moves_a() ? shape_.shared(owner) : shape_.blocks(owner).c;
    Elements found(shape_.dtype, block.rows * call.ldc);
    ranks_[rank].copy(found.at(0), ranks_[rank].on_rank(owner, call.c), found.bytes().size());
    if (owner != rank && shape_.replicated()) {
      if (found.bytes() == members_[rank].proved[version_]) return;
      fail_run("wrong result: rank {} received another C", owner);
    }
    std::string& proved = members_[owner].proved[version_];
    if (found.bytes() == proved) return;
    const Verdict verdict = check_block(shape_, a_[version_], b_, block, found, call.ldc,
                                        passive_ ? kExactBudget : 1 << 24);
    if (!verdict.ok()) fail_run("wrong result: on rank {}, {}", owner, verdict.mismatch);
    proved = found.bytes();
  }

  Shape shape_;
  bool passive_;
  ferry_gemm_blocks largest_;
  std::array<Matrix, kVersions> a_;
  Matrix b_;
  std::vector<Member> members_;  // by rank
  ThreadRanks ranks_;
  int version_ = 0;
};

}  // namespace

void add_gemm_rows(const Options& options) {
  constexpr int kRanks = 4;
  for (const Shape& each : every_gemm()) {
    if (each.sums()) continue;
    // Rank 0's own product is 1024 x 512 x 1024, whichever of its sides the ranks split.
    const Case one_each("", kRanks, kRanks, kRanks, kRanks, each.gemm);
    const Case shape("", kRanks, int64_t{1024} * kRanks / one_each.own_m(),
                     int64_t{512} * kRanks / one_each.own_n(), 1024, each.gemm);
    const Variants& variants = options.passive[each.gemm];
    for (const Variant& variant : variants) {
      add_row(each.info().name + variant.suffix, [&, shape](benchmark::State& state) {
        return GemmRanks(options, shape, true, variant.settings,
                         std::ranges::any_of(variants, issued_by_kernel))
            .against_serial(state, options.sampling, variant.tuning);
      });
    }
  }
}

void add_fused_rows(const Options& options) {
  for (const int ranks : options.ranks) {
    for (Shape shape : every_gemm()) {
      const int unit = 8 * ranks;
      shape.ranks = ranks;
      shape.m = shape.n = shape.k = (options.fused_size + unit - 1) / unit * unit;
      const std::string stem =
          fmt::format("fused/{}/ranks:{}/size:{}", shape.info().name, ranks, options.fused_size);
      const Variants& variants = options.fused[shape.gemm];
      for (const Variant& variant : variants) {
        const auto measure = [&, shape](benchmark::State& state) {
          return fixture<GemmRanks>(options, shape, false, variant.settings,
                                    std::ranges::any_of(variants, issued_by_kernel))
              .against_halves(state, options.sampling, variant.tuning);
        };
        add_row(stem + variant.suffix, measure, stem + variant.settings);
      }
    }
  }
}

}  // namespace ferry::bench
