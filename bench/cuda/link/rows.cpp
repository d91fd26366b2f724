// The rows of the link and node benchmarks.
#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "bench/cuda/link/baselines.hpp"
#include "bench/cuda/link/ferry_calls.hpp"
#include "bench/cuda/torch_peer.hpp"
#include "bench/harness/summary.hpp"
#include "bench/rows/rows.hpp"
#include "runtime/plan/names.hpp"

namespace ferry::bench {
namespace {

struct Outcome {
  Timings timings;  // "ferry" is the row's subject
  Ratios ratios;
  ferry_plan_info plan;
  const char* rival = nullptr;  // the contender that it should not trail
};

using Comparison = std::function<Outcome(const LinkCase&, const ferry_tuning&, const Options&)>;

// The longer of the bare copies and cuBLAS alone.
double floor_of(const Timings& timings) {
  return std::max(timings.time("copies"), timings.time("cublas"));
}

constexpr std::array kPeers{"serial", "pipelined", "torch"};

const char* best_peer_of(const Timings& timings) {
  return std::ranges::min(kPeers, {}, [&](const char* peer) {
    return timings.contains(peer) ? timings.time(peer) : std::numeric_limits<double>::infinity();
  });
}

// Whether more samples could show the contender to be the floor, or the best peer.
bool may_decide(const Timings& timings, const std::string& name) {
  constexpr double kNear = 1.15;
  const double time = timings.time(name);
  if (name == "copies" || name == "cublas") return kNear * time > floor_of(timings);
  return std::ranges::count(kPeers, name) == 0 ||
         time < kNear * timings.time(best_peer_of(timings));
}

Outcome against_floor(const LinkCase& link, const ferry_tuning& tuning, const Options& options,
                      TorchPeer* torch) {
  FerryCalls calls(link, tuning);
  const Baselines baselines(link);
  std::vector contenders{baselines.copies(), baselines.cublas(), baselines.serial(),
                         baselines.pipelined(), calls.whole("ferry")};
  if (torch != nullptr && link.shape().fetches_rows() && !link.shape().has_fp8() &&
      torch->load(link.shape(), link.links)) {
    contenders.push_back({"torch", [&] { return torch->time(link.rest_microseconds()); }});
  }
  if (options.halves) {
    for (const auto& half : {calls.half("transfer", FERRY_PHASES_TRANSFER_ONLY),
                             calls.half("gemm", FERRY_PHASES_GEMM_ONLY)}) {
      if (half) contenders.push_back(*half);
    }
  }
  Outcome outcome{time_until_settled(options.sampling, contenders, may_decide), {}, calls.plan()};
  const Timings& timings = outcome.timings;

  const double floor = floor_of(timings);
  outcome.rival = best_peer_of(timings);
  const double best_peer = timings.time(outcome.rival);
  outcome.ratios = {{"over_floor", timings.time("ferry") / floor},
                    {"over_serial", timings.ratio("ferry", "serial")},
                    {"over_best_peer", timings.time("ferry") / best_peer},
                    {"best_peer_over_floor", best_peer / floor}};
  if (timings.contains("gemm"))
    outcome.ratios["gemm_over_cublas"] = timings.ratio("gemm", "cublas");
  return outcome;
}

// Ferry's time is of a call that asks for the gathered A.
Outcome against_plain_call(const LinkCase& link, const ferry_tuning& tuning,
                           const Options& options) {
  FerryCalls plain(link, tuning), gathering(link, tuning, true);
  const Timings timings =
      time_until_settled(options.sampling, {plain.whole("plain"), gathering.whole("ferry")});
  return {timings, {{"over_plain", timings.ratio("ferry", "plain")}}, gathering.plan(), "plain"};
}

// Ferry's time is of one call for the two halves of B.
Outcome as_two_bs(const LinkCase& link, const ferry_tuning& tuning, const Options& options) {
  const GateAndUp halves(link, false);
  FerryCalls plain(link, tuning), calls(link, tuning, false, &halves);
  const Baselines baselines(link);
  const Timings timings = time_until_settled(
      options.sampling,
      {baselines.copies(), halves.cublas(), plain.whole("plain"), calls.whole("ferry")},
      may_decide);
  return {timings,
          {{"over_floor", timings.time("ferry") / floor_of(timings)},
           {"over_plain", timings.ratio("ferry", "plain")}},
          calls.plan(),
          "cublas"};
}

Outcome with_swiglu(const LinkCase& link, const ferry_tuning& tuning, const Options& options) {
  const GateAndUp halves(link, true);
  FerryCalls plain(link, tuning), calls(link, tuning, false, &halves);
  const Timings timings = time_until_settled(
      options.sampling, {halves.cublas(), plain.whole("plain"), calls.whole("ferry")});
  return {timings,
          {{"over_cublas", timings.ratio("ferry", "cublas")},
           {"over_plain", timings.ratio("ferry", "plain")}},
          calls.plan(),
          "cublas"};
}

// The layers of this height or more whose B, on every rank, is a gate and up.
std::vector<Case> gated_among(std::vector<Case> cases, int64_t least_m) {
  std::erase_if(cases, [&](const Case& shape) {
    return shape.label.find("-up") == std::string::npos ||
           shape.n % (int64_t{2} * shape.ranks) != 0 || shape.m < least_m;
  });
  return cases;
}

struct Family {
  std::string stem;
  std::vector<Case> cases;
  int links;
  Comparison comparison;
};

// Pinning the peers' heaps takes longer than most rows. So all rows share the worlds, and each is
// made large enough for the rest of the family that first needs it.
class SharedWorlds {
 public:
  explicit SharedWorlds(const Options& options) : options_(options) {}

  // It lasts until the next call.
  const LinkCase& load(const Family& family, const Case& shape, const Variant& variant) {
    const std::string settings =
        fmt::format("simulated_links={},{}", family.links, variant.settings);
    std::unique_ptr<PassiveGemm>& gemm =
        worlds_[{shape.ranks, settings, issued_by_kernel(variant)}];
    PassiveGemm::Needs needs = gemm ? gemm->needs() : PassiveGemm::Needs{};
    needs.add(shape, {variant}, LinkCase::kVersionsOfA);
    if (!gemm || needs != gemm->needs() || !gemm->world().usable()) {
      for (const Case& other : family.cases) {
        if (other.ranks == shape.ranks) needs.add(other, {variant}, LinkCase::kVersionsOfA);
      }
      link_.reset();
      gemm.reset();
      gemm =
          std::make_unique<PassiveGemm>(shape, options_, settings, LinkCase::kVersionsOfA, needs);
    }
    if (!link_ || &link_->gemm != gemm.get() || link_->shape() != shape) {
      link_.reset();
      gemm->reshape(shape);
      link_.emplace(cuda_, *gemm, shape, family.links);
    }
    return *link_;
  }

 private:
  const Options& options_;
  CudaHandles cuda_;
  // By ranks, settings, and whether it has kernel queues.
  std::map<std::tuple<int, std::string, bool>, std::unique_ptr<PassiveGemm>> worlds_;
  std::optional<LinkCase> link_;
};

double report_outcome(benchmark::State& state, const Case& shape, const Outcome& outcome) {
  state.counters.insert(outcome.ratios.begin(), outcome.ratios.end());
  state.counters["error_pct"] =
      std::hypot(outcome.timings.error("ferry"), outcome.timings.error(outcome.rival));
  state.counters["chunks"] = outcome.plan.chunks;
  if (shape.moves_a() && !shape.has_fp8()) {
    state.counters["workspace_over_a"] = static_cast<double>(shape.workspace_bytes()) /
                                         static_cast<double>(shape.m * shape.k * sizeof(uint16_t));
  }
  state.SetLabel(fmt::format("{}x{}x{} on {} ranks, mover {}, {}", shape.m, shape.n, shape.k,
                             shape.ranks, kMoverNames.at(outcome.plan.mover),
                             describe(outcome.plan)));
  return report(state, outcome.timings, "ferry");
}

// A row for each case and variant, then for each variant a summary of those that ran and were
// right.
void add_family(const Options& options, Family described) {
  const auto family = std::make_shared<const Family>(std::move(described));
  const auto summaries = std::make_shared<std::map<std::string, Summary>>();
  const Variants& variants = options.linked[family->cases.front().gemm];
  const std::string group = fmt::format("links:{}", family->links);
  for (const Case& shape : family->cases) {
    for (const Variant& variant : variants) {
      const auto measure = [&options, &variant, &shape, family,
                            summaries](benchmark::State& state) {
        if (family->links > 1 && issued_by_kernel(variant)) {
          fail(FERRY_ERROR_UNSUPPORTED, "the copies that kernels issue cannot be thinned");
        }
        const LinkCase& link = fixture<SharedWorlds>(options).load(*family, shape, variant);
        const Outcome outcome = family->comparison(link, variant.tuning, options);
        (*summaries)[variant.suffix].add(shape.label, outcome.timings.time("ferry"),
                                         outcome.ratios);
        return report_outcome(state, shape, outcome);
      };
      add_row(family->stem + shape.label + variant.suffix, measure, group);
    }
  }
  for (const Variant& variant : variants) {
    const auto summarise = [&variant, summaries](benchmark::State& state) {
      return (*summaries)[variant.suffix].report(state);
    };
    add_row(family->stem + "geomean" + variant.suffix, summarise, group);
  }
}

}  // namespace

void add_link_rows(const Options& options, const std::shared_ptr<TorchPeer>& torch) {
  const Comparison with_peers = [torch](const auto&... given) {
    return against_floor(given..., torch.get());
  };
  const ferry_gemm_operation unnamed = Shape{}.gemm;  // its rows' names leave it out
  for (const auto& [name, links] : {std::pair{"link", 1}, {"node", options.node_links}}) {
    for (const Shape& each : every_gemm()) {
      const std::string stem = each.gemm == unnamed ? fmt::format("{}/", name)
                                                    : fmt::format("{}/{}/", name, each.info().name);
      std::vector<Case> listed = options.cases;
      std::erase_if(listed, [&](const Case& shape) { return shape.gemm != each.gemm; });
      add_family(options, {stem, listed, links, with_peers});
      if (each.gemm == unnamed) {
        add_family(options, {stem + "gathered/", listed, links, against_plain_call});
        add_family(options, {stem + "gate-up/", gated_among(listed, 1), links, as_two_bs});
        add_family(options, {stem + "swiglu/", gated_among(listed, 2048), links, with_swiglu});
      }
      for (const Precision precision : kFp8Precisions) {
        if (!listed.front().may_have_fp8()) break;
        add_family(options, {fmt::format("{}{}/", stem, name_of(precision)),
                             in_precision(listed, precision), links, with_peers});
      }
      for (const uint32_t seed : options.seeds) {
        add_family(options,
                   {fmt::format("{}fresh/seed:{}/", stem, seed),
                    drawn_cases(each.gemm, {seed, options.fresh_cases, 64, 8}), links, with_peers});
        add_family(options, {fmt::format("{}small/seed:{}/", stem, seed),
                             drawn_cases(each.gemm, {seed, 12, 4, 4}), links, with_peers});
      }
    }
  }
}

}  // namespace ferry::bench
