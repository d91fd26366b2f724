// The rows of single copies: by an engine, in each way that it can be told, against compute units.
#include <algorithm>

#include "bench/rows/copy/peer_copier.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

struct Method {
  const char* name;
  double (*time)(PeerCopier&, const Copies&);
};

constexpr std::array<Method, 4> kMethods{{
    {"host", [](PeerCopier& copier, const Copies& copies) { return copier.by_host(copies, 1); }},
    {"host-queues",
     [](PeerCopier& copier, const Copies& c) { return copier.by_host(c, kManyQueues); }},
    {"triggered",
     [](PeerCopier& copier, const Copies& copies) { return copier.by_trigger(copies); }},
    {"kernel", [](PeerCopier& copier, const Copies& copies) { return copier.by_kernel(copies); }},
}};

// The row's time is the latency: of a copy that is awaited before the next one starts. The
// bandwidth is that of copies back to back, which for compute units is the same thing.
double measure_copies(benchmark::State& state, const Sampling& sampling, PeerCopier& copier,
                      const Method& method, const Copies& copies) {
  Copies streamed = copies;
  streamed.waits_for_each = false;
  std::vector<Contender> contenders{{"engine", [&] { return method.time(copier, copies); }},
                                    {"cu", [&] { return copier.by_units(copies); }}};
  const bool several = copies.batch.count > 1;
  if (several) contenders.push_back({"streamed", [&] { return method.time(copier, streamed); }});
  const Timings timings = time_in_turns({sampling.samples, sampling.seconds / 10}, contenders);

  const double kilobytes = static_cast<double>(copies.bytes()) / 1e3;
  state.counters.insert({{"gbps", kilobytes / timings.time(several ? "streamed" : "engine")},
                         {"cu_gbps", kilobytes / timings.time("cu")},
                         {"cu_groups", copier.groups(copies)},
                         {"over_cu", timings.ratio("engine", "cu")}});
  state.SetLabel(copier.describe());
  return report(state, timings, "engine");
}

// The least size from which on the engine's latency is within 5% of the compute units', or better.
double report_crossover(benchmark::State& state, const std::map<int64_t, double>& over_cu) {
  if (over_cu.empty()) fail(FERRY_ERROR_UNSUPPORTED, "no size has a result");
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
      const double microseconds =
          measure_copies(state, options.sampling, fixture<PeerCopier>(options, peer, largest),
                         method, Copies::of(bytes, in_rows, pushes, largest));
      (*over_cu)[bytes] = state.counters.at("over_cu");
      return microseconds;
    };
    add_row(fmt::format("{}/bytes:{}{}", name, bytes, suffix), row, stem);
  }
  const auto crossover = [=](benchmark::State& state) { return report_crossover(state, *over_cu); };
  add_row(name + "/crossover" + suffix, crossover, stem);
}

void add_peer_rows(const Options& options, Peer peer, const std::string& stem) {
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
  add_peer_rows(options, Peer::kPassive, "copy");
  if (options.devices > 1 || options.backend == "host") {
    add_peer_rows(options, Peer::kReal, "peer-copy");
  } else {
    add_skipped_row("peer-copy", "it needs two GPUs");
  }
}

}  // namespace ferry::bench
