// The rows whose contenders share a LinkCase: link/, gemm/, kernel/ and auto/.
#include <algorithm>
#include <limits>

#include "bench/cuda/link_case.hpp"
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
};

using Comparison =
    std::function<Outcome(LinkCase&, const Case&, const ferry_tuning&, const Options&)>;

// The floor is the longer of the bare copies and cuBLAS alone.
Outcome against_floor(LinkCase& link, const Case& shape, const ferry_tuning& tuning,
                      const Options& options, TorchPeer* torch) {
  Outcome outcome{.plan = link.explain(tuning)};
  std::vector<Contender> contenders{link.copies(), link.cublas(), link.serial(),
                                    link.ferry("ferry", tuning, FERRY_PHASES_OVERLAPPED)};
  if (shape.fetches_rows()) {
    contenders.push_back(link.pipelined());
    if (torch != nullptr && torch->load(shape)) {
      contenders.push_back({"torch", [&] { return torch->time(link.rest_microseconds()); }});
    }
  }

  ferry_tuning halves = tuning;  // left to itself, the planner might choose anew for each
  halves.mover = outcome.plan.mover;
  halves.gemm = outcome.plan.gemm;
  halves.tile_m = outcome.plan.tile_m;
  halves.tile_n = outcome.plan.tile_n;
  const bool separable = halves.mover != FERRY_MOVER_LOAD &&
                         link.accepts(halves, FERRY_PHASES_TRANSFER_ONLY) &&
                         link.accepts(halves, FERRY_PHASES_GEMM_ONLY);
  if (separable) {
    contenders.push_back(link.ferry("transfer", halves, FERRY_PHASES_TRANSFER_ONLY));
    contenders.push_back(link.ferry("gemm", halves, FERRY_PHASES_GEMM_ONLY));
  }
  outcome.timings = time_in_turns(options.sampling, contenders);

  const double floor = std::max(outcome.timings.time("copies"), outcome.timings.time("cublas"));
  double best_peer = std::numeric_limits<double>::infinity();
  for (const char* peer : {"serial", "pipelined", "torch"}) {
    if (outcome.timings.contains(peer)) best_peer = std::min(best_peer, outcome.timings.time(peer));
  }
  outcome.ratios = {{"over_floor", outcome.timings.time("ferry") / floor},
                    {"over_serial", outcome.timings.ratio("ferry", "serial")},
                    {"over_best_peer", outcome.timings.time("ferry") / best_peer},
                    {"best_peer_over_floor", best_peer / floor}};
  if (separable) outcome.ratios["gemm_over_cublas"] = outcome.timings.ratio("gemm", "cublas");
  return outcome;
}

// Ferry's time is of a call whose signals are raised from the start.
Outcome against_cublas(LinkCase& link, const Case& /*shape*/, const ferry_tuning& tuning,
                       const Options& options) {
  ferry_tuning polling = tuning;
  if (polling.mover == FERRY_MOVER_AUTO && polling.mover_units == 0) {
    polling.mover = FERRY_MOVER_ENGINE;
  }
  if (polling.gemm == FERRY_MULTIPLIER_AUTO) polling.gemm = FERRY_MULTIPLIER_FERRY;
  polling.phases = FERRY_PHASES_GEMM_ONLY;
  Outcome outcome{.plan = link.explain(polling)};
  outcome.timings =
      time_in_turns({2 * options.sampling.samples, options.sampling.seconds / 3},
                    {link.cublas(), link.ferry("ferry", polling, FERRY_PHASES_GEMM_ONLY)});
  outcome.ratios = {{"over_cublas", outcome.timings.ratio("ferry", "cublas")}};
  return outcome;
}

Outcome against_serial(LinkCase& link, const Case& /*shape*/, const ferry_tuning& tuning,
                       const Options& options) {
  Outcome outcome{.plan = link.explain(tuning)};
  outcome.timings =
      time_in_turns({2 * options.sampling.samples, options.sampling.seconds / 6},
                    {link.serial(), link.ferry("ferry", tuning, FERRY_PHASES_OVERLAPPED)});
  outcome.ratios = {{"over_serial", outcome.timings.ratio("ferry", "serial")}};
  return outcome;
}

struct Family {
  std::string stem;
  std::vector<Case> cases;
  const Variants& variants;
  Comparison comparison;
  int versions = kVersions;
};

double report_outcome(benchmark::State& state, const Case& shape, const Outcome& outcome) {
  state.counters.insert(outcome.ratios.begin(), outcome.ratios.end());
  state.counters["chunks"] = outcome.plan.chunks;
  if (outcome.timings.contains("copies") && shape.moves_a()) {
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
void add_family(const Options& options, const Family& family) {
  const auto summaries = std::make_shared<std::map<std::string, Summary>>();
  for (const Case& shape : family.cases) {
    for (const Variant& variant : family.variants) {
      const auto measure = [&options, &variant, shape, summaries, comparison = family.comparison,
                            versions = family.versions](benchmark::State& state) {
        auto& link = fixture<LinkCase>(options, versions);
        link.load(shape, variant.settings);
        const Outcome outcome = comparison(link, shape, variant.tuning, options);
        (*summaries)[variant.suffix].add(shape.label, outcome.timings.time("ferry"),
                                         outcome.ratios);
        return report_outcome(state, shape, outcome);
      };
      add_row(family.stem + shape.label + variant.suffix, measure, family.stem);
    }
  }
  for (const Variant& variant : family.variants) {
    add_row(family.stem + "geomean" + variant.suffix,
            [&variant, summaries](benchmark::State& state) {
              return (*summaries)[variant.suffix].report(state);
            });
  }
}

std::vector<Case> cases_of(const Options& options, ferry_gemm_operation operation) {
  std::vector<Case> cases = options.cases;
  std::erase_if(cases, [&](const Case& shape) { return shape.gemm != operation; });
  return cases;
}

// Rank 0's product in a world of its own, where no chunk shapes the tiles or their order.
std::vector<Case> on_one_rank(std::vector<Case> cases) {
  for (Case& shape : cases) shape = {shape.label, 1, shape.m, shape.own_n(), shape.k};
  return cases;
}

}  // namespace

void add_link_rows(const Options& options) {
  std::shared_ptr<TorchPeer> torch;
  if (!options.torch_script.empty()) {
    torch = std::make_shared<TorchPeer>(options.torch_script);
    benchmark::AddCustomContext("torch", torch->version());
  }
  const Comparison with_peers = [torch](LinkCase& link, const auto&... rest) {
    return against_floor(link, rest..., torch.get());
  };
  const ferry_gemm_operation unnamed = Shape{}.gemm;  // its rows' names leave it out
  for (const Shape& each : every_gemm()) {
    if (each.sums()) continue;
    const std::string stem =
        each.gemm == unnamed ? "link/" : fmt::format("link/{}/", each.info().name);
    add_family(options,
               {stem, cases_of(options, each.gemm), options.passive[each.gemm], with_peers});
  }
  const Variants& variants = options.variants;
  for (const auto& [stem, cases] :
       {std::pair{"", cases_of(options, unnamed)}, std::pair{"other/", other_gemm_cases()}}) {
    add_family(options, {fmt::format("gemm/{}", stem), cases, variants, against_cublas, 1});
    add_family(options,
               {fmt::format("kernel/{}", stem), on_one_rank(cases), variants, against_cublas, 1});
  }
  add_family(options, {"auto/", auto_cases(), variants, against_serial});
}

}  // namespace ferry::bench
