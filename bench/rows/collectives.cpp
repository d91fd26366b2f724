// The rows of the collectives, among thread ranks, out of place and in the heap.
#include <algorithm>
#include <atomic>
#include <optional>

#include "bench/harness/collective_data.hpp"
#include "bench/harness/nccl.hpp"
#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"
#include "runtime/plan/names.hpp"
#include "tools/common/norm_arrays.hpp"

namespace ferry::bench {
namespace {

// Of the model that is decoded.
constexpr int64_t kHidden = 7168;

// A world for one operation, at any size up to the largest.
class CollectiveRanks {
 public:
  CollectiveRanks(const Options& options, const Collective& largest, const std::string& settings,
                  const std::optional<ferry_norm>& norm)
      : ranks_({.ranks = largest.ranks,
                .backend = options.backend.c_str(),
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes =
                    kVersions *
                    (2 * heap_for(largest.buffer_bytes()) +
                     (norm ? NormArrays::heap_bytes(largest.dtype, largest.count(), kHidden) : 0)),
                .workspace_bytes = workspace_for(largest, norm),
                .settings = settings.c_str(),
                .kernel_queues = std::ranges::any_of(options.variants, issued_by_kernel)}),
        slots_(largest.ranks),
        norms_(largest.ranks) {
    if (norm) {
      norm_inputs_ = {Elements::random(largest.dtype, largest.count(), 1001),
                      Elements::random(largest.dtype, kHidden, 1002)};
    }
    ranks_.each([&](int rank) {
      for (Slot& slot : slots_[rank]) {
        slot.input = ranks_[rank].allocate<char>(largest.buffer_bytes());
        slot.output = ranks_[rank].allocate<char>(largest.buffer_bytes());
        if (norm) norms_[rank].emplace_back(ranks_[rank], *norm, norm_inputs_);
      }
    });
  }

  bool usable() const { return ranks_[0].usable(); }

  double measure(benchmark::State& state, const Sampling& sampling, const Collective& collective,
                 const ferry_tuning& tuning) {
    const auto args = [&](int rank, int64_t call) {
      const Slot& slot = slots_[rank][call % kVersions];
      if (norms_[rank].empty()) return collective.args(slot.input, slot.output, &tuning);
      const NormArrays& norm = norms_[rank][call % kVersions];
      return with_norm(collective.args(slot.input, norm.normed(), &tuning), norm.args());
    };
    const ferry_plan_info plan = explain(ranks_[0], args(0, 0));
    const int64_t calls = collective.batch(100);
    const CollectiveData data(collective);
    int turn = 0;
    const auto contender = [&](const char* name, const auto& enqueue) {
      const Timer timer = make_timer(ranks_, [calls, enqueue](int rank) {
        for (int64_t call = 0; call < calls; ++call) enqueue(rank, call);
      });
      return Contender{name, [&, name, timer] {
                         write_inputs(data, ++turn);
                         const double microseconds = timer();
                         verify(name, data, turn);
                         return microseconds / static_cast<double>(calls);
                       }};
    };
    std::vector contenders{contender("ferry", [&](int rank, int64_t call) {
      const ferry_collective_args own = args(rank, call);
      check(ferry_collective(ranks_[rank].get(), &own, ranks_[rank].stream()));
    })};
    if (!norms_[0].empty()) {
      contenders.push_back(contender("plain", [&](int rank, int64_t call) {
        const Slot& slot = slots_[rank][call % kVersions];
        const ferry_collective_args own = collective.args(slot.input, slot.output, &tuning);
        check(ferry_collective(ranks_[rank].get(), &own, ranks_[rank].stream()));
      }));
    } else if (Nccl::serves(ranks_, collective)) {
      if (!nccl_) nccl_.emplace(ranks_);
      const auto by_nccl = [&](int rank, int64_t call) {
        nccl_->enqueue(collective, rank, slots_[rank][call % kVersions]);
      };
      ranks_.each([&](int rank) {
        by_nccl(rank, 0);
        ranks_[rank].synchronize();
      });
      contenders.push_back(contender("nccl", by_nccl));
    }

    const Timings timings = time_in_turns(sampling, contenders);
    const double microseconds = report(state, timings, "ferry");
    collective.report(state, timings.at("ferry"), 0);
    if (timings.contains("nccl")) state.counters["over_nccl"] = timings.ratio("ferry", "nccl");
    if (timings.contains("plain"))
      state.counters["added_us"] = microseconds - timings.time("plain");
    state.SetLabel(fmt::format("{}, on {}", describe(plan), ranks_[0].info().backend));
    return microseconds;
  }

 private:
  static ferry_collective_args with_norm(ferry_collective_args args, const ferry_norm& norm) {
    args.row_length = kHidden;
    args.norm = &norm;
    return args;
  }

  static size_t workspace_for(const Collective& largest, const std::optional<ferry_norm>& norm) {
    size_t bytes = 0;
    if (norm) {
      const ferry_collective_args args = with_norm(largest.args(nullptr, nullptr, nullptr), *norm);
      check(ferry_collective_workspace(&args, largest.ranks, &bytes));
    }
    return std::max(bytes, largest.workspace_bytes());
  }

  void write_inputs(const CollectiveData& data, int turn) const {
    ranks_.each([&](int rank) {
      for (int slot = 0; slot < kVersions; ++slot) {
        const auto input = data.input((turn + slot) % kVersions, rank);
        ranks_[rank].copy(slots_[rank][slot].input, input.data(), input.size());
      }
    });
  }

  void verify_norms(const CollectiveData& data, int turn) const {
    ranks_.each([&](int rank) {
      for (int slot = 0; const NormArrays& norm : norms_[rank]) {
        const Verdict verdict = check_norm(norm.args(), data.sums((turn + slot++) % kVersions),
                                           norm_inputs_, norm.read_outputs());
        if (!verdict.ok()) fail_run("wrong result: {}", verdict.mismatch);
        norm.clear_outputs();
      }
    });
  }

  void verify(std::string_view source, const CollectiveData& data, int turn) const {
    if (source == "ferry" && !norms_[0].empty()) return verify_norms(data, turn);
    const bool any_order = source == "nccl";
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
  NormInputs norm_inputs_;
  std::vector<std::vector<NormArrays>> norms_;  // by rank and slot, if it has a norm
  std::optional<Nccl> nccl_;
};

void add_sized_rows(const Options& options, const char* kind, Collective collective,
                    const std::vector<int64_t>& sizes, const Variants& variants,
                    const std::optional<ferry_norm>& norm = {}) {
  Collective largest = collective;
  largest.bytes = std::ranges::max(sizes);
  std::string name = kCollectiveNames[collective.operation];
  if (norm) name += "-rmsnorm";
  if (norm && norm->quantize != 0)
    name += fmt::format("-{}", dtype_name(static_cast<ferry_dtype>(norm->quantize)));
  const std::string stem =
      fmt::format("{}/{}/ranks:{}/{}", kind, name, collective.ranks, kDtypeNames[collective.dtype]);
  for (const Variant& variant : variants) {
    for (const int64_t bytes : sizes) {
      collective.bytes = bytes;
      const auto measure = [&options, &variant, collective, largest,
                            norm](benchmark::State& state) {
        return fixture<CollectiveRanks>(options, largest, variant.settings, norm)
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
  // Two tokens.
  const auto add_decode_rows = [&](const std::optional<ferry_norm>& norm) {
    add_sized_rows(options, "decode", {FERRY_ALL_REDUCE, FERRY_BF16, 8},
                   {2 * kHidden * sizeof(uint16_t)}, options.every_form, norm);
  };
  add_decode_rows(std::nullopt);
  for (const int64_t quantize : {int64_t{0}, int64_t{FERRY_E4M3FN}}) {
    add_decode_rows(ferry_norm{.size = sizeof(ferry_norm), .eps = 1e-6F, .quantize = quantize});
  }
}

}  // namespace ferry::bench
