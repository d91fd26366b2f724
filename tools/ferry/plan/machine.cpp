#include "tools/ferry/plan/machine.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/rocm/gemm/estimates.hpp"
#include "runtime/plan/choose/gemm_search.hpp"
#include "runtime/plan/cost/gpu_figures.hpp"
#include "runtime/topology/machine.hpp"
#include "runtime/tuning/measurement_cache.hpp"
#include "tools/common/elements.hpp"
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
  for (GemmKernel& kernel : figures.kernels) {
    kernel.flops *= flops / published;
    for (GemmKernel::Fp8& fp8 : kernel.fp8) fp8.flops *= flops / published;
  }
}

// A world asks its devices. Here the family must tell.
void require_fp8_types(const Shape& shape, std::string_view family) {
  if (!shape.fp8) return;
  const bool has_none = family == "gfx90a" || family == "Volta" || family == "Ampere";
  for (const ferry_dtype dtype : {shape.fp8->a.dtype, shape.fp8->b.dtype}) {
    if (has_none || (dtype == FERRY_E4M3FNUZ) != (family == "gfx942")) {
      fail_usage("{} does not multiply {}; it has {}", family, dtype_name(dtype),
                 has_none             ? "no FP8 type"
                 : family == "gfx942" ? "e4m3fnuz"
                                      : "e4m3fn and e5m2");
    }
  }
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

struct Kept {
  std::filesystem::path path;
  Measurements measured;
};

// What this release measured last on such GPUs, with as many ranks.
std::optional<Kept> newest_for(const Gpu& gpu, const Setup& setup) {
  namespace fs = std::filesystem;
  std::optional<Kept> newest;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(measurement_folder(), error)) {
    try {
      Kept kept{entry.path(), read_measurements(entry.path())};
      const Circumstances& then = kept.measured.circumstances;
      const bool is_alike =
          gpu.vendor == GpuVendor::kAmd
              ? then.setup.architecture == setup.architecture && then.units == gpu.compute_units
              : then.device == gpu.name;
      if (is_alike && !then.simulated && then.version == FERRY_VERSION &&
          then.setup.ranks == setup.ranks && then.setup.peers == setup.peers &&
          (!newest || entry.last_write_time(error) > last_write_time(newest->path, error))) {
        newest = std::move(kept);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A world measures anew in place of a damaged file.
    }
  }
  return newest;
}

// The machine on which they were measured, wherever that is. Only its kernels are looked up.
PlannedMachine machine_of(const Kept& kept) {
  const Circumstances& then = kept.measured.circumstances;
  const int ranks = then.setup.ranks;
  const auto amd = rocm::estimated_kernels(then.setup.architecture);
  const DeviceFigures device{
      then.setup.architecture.starts_with("gfx") ? std::vector(amd.begin(), amd.end())
                                                 : default_figures().kernels,
      std::max(then.units / (then.setup.peers == Peers::kShared ? ranks : 1), 1),
      default_figures().chunk_seconds, then.setup.architecture != "host"};
  PlannedMachine machine{ranks, fmt::format("{} ({} compute units){}", then.device, then.units,
                                            then.simulated ? ", with simulated links" : "")};
  if (!device.is_gpu) machine.description += ", but the plan is for an H100 of that speed";
  Hardware& hardware = machine.hardware;
  hardware = {view_of(device, {kept.measured.queues, kHostLinkBytesPerSecond}, ranks).rates, false,
              device.kernels, device.units};
  hardware.gemms.kernels = device.kernels;
  hardware.gemms.vendor_competes = kept.measured.gemms[0][0].vendor != 0;
  hardware.gemms.has_kernels = kept.measured.gemms[0][0].own != 0;
  hardware.gemms.searches_details = gains_by_search(then.setup.architecture);
  hardware.peer_access = then.peer_access;
  hardware.most_queues = ranks - 1;
  apply(kept.measured, device.is_gpu && then.peer_access, hardware);
  machine.figures =
      fmt::format("{}; from '{}'", describe(hardware.rates, ranks), kept.path.string());
  machine.costs = {hardware.rates};
  machine.placements.assign(ranks, std::vector<Placement>(ranks));
  machine.setup = then.setup;
  return machine;
}

PlannedMachine machine_in_file(const PlanOptions& options, const Shape& shape) {
  if (options.link_gbps || options.chunk_us || options.tflops ||
      !(options.xml + options.kfd + options.machine).empty()) {
    fail_usage("--measurements describes the machine, so it takes no other machine and no rates");
  }
  PlannedMachine machine =
      machine_of({options.measurements, read_measurements(options.measurements)});
  if (options.shape.ranks && shape.ranks != machine.ranks) {
    fail_usage("--ranks is {}, but '{}' was measured with {}", shape.ranks, options.measurements,
               machine.ranks);
  }
  return machine;
}

}  // namespace

PlannedMachine plan_machine(const PlanOptions& options, const Shape& shape) {
  if (!options.measurements.empty()) return machine_in_file(options, shape);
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
  if (known) require_fp8_types(shape, figures.family);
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
  const bool is_here = (options.xml + options.kfd + options.machine).empty() && !gpus.empty();
  if (const auto kept = is_here && !link && !chunk && !flops
                            ? newest_for(gpus.front(), machine.setup)
                            : std::nullopt) {
    PlannedMachine measured = machine_of(*kept);
    measured.description = machine.description;
    measured.placements = machine.placements;
    return measured;
  }
  const double fabric = figures.fabric_bytes_per_second;
  const bool passive = options.passive;
  const auto rate = [=, placements = machine.placements](int from, int to) {
    if (link || passive) return link.value_or(kHostLinkBytesPerSecond);
    const Link& between = placements[from][to].link;
    return achieved_bytes_per_second(
        between, between.kind == LinkKind::kUnknown ? kHostLinkBytesPerSecond : fabric);
  };

  const DeviceFigures device{figures.kernels, std::max(figures.units / sharers, 1),
                             chunk.value_or(figures.chunk_seconds), !gpus.empty()};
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
  machine.hardware.gemms.kernels = device.kernels;
  // A built-in machine stands for a world that has measured it.
  GemmChoice& gemms = machine.hardware.gemms;
  gemms.vendor_competes = gemms.compares_assumed = !options.machine.empty() && sharers == 1;
  gemms.searches_details = gains_by_search(machine.setup.architecture);
  Rates& rates = machine.hardware.rates;
  rates.launch_seconds = figures.launch_seconds;
  rates.start_seconds = figures.start_seconds;
  machine.figures = describe(rates, ranks);
  machine.costs = {rates, rate};
  return machine;
}

}  // namespace ferry::cli
