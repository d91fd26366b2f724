// Each fused GEMM by each mover, among thread ranks that all compute. The floor is the longer of
// Ferry's own two halves. Ranks that share a GPU show that the rows work, and little more.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "bench/harness/names.hpp"
#include "bench/harness/thread_ranks.hpp"
#include "bench/rows/rows.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/reference.hpp"

namespace ferry::bench {
namespace {

using Matrix = std::vector<uint16_t>;

constexpr ferry_dtype kDtype = FERRY_BF16;

// What of a whole square matrix a rank holds.
enum class Part { kAll, kRows, kColumns };

struct Parts {
  Part a, b, c;
};

// By ferry_gemm_operation.
constexpr std::array<Parts, 5> kParts{{{Part::kRows, Part::kRows, Part::kColumns},
                                       {Part::kColumns, Part::kAll, Part::kAll},
                                       {Part::kRows, Part::kAll, Part::kAll},
                                       {Part::kColumns, Part::kColumns, Part::kRows},
                                       {Part::kColumns, Part::kColumns, Part::kAll}}};

class FusedRanks {
 public:
  FusedRanks(const Options& options, ferry_gemm_operation operation, int ranks,
             const std::string& settings)
      : operation_(operation),
        parts_(kParts.at(operation)),
        share_((options.fused_size + 8 * ranks - 1) / (8 * ranks) * 8),
        side_(share_ * ranks),
        a_{random(0), random(1)},
        b_(random(2)),
        members_(ranks),
        ranks_({.ranks = ranks,
                .backend = options.backend.c_str(),
                .timeout_ms = options.timeout_ms,
                .device_heap_bytes = 3 * heap_for(b_.size() * sizeof(uint16_t)),
                .workspace_bytes = workspace_for(bare(), ranks),
                .settings = settings.c_str(),
                .kernel_queues = std::ranges::any_of(options.every_mover, issued_by_kernel)}) {
    ranks_.each([&](int rank) {
      Member& member = members_[rank];
      for (uint16_t** block : {&member.a, &member.b, &member.c}) {
        *block = ranks_[rank].allocate<uint16_t>(b_.size());
      }
      upload(rank, member.a, a_[version_], parts_.a);
      upload(rank, member.b, b_, parts_.b);
    });
  }

  bool usable() const { return ranks_[0].usable(); }

  double measure(benchmark::State& state, const Sampling& sampling, const ferry_tuning& tuning) {
    const ferry_gemm_args first = args(0, &tuning);
    ferry_plan_info plan{sizeof plan};
    check(ferry_gemm_explain(ranks_[0].get(), &first, &plan));

    const Timer overlapped = timer(tuning, FERRY_PHASES_OVERLAPPED);
    const auto checked = [&] {
      version_ = 1 - version_;
      ranks_.each([&](int rank) { upload(rank, members_[rank].a, a_[version_], parts_.a); });
      const double microseconds = overlapped();
      ranks_.each([&](int rank) { verify(rank); });
      return microseconds;
    };
    checked();  // it gathers A for the GEMM alone, and takes the reference's time
    checked();
    const Timings timings = time_in_turns({sampling.samples, sampling.seconds / 3},
                                          {{"ferry", checked},
                                           {"transfer", timer(tuning, FERRY_PHASES_TRANSFER_ONLY)},
                                           {"gemm", timer(tuning, FERRY_PHASES_GEMM_ONLY)}});
    const double floor = std::max(timings.at("transfer").median(), timings.at("gemm").median());
    state.counters["over_floor"] = timings.at("ferry").median() / floor;
    const ferry_world_info& info = ranks_[0].info();
    state.SetLabel(fmt::format("{0}x{0}x{0} on {1}, {2} ranks to a device, {3}", side_,
                               info.backend, info.ranks_on_device, describe(plan)));
    return report(state, timings, "ferry");
  }

 private:
  struct Member {
    uint16_t *a, *b, *c;
    std::array<Matrix, 2> proved;  // by version: a C that has passed the reference
  };

  int64_t rows(Part part) const { return part == Part::kRows ? share_ : side_; }
  int64_t columns(Part part) const { return part == Part::kColumns ? share_ : side_; }

  Matrix random(uint64_t seed) const {
    Matrix values(side_ * side_);
    fill_random(kDtype, seed, values);
    return values;
  }

  ferry_gemm_args bare() const {
    return {.size = sizeof(ferry_gemm_args),
            .operation = operation_,
            .m = side_,
            .n = side_,
            .k = side_,
            .dtype = kDtype};
  }

  ferry_gemm_args args(int rank, const ferry_tuning* tuning) const {
    ferry_gemm_args call = bare();
    call.a = members_[rank].a;
    call.b = members_[rank].b;
    call.c = members_[rank].c;
    call.tuning = tuning;
    return call;
  }

  Timer timer(ferry_tuning tuning, ferry_phases phases) const {
    tuning.phases = phases;
    return make_timer(ranks_, [this, tuning](int rank) {
      const ferry_gemm_args call = args(rank, &tuning);
      check(ferry_gemm(ranks_[rank].get(), &call, ranks_[rank].info().stream));
    });
  }

  void upload(int rank, uint16_t* to, const Matrix& whole, Part part) const {
    const int64_t first =
        part == Part::kAll ? 0 : rank * share_ * (part == Part::kRows ? side_ : 1);
    Matrix packed(rows(part) * columns(part));
    for (int64_t row = 0; row < rows(part); ++row) {
      std::copy_n(&whole[first + row * side_], columns(part), &packed[row * columns(part)]);
    }
    ranks_[rank].copy(to, packed.data(), packed.size() * sizeof *to);
  }

  void verify(int rank) {
    Member& member = members_[rank];
    Matrix found(rows(parts_.c) * columns(parts_.c));
    ranks_[rank].copy(found.data(), member.c, found.size() * sizeof *member.c);
    if (found == member.proved[version_]) return;
    const int64_t own = rank * share_ * side_;
    const std::vector<int64_t> k_counts(parts_.b == Part::kColumns ? members_.size() : 0, share_);
    const Verdict verdict = check_product({.dtype = kDtype,
                                           .m = rows(parts_.c),
                                           .n = columns(parts_.c),
                                           .k = side_,
                                           .a = &a_[version_][parts_.c == Part::kRows ? own : 0],
                                           .b = &b_[parts_.c == Part::kColumns ? own : 0],
                                           .c = found.data(),
                                           .k_counts = k_counts},
                                          /*budget=*/1 << 24);
    if (!verdict.ok()) {
      throw std::runtime_error(fmt::format("wrong result: on rank {}, {}", rank, verdict.mismatch));
    }
    member.proved[version_] = std::move(found);
  }

  ferry_gemm_operation operation_;
  Parts parts_;
  int64_t share_, side_;
  std::array<Matrix, 2> a_;
  Matrix b_;
  std::vector<Member> members_;  // by rank
  ThreadRanks ranks_;
  int version_ = 0;
};

void add_rows(const Options& options, ferry_gemm_operation operation, int ranks) {
  const std::string stem =
      fmt::format("fused/{}/ranks:{}/size:{}", kFusedGemms[operation], ranks, options.fused_size);
  for (const Variant& variant :
       operation == FERRY_AG_GEMM ? options.every_mover : options.variants_of(operation)) {
    const auto measure = [&options, &variant, operation, ranks](benchmark::State& state) {
      const auto team = [&]() -> FusedRanks& {
        return fixture<FusedRanks>(options, operation, ranks, variant.settings);
      };
      if (!team().usable()) kept_fixture().reset();
      return team().measure(state, options.sampling, variant.tuning);
    };
    add_row(stem + variant.suffix, measure, stem + variant.settings);
  }
}

}  // namespace

void add_fused_rows(const Options& options) {
  for (const int ranks : options.ranks) {
    for (size_t operation = 0; operation < kFusedGemms.size(); ++operation) {
      add_rows(options, static_cast<ferry_gemm_operation>(operation), ranks);
    }
  }
}

}  // namespace ferry::bench
