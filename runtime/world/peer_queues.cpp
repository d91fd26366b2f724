#include "runtime/world/peer_queues.hpp"

#include <array>
#include <map>
#include <mutex>
#include <tuple>

#include "base/digest.hpp"
#include "runtime/plan/builders/host_route.hpp"
#include "runtime/topology/machine.hpp"
#include "runtime/world/measure/coherence.hpp"

namespace ferry {
namespace {

// What the worlds of this process share.
struct Process {
  std::mutex mutex;
  // By own device, the peer's, whether the far side is host memory, and the kind of queue.
  std::map<std::tuple<DeviceId, DeviceId, bool, std::string>, ferry_carrier> tested;
  // Ranks of all worlds, by device. Where queues need compute units, GEMMs of two worlds that
  // together filled the device would starve the queues that both wait for.
  std::map<DeviceId, int> ranks_by_device;
};

Process& process() {
  static auto* const kProcess = new Process;  // worlds may outlive static destructors
  return *kProcess;
}

// The tile that libraries usually have.
std::vector<GemmKernel> usual_kernels(double unit_flops) {
  GemmKernel kernel{128, 256, 1, unit_flops};
  kernel.has_swiglu = true;
  std::ranges::fill(kernel.fp8, GemmKernel::Fp8{2 * unit_flops, true});
  return {kernel};
}

// Without peer access no link between the devices matters, and the others' may be hidden.
std::vector<Placement> place(const Roster& roster, bool peer_access) {
  const std::vector<int> ranks = roster.local_ranks();
  if (!peer_access || !address_of(roster.self().device).pci.known())
    return std::vector<Placement>(ranks.size());
  std::vector<DeviceAddress> addresses;
  addresses.reserve(ranks.size());
  for (const int rank : ranks) addresses.push_back(address_of(roster.members[rank].device));
  return place_rank(live_machine().topology, addresses, roster.nodes.local_index(roster.rank));
}

}  // namespace

PeerQueues::PeerQueues(Bootstrap& bootstrap, const Roster& roster, Device& device, const Heap& heap,
                       const GemmChoice& gemms, int queues, int most_queues, int free_units,
                       const Measure& measure)
    : roster_(roster),
      device_(device),
      heap_(heap),
      local_index_(roster.nodes.local_index(roster.rank)),
      free_units_(free_units),
      placements_(place(roster, heap.has_peer_access())),
      hardware_{.kernels = device.traits().kernels,
                .nodes = roster.nodes,
                .gemms = gemms,
                .peer_access = heap.has_peer_access()},
      carriers_(roster.ranks(), FERRY_CARRIER_NONE) {
  const bool may_choose_queues = assume_rates(bootstrap, queues);
  most_queues = greater(most_queues, hardware_.rates.queues);
  const std::vector<int> local = roster.local_ranks();
  for (size_t index = 0; index < local.size(); ++index) {
    const Placement& placement = placements_[index];
    placed_.push_back({{local[index], device_of(local[index]), placement.engine.value_or(-1)},
                       placement.candidates});
  }
  const Found found = measure(hardware_, placed_);
  if (found.measured) {
    apply(*found.measured, may_choose_queues, hardware_);
    adopt_engines(found.measured->engines);
  }
  source_ = found.source;

  if (!heap.has_peer_access()) most_queues = 1;
  for (int index = 0; index < most_queues && index + 1 < std::ssize(local); ++index) {
    const int among = index < hardware_.rates.queues ? hardware_.rates.queues : most_queues;
    queues_.push_back(device.create_queue(
        placed_[peer_to_place_for(placements_, local_index_, index, among)].options));
  }
  hardware_.most_queues = static_cast<int>(queues_.size());
  if (!heap.has_peer_access() && !queues_.empty()) {
    static_assert(kHostInboundQueue == 1);
    queues_.push_back(create_queue(local[(local_index_ + 1) % local.size()]));
  }
  if (const std::vector<int> remote = roster.remote_ranks(); !remote.empty()) {
    network_queues_ = {create_queue(remote.front()), create_queue(remote.back())};
  }
  const int row_by_row = std::ranges::any_of(queues_, &Queue::copies_row_by_row) ? 1 : 0;
  hardware_.rates.row_by_row =
      std::ranges::max(bootstrap.all_gather(BootstrapStep::kCreateWorld, row_by_row)) != 0;
  if (hardware_.rates.row_by_row) hardware_.rates.row_seconds = hardware_.rates.chunk_seconds;
  test_carriers(bootstrap);
  if (tests_caches()) test_caches(bootstrap);
  copies_need_units_ =
      host_carrier_ == FERRY_CARRIER_CU || std::ranges::count(carriers_, FERRY_CARRIER_CU) > 0;
  const std::lock_guard lock(process().mutex);
  ++process().ranks_by_device[roster.self().device];
}

PeerQueues::~PeerQueues() {
  const std::lock_guard lock(process().mutex);
  --process().ranks_by_device[roster_.self().device];
}

// Returns whether measuring may change the number of queues.
bool PeerQueues::assume_rates(Bootstrap& bootstrap, int queues) {
  const DeviceTraits& traits = device_.traits();
  LinkUse use =
      roster_.passive_peers
          ? LinkUse{1, kHostLinkBytesPerSecond * greater(roster_.simulated_links, 1)}
          : use_of_links(placements_, local_index_, traits.queues, traits.link_bytes_per_second);
  if (queues != 0) use.queues = queues;
  if (!heap_.has_peer_access()) use = {1, kHostLinkBytesPerSecond};
  DeviceFigures device{traits.kernels, gemm_units(false), traits.chunk_seconds, !traits.is_host};
  if (device.kernels.empty()) device.kernels = usual_kernels(traits.unit_flops);
  RankView own = view_of(device, use, static_cast<int>(placements_.size()));
  own.queues_are_set = queues != 0 || traits.is_host || !heap_.has_peer_access();
  const RankView agreed = agree_on(bootstrap.all_gather(BootstrapStep::kCreateWorld, own));
  hardware_.rates = agreed.rates;
  hardware_.prefer_ring = agreed.ring;

  const std::vector<uint64_t> kinds = bootstrap.all_gather(
      BootstrapStep::kCreateWorld, digest_of(traits.architecture + traits.name));
  const bool alike = std::ranges::min(kinds) == std::ranges::max(kinds);
  hardware_.gemms.kernels = alike && hardware_.gemms.has_kernels
                                ? traits.kernels
                                : usual_kernels(hardware_.rates.gemm_flops / hardware_.rates.units);
  return !agreed.queues_are_set;
}

std::string PeerQueues::figures() const {
  return fmt::format("{}; {}", describe(hardware_.rates, roster_.ranks()), source_);
}

// Another node of the same kind has its devices in the same slots. Only a queue's speed depends on
// that, as the engines must be among its own candidates.
void PeerQueues::adopt_engines(std::span<const LinkEngines> links) {
  for (const auto& [from, to, engines] : links) {
    if (from != pci_number(roster_.self().device)) continue;
    for (PlacedPeer& peer : placed_) {
      const auto can_serve = [&](int engine) {
        return engine >= 0 && (peer.candidates >> engine & 1) != 0;
      };
      if (to != pci_number(peer.options.peer_device) || !can_serve(engines.engine)) continue;
      peer.options.engine = engines.engine;
      if (can_serve(engines.second)) peer.options.second_engine = engines.second;
    }
  }
}

std::unique_ptr<Queue> PeerQueues::create_queue(int peer) const {
  if (roster_.is_remote(peer)) return device_.create_queue({peer});
  const QueueOptions& placed = placed_[roster_.nodes.local_index(peer)].options;
  return device_.create_queue({peer, placed.peer_device, placed.engine});
}

bool PeerQueues::is_behind_host(int peer) const {
  return roster_.is_remote(peer) || (peer != roster_.rank && !heap_.has_peer_access());
}

DeviceId PeerQueues::device_of(int peer) const {
  return is_behind_host(peer) ? DeviceId{} : roster_.members[peer].device;
}

int PeerQueues::queue_number(int peer) const {
  if (roster_.is_remote(peer)) return kOutboundQueue;
  return queue_of_peer(local_index_, roster_.nodes.local_index(peer),
                       static_cast<int>(placements_.size()), hardware_.rates.queues);
}

// A test fills the device, so ranks that share one take turns.
void PeerQueues::test_carriers(Bootstrap& bootstrap) {
  const int ranks = roster_.ranks(), turns = roster_.turns_on_devices();
  const int own_turn = roster_.turn_on_device(roster_.rank);
  for (int turn = 0; turn < turns; ++turn) {
    for (int peer = 0; peer < ranks && turn == own_turn; ++peer) {
      if (peer == roster_.rank) continue;
      Queue& served_by = queue(queue_number(peer));
      carriers_[peer] = test(served_by, peer, FERRY_MEMORY_DEVICE);
      for (int spare = hardware_.rates.queues; spare < std::ssize(queues_); ++spare) {
        carriers_[peer] = std::max(carriers_[peer], test(queue(spare), peer, FERRY_MEMORY_DEVICE));
      }
      if (heap_.allocator(FERRY_MEMORY_HOST).capacity() > 0 && host_carrier_ != FERRY_CARRIER_CU &&
          !roster_.is_remote(peer)) {
        host_carrier_ = test(served_by, peer, FERRY_MEMORY_HOST);
      }
    }
    bootstrap.barrier();
  }
  // A world may have no host heap, and still copy to host memory.
  for (int peer = 0; peer < ranks; ++peer) {
    if (is_behind_host(peer)) host_carrier_ = std::max(host_carrier_, carriers_[peer]);
  }
}

void PeerQueues::test_caches(Bootstrap& bootstrap) {
  std::vector<Queue*> queues(roster_.ranks());
  for (int peer = 0; peer < roster_.ranks(); ++peer) {
    if (peer == roster_.rank || is_behind_host(peer) || roster_.is_passive(peer)) continue;
    queues[peer] = &queue(queue_number(peer));
  }
  // Its own engines write what it pulls, and what comes through host memory.
  queues[roster_.rank] = !queues_.empty() ? queues_.back().get() : network_queues_.back().get();
  seen_writers_ = test_coherence(bootstrap, roster_, device_, heap_, queues);
}

std::string PeerQueues::describe_queue(const Queue& queue) const {
  if (!tests_caches()) return queue.description();
  const int peer = queue.peer();
  const int writer = is_behind_host(peer) || roster_.is_passive(peer) ? roster_.rank : peer;
  return queue.description() + ((seen_writers_ >> writer & 1) != 0
                                    ? "; cache test passed"
                                    : "; cache test not run: the device was busy");
}

ferry_carrier PeerQueues::test(Queue& queue, int peer, ferry_memory memory) const {
  const std::tuple key(
      roster_.self().device, device_of(peer),
      memory == FERRY_MEMORY_HOST || roster_.is_passive(peer) || is_behind_host(peer),
      queue.description());
  if (const std::lock_guard lock(process().mutex); process().tested.contains(key)) {
    return process().tested[key];
  }
  constexpr size_t kHalf = Heap::kScratchBytes / 2;
  constexpr size_t kPitch = 8192;
  std::byte* near = heap_.scratch(FERRY_MEMORY_DEVICE, roster_.rank);
  std::byte* far = heap_.scratch(memory, peer) + kHalf;
  std::vector<Copy> copies;
  for (const auto& [to, from] : {std::pair{far, near}, {near, far}}) {
    copies.push_back({to, from, kHalf, 1, kHalf, kHalf});
    copies.push_back({to, from, kPitch / 2, kHalf / kPitch, kPitch, kPitch});
    copies.push_back({to + 2, from, kPitch / 2 - 2, 2, kPitch - 2, kPitch});  // as with an odd K
  }
  const ferry_carrier carrier = device_.probe(queue, copies);
  const std::lock_guard lock(process().mutex);
  return process().tested[key] = carrier;
}

int PeerQueues::groups_for(int64_t bytes) const {
  // On the host a workgroup is a new thread. A GPU needs several on each unit to fill its memory
  // bus.
  const bool host = device_.traits().is_host;
  const int64_t each = host ? 4 << 20 : 4 << 10;
  return static_cast<int>(
      std::clamp<int64_t>(ceil_div(bytes, each), 1, gemm_units(false) * (host ? 1 : 8)));
}

int PeerQueues::gemm_units(bool commands) const {
  int units = device_.traits().units - free_units_;
  int sharers = roster_.ranks_on_device();
  commands |= !heap_.has_peer_access();
  if (copies_need_units_ || (commands && device_.traits().commands_need_units)) {
    units -= greater(units / 32, 2);
    const std::lock_guard lock(process().mutex);
    sharers = greater(sharers, process().ranks_by_device[roster_.self().device]);
  }
  return greater(units / sharers, 1);
}

}  // namespace ferry
