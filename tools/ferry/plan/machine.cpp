#include "tools/ferry/plan/machine.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/plan/cost/gpu_figures.hpp"
#include "runtime/topology/machine.hpp"
#include "tools/common/failure.hpp"

namespace ferry::cli {
namespace {

std::optional<double> scaled(std::optional<double> value, double scale, const char* name) {
  constexpr double kLeast = 1e-3, kMost = 1e6;
  if (!value) return std::nullopt;
  if (std::isnan(*value) || *value < kLeast || *value > kMost) {
    fail_usage("{} is {}; it must be from {} to {}", name, *value, kLeast, kMost);
  }
  return *value * scale;
}

std::vector<std::vector<Placement>> place_ranks(const Topology& topology, int ranks) {
  std::vector<DeviceAddress> devices(ranks);
  for (size_t rank = 0; rank < devices.size() && !topology.gpus.empty(); ++rank) {
    const Gpu& gpu = topology.gpus[rank % topology.gpus.size()];
    devices[rank] = {gpu.pci, gpu.gpu_id};
    devices[rank].pci.function += gpu.partition.value_or(0);
  }
  std::vector<std::vector<Placement>> placements(ranks);
  for (int rank = 0; rank < ranks; ++rank) placements[rank] = place_rank(topology, devices, rank);
  return placements;
}

// A partition whose size no source states has an equal share of its package.
std::optional<GpuFigures> figures_of_first(const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return std::nullopt;
  const Gpu& gpu = gpus.front();
  std::optional<GpuFigures> figures = figures_for(gpu);
  if (figures && gpu.partition && !gpu.compute_units) {
    const auto partitions = static_cast<int>(std::ranges::count(gpus, gpu.pci, &Gpu::pci));
    figures->units = std::max(figures->units / partitions, 1);
  }
  return figures;
}

// Makes the fastest kernel reach `flops` on the whole device.
void calibrate(GpuFigures& figures, double flops) {
  const double published = make_rates(1, 1, 1, figures.kernels, figures.units).gemm_flops;
  for (GemmKernel& kernel : figures.kernels) kernel.flops *= flops / published;
}

// AMD's families go by the names of their architectures.
std::string architecture_of(const std::string& family) {
  for (const auto& [name, architecture] : {std::pair{"Volta", "sm_70"},
                                           {"Ampere", "sm_80"},
                                           {"Hopper", "sm_90"},
                                           {"Blackwell", "sm_100"}}) {
    if (family.starts_with(name)) return architecture;
  }
  return family;
}

}  // namespace

PlannedMachine plan_machine(const PlanOptions& options, const Shape& shape) {
  const std::optional<double> link = scaled(options.link_gbps, 1e9, "--link-gbps");
  const std::optional<double> chunk = scaled(options.chunk_us, 1e-6, "--chunk-us");
  const std::optional<double> flops = scaled(options.tflops, 1e12, "--tflops");
  const Machine loaded = load_machine({options.xml, options.kfd, options.machine});
  const std::vector<Gpu>& gpus = loaded.topology.gpus;
  const int count = static_cast<int>(gpus.size());
  const int ranks = !options.shape.ranks && count > 1 ? std::min(count, kMaxRanks) : shape.ranks;

  PlannedMachine machine{ranks};
  const std::optional<GpuFigures> known = figures_of_first(gpus);
  GpuFigures figures = known.value_or(default_figures());
  if (flops) calibrate(figures, *flops);
  if (known) {
    machine.description = fmt::format("{} x {} ({}, {} compute units)", count,
                                      gpus.front().name.empty() ? "GPU" : gpus.front().name,
                                      figures.family, figures.units);
  } else {
    const char* lack = gpus.empty() ? "the machine has no GPU" : "the GPU's speed is not known";
    machine.description = fmt::format("{}, so the plan is for an H100", lack);
    if (!link || (!flops && !shape.collective)) {
      machine.no_estimate =
          fmt::format("{}; give --link-gbps{}", lack, shape.collective ? "" : " and --tflops");
    }
  }
  const int sharers = options.passive || count == 0 ? 1 : ceil_div(ranks, count);
  if (sharers > 1 && !link && machine.no_estimate.empty()) {
    machine.no_estimate = "ranks share a GPU, so no link carries their copies; give --link-gbps";
  }

  machine.setup = {architecture_of(figures.family), ranks,
                   peers_of(ranks, options.passive, sharers > 1)};
  machine.placements = place_ranks(loaded.topology, ranks);
  const double fabric = figures.fabric_bytes_per_second;
  const bool passive = options.passive;
  const auto rate = [=, placements = machine.placements](int from, int to) {
    if (link || passive) return link.value_or(kHostLinkBytesPerSecond);
    const Link& between = placements[from][to].link;
    return achieved_bytes_per_second(
        between, between.kind == LinkKind::kUnknown ? kHostLinkBytesPerSecond : fabric);
  };
  machine.costs = {rate, chunk.value_or(figures.chunk_seconds), figures.round_seconds};

  const DeviceFigures device{figures.kernels, std::max(figures.units / sharers, 1),
                             machine.costs.chunk_seconds, !gpus.empty()};
  std::vector<RankView> views(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const double usual = rate(rank, peer_of_queue(rank, 0, ranks));
    LinkUse use = passive ? LinkUse{1, usual}
                          : use_of_links(machine.placements[rank], rank,
                                         figures.queue_per_peer ? kMaxRanks : 1, usual);
    if (link) use.bytes_per_second = *link;
    views[rank] = view_of(device, use, ranks);
  }
  const RankView agreed = agree_on(views);
  machine.hardware = {agreed.rates, agreed.ring, device.kernels, device.units};
  machine.hardware.most_queues = ranks - 1;
  return machine;
}

}  // namespace ferry::cli
