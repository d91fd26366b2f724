// The rows of single copies: by an engine, in each way that it can be told, against compute units.
#include <fmt/core.h>

#include <algorithm>

#include "bench/harness/names.hpp"
#include "bench/rows/copy/beside.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

struct Method {
  const char* name;
  double (*time)(Route&, const Copies&);
};

constexpr std::array<Method, 4> kMethods{{
    {"host", [](Route& route, const Copies& copies) { return route.by_host(copies, 1); }},
    {"host-queues", [](Route& route, const Copies& c) { return route.by_host(c, kManyQueues); }},
    {"triggered", [](Route& route, const Copies& copies) { return route.by_trigger(copies); }},
    {"kernel", [](Route& route, const Copies& copies) { return route.by_kernel(copies); }},
}};

// The row's time is the latency: of a copy that is awaited before the next one starts. The
// bandwidth is that of copies back to back, which for compute units is the same thing.
double measure(benchmark::State& state, const Effort& effort, Route& route, const Method& method,
               const Copies& copies) {
  Copies streamed = copies;
  streamed.waits_for_each = false;
  std::vector<Entrant> entrants{{"engine", [&] { return method.time(route, copies); }},
                                {"cu", [&] { return route.by_units(copies); }}};
  const bool several = copies.batch.count > 1;
  if (several) entrants.push_back({"streamed", [&] { return method.time(route, streamed); }});
  const Standings standings = compete({effort.samples, effort.seconds / 10}, entrants);

  const auto time = [&](const char* name) { return standings.at(name).median(); };
  const double kilobytes = static_cast<double>(copies.bytes()) / 1e3;
  state.counters.insert({{"gbps", kilobytes / time(several ? "streamed" : "engine")},
                         {"cu_gbps", kilobytes / time("cu")},
                         {"cu_groups", route.groups(copies)},
                         {"over_cu", time("engine") / time("cu")}});
  state.SetLabel(route.describe());
  return report(state, standings, "engine");
}

// The least size from which on the engine's latency is within 5% of the compute units', or better.
double report_crossover(benchmark::State& state, const std::map<int64_t, double>& over_cu) {
  if (over_cu.empty()) throw Unsupported("no size has a result");
  const auto behind = std::find_if(over_cu.rbegin(), over_cu.rend(),
                                   [](const auto& size) { return size.second > 1.05; });
  if (behind == over_cu.rbegin()) {
    state.SetLabel(fmt::format("compute units are faster at {} KiB", behind->first >> 10));
  } else {
    const int64_t bytes = behind.base()->first;
    state.counters["bytes"] = static_cast<double>(bytes);
    state.SetLabel(fmt::format("the engine keeps up from {} KiB", bytes >> 10));
  }
  return 0;
}

void add_series(const Options& options, Peer peer, const std::string& stem, bool pushes,
                bool in_rows, const Method& method) {
  const std::string name = fmt::format("{}/{}/{}/{}", stem, pushes ? "push" : "pull",
                                       in_rows ? "2d" : "1d", method.name);
  const std::string suffix = settings_suffix(options.copy_settings);
  const auto over_cu = std::make_shared<std::map<int64_t, double>>();
  const uint64_t largest = options.copy_bytes.back();
  for (const int64_t bytes : options.copy_bytes) {
    const auto row = [=, &options, &method](benchmark::State& state) {
      const auto route = [&]() -> Route& { return set_up<Route>(options, peer, largest); };
      if (!route().world().usable()) kept_set_up().reset();
      const double microseconds = measure(state, options.effort, route(), method,
                                          Copies::of(bytes, in_rows, pushes, largest));
      (*over_cu)[bytes] = state.counters.at("over_cu");
      return microseconds;
    };
    add_row(fmt::format("{}/bytes:{}{}", name, bytes, suffix), row, stem);
  }
  const auto crossover = [=](benchmark::State& state) { return report_crossover(state, *over_cu); };
  add_row(name + "/crossover" + suffix, crossover, stem);
}

void add_rows(const Options& options, Peer peer, const std::string& stem) {
  for (const bool pushes : {false, true}) {
    for (const bool in_rows : {false, true}) {
      for (const Method& method : kMethods)
        add_series(options, peer, stem, pushes, in_rows, method);
    }
  }
  add_beside_rows(options, peer, stem + "/beside-gemm/");
}

}  // namespace

void add_copy_rows(const Options& options) {
  add_rows(options, Peer::kPassive, "copy");
  if (options.devices > 1 || options.backend == "host") {
    add_rows(options, Peer::kReal, "peer-copy");
  } else {
    add_skipped_row("peer-copy", "it needs two GPUs");
  }
}

}  // namespace ferry::bench
