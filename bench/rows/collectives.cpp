// The rows of the collectives, among thread ranks, out of place and in the heap.
#include <algorithm>
#include <atomic>
#include <optional>

#include "bench/harness/collective_data.hpp"
#include "bench/harness/nccl.hpp"
#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"
#include "runtime/plan/names.hpp"

namespace ferry::bench {
namespace {

// A world for one operation, at any size up to the largest.
class CollectiveRanks {
 public:
  CollectiveRanks(const Options& options, const Collective& largest, const std::string& settings)
      : ranks_({.ranks = largest.ranks,
                .backend = options.backend.c_str(),
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes = 2 * kVersions * heap_for(largest.buffer_bytes()),
                .workspace_bytes = largest.workspace_bytes(),
                .settings = settings.c_str(),
                .kernel_queues = std::ranges::any_of(options.variants, issued_by_kernel)}),
        slots_(largest.ranks) {
    ranks_.each([&](int rank) {
      for (Slot& slot : slots_[rank]) {
        slot.input = ranks_[rank].allocate<char>(largest.buffer_bytes());
        slot.output = ranks_[rank].allocate<char>(largest.buffer_bytes());
      }
    });
  }

  bool usable() const { return ranks_[0].usable(); }

  double measure(benchmark::State& state, const Sampling& sampling, const Collective& collective,
                 const ferry_tuning& tuning) {
    const auto args = [&](int rank, int64_t call) {
      const Slot& slot = slots_[rank][call % kVersions];
      return collective.args(slot.input, slot.output, &tuning);
    };
    const ferry_plan_info plan = explain(ranks_[0], args(0, 0));
    const int64_t calls = collective.batch(100);
    const CollectiveData data(collective);
    int turn = 0;
    const auto contender = [&](const char* name, bool any_order, const auto& enqueue) {
      const Timer timer = make_timer(ranks_, [calls, enqueue](int rank) {
        for (int64_t call = 0; call < calls; ++call) enqueue(rank, call);
      });
      return Contender{name, [&, name, any_order, timer] {
                         write_inputs(data, ++turn);
                         const double microseconds = timer();
                         verify(name, data, turn, any_order);
                         return microseconds / static_cast<double>(calls);
                       }};
    };
    std::vector contenders{contender("ferry", false, [&](int rank, int64_t call) {
      const ferry_collective_args own = args(rank, call);
      check(ferry_collective(ranks_[rank].get(), &own, ranks_[rank].stream()));
    })};
    if (Nccl::serves(ranks_, collective)) {
      if (!nccl_) nccl_.emplace(ranks_);
      const auto by_nccl = [&](int rank, int64_t call) {
        nccl_->enqueue(collective, rank, slots_[rank][call % kVersions]);
      };
      ranks_.each([&](int rank) {
        by_nccl(rank, 0);
        ranks_[rank].synchronize();
      });
      contenders.push_back(contender("nccl", true, by_nccl));
    }

    const Timings timings = time_in_turns(sampling, contenders);
    const double microseconds = report(state, timings, "ferry");
    collective.report(state, timings.at("ferry"), 0);
    if (timings.contains("nccl")) state.counters["over_nccl"] = timings.ratio("ferry", "nccl");
    state.SetLabel(fmt::format("{}, on {}", describe(plan), ranks_[0].info().backend));
    return microseconds;
  }

 private:
  void write_inputs(const CollectiveData& data, int turn) const {
    ranks_.each([&](int rank) {
      for (int slot = 0; slot < kVersions; ++slot) {
        const auto input = data.input((turn + slot) % kVersions, rank);
        ranks_[rank].copy(slots_[rank][slot].input, input.data(), input.size());
      }
    });
  }

  void verify(const char* source, const CollectiveData& data, int turn, bool any_order) const {
    std::atomic<int64_t> wrong = 0;
    ranks_.each([&](int rank) {
      std::vector<char> output(data.output_bytes(rank));
      for (int slot = 0; slot < kVersions && !output.empty(); ++slot) {
        ranks_[rank].copy(output.data(), slots_[rank][slot].output, output.size());
        wrong += data.count_wrong((turn + slot) % kVersions, rank, output.data(), any_order);
      }
    });
    if (wrong != 0) fail_run("wrong result: {} values from {}", wrong.load(), source);
  }

  ThreadRanks ranks_;
  std::vector<Slots> slots_;  // by rank
  std::optional<Nccl> nccl_;
};

void add_sized_rows(const Options& options, const char* kind, Collective collective,
                    const std::vector<int64_t>& sizes, const Variants& variants) {
  Collective largest = collective;
  largest.bytes = std::ranges::max(sizes);
  const std::string stem =
      fmt::format("{}/{}/ranks:{}/{}", kind, kCollectiveNames[collective.operation],
                  collective.ranks, kDtypeNames[collective.dtype]);
  for (const Variant& variant : variants) {
    for (const int64_t bytes : sizes) {
      collective.bytes = bytes;
      const auto measure = [&options, &variant, collective, largest](benchmark::State& state) {
        return fixture<CollectiveRanks>(options, largest, variant.settings)
            .measure(state, options.sampling, collective, variant.tuning);
      };
      add_row(fmt::format("{}/bytes:{}{}", stem, bytes, variant.suffix), measure,
              stem + variant.settings);
    }
  }
}

}  // namespace

void add_collective_rows(const Options& options) {
  for (const int ranks : options.ranks) {
    for (const auto operation :
         {FERRY_ALL_GATHER, FERRY_ALL_TO_ALL, FERRY_REDUCE_SCATTER, FERRY_ALL_REDUCE}) {
      add_sized_rows(options, "collective", {operation, options.dtype, ranks}, options.bytes,
                     operation == FERRY_ALL_REDUCE ? options.all_reduces : options.variants);
    }
  }
  // Two tokens of a model that is 7168 wide.
  add_sized_rows(options, "decode", {FERRY_ALL_REDUCE, FERRY_BF16, 8},
                 {2 * 7168 * sizeof(uint16_t)}, options.every_form);
}

}  // namespace ferry::bench
