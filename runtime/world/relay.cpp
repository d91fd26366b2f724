#include "runtime/world/relay.hpp"

#include <cstring>

namespace ferry {
namespace {

using namespace std::chrono_literals;
using Channel = Network::Channel;

constexpr auto kSpinTime = 2ms;
// After a fault only its message matters, and blocks ahead of it may never be taken.
constexpr auto kFaultFlushTime = 200ms;

struct RemoteHello {
  Call call;
  uint64_t greeting;
};

}  // namespace

Relay::Relay(std::shared_ptr<Network> network, const Roster& roster, Device& device,
             const Heap& heap, Faults& faults, uint32_t first_round,
             const std::function<void()>& bind_thread)
    : network_(std::move(network)),
      faults_(faults),
      rank_(roster.rank),
      memory_(
          std::make_shared<SharedMemory>(sizeof(Header) + kStagingFactor * heap.workspace_bytes())),
      pin_(device.pin(place_near(device, *memory_))),
      on_host_(reinterpret_cast<Header*>(memory_->data())),
      on_device_(reinterpret_cast<Header*>(pin_.get())),
      round_(first_round),
      thread_(bind_thread, kSpinTime) {
  network_->keep(memory_);
  for (const int peer : roster.remote_ranks()) {
    Control* stand_in = peers_.emplace_back(Peer{peer, heap.stand_in(peer)}).stand_in;
    for (const int sender : {rank_, peer}) {
      std::ranges::fill(stand_in->hello[sender], uint64_t{first_round} << 32);
    }
    remote_ranks_ |= uint64_t{1} << peer;
  }
  thread_.add(*this);
  thread_.wake();
}

Relay::~Relay() {
  thread_.remove(*this);
  RunningClock clock;
  try {
    for (uint32_t polls = 0;; relax(polls++)) {
      pump();
      const auto waited = clock.elapsed();
      if (!network_->is_sending() || waited > (poisoned() ? kFaultFlushTime : faults_.timeout()))
        return;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nothing more can be sent
  }
}

Proxy::Activity Relay::pump() noexcept {
  try {
    network_->progress();
    hear_faults();
    if (!poisoned()) {
      const bool began = begin_round();
      const bool met = pass_hellos();
      const bool moved = pass_blocks();
      return began || met || moved ? Proxy::Activity::kProgress : Proxy::Activity::kWaiting;
    }
    spread_fault();
    return network_->is_sending() ? Proxy::Activity::kWaiting : Proxy::Activity::kIdle;
  } catch (const std::exception& error) {
    faults_.report_own(error, "lost the other nodes: ");
    try {
      spread_fault();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): their own waits end
    }
    return Proxy::Activity::kIdle;
  }
}

std::span<std::byte> Relay::block(const Manifest::NetworkCopy& copy) const {
  return {reinterpret_cast<std::byte*>(on_host_ + 1) + copy.offset, copy.bytes};
}

bool Relay::begin_round() {
  const uint32_t next = round_ + 1;
  const uint64_t greeting = load_relaxed(&peers_.front().stand_in->hello[rank_][next % 2]);
  if (greeting >> 32 != next) return false;
  if (!unsent_.empty() || network_->is_sending()) return false;
  current_ = on_host_->manifest;
  if (poisoned()) return false;  // two calls at once may have mixed their manifests
  round_ = next;
  for (int i = 0; i < current_.count; ++i) {
    const Manifest::NetworkCopy& copy = current_.copies[i];
    store_relaxed(&on_host_->words[i], 0U);
    if (copy.sends != 0) {
      unsent_.push_back(i);
    } else {
      network_->receive(copy.peer, copy.tag, block(copy));
    }
  }
  const RemoteHello hello{current_.call, greeting};
  for (Peer& peer : peers_) {
    network_->post(peer.rank, Channel::kHello, std::as_bytes(std::span(&hello, 1)));
    peer.met = false;
  }
  return true;
}

void Relay::report_left(int peer) {
  hear_faults();  // one of which may be why it left
  faults_.report(FERRY_ERROR_TIMEOUT,
                 fmt::format("rank {0} gave up in round {1}, waiting for rank {2} to call; rank "
                             "{2} has destroyed its world",
                             rank_, round_, peer));
}

// Each peer sends one for each round, in order.
bool Relay::pass_hellos() {
  bool any = false;
  for (Peer& peer : peers_) {
    if (peer.met) continue;
    const bool left = network_->has_left(peer.rank);
    const auto note = network_->take(peer.rank, Channel::kHello);
    if (!note && left) report_left(peer.rank);
    if (!note) continue;
    RemoteHello hello{};
    std::memcpy(&hello, note->data(), std::min(sizeof hello, note->size()));
    peer.stand_in->call = hello.call;
    store_relaxed(&peer.stand_in->hello[peer.rank][round_ % 2], hello.greeting);
    any = peer.met = true;
  }
  return any;
}

bool Relay::pass_blocks() {
  size_t passed = std::erase_if(unsent_, [&](int i) {
    if (load_relaxed(&on_host_->words[i]) != kRaised || poisoned()) return false;
    const Manifest::NetworkCopy& copy = current_.copies[i];
    network_->send(copy.peer, copy.tag, block(copy));
    bytes_sent_ += copy.bytes;
    ++chunks_sent_;
    return true;
  });
  for (std::optional<int> tag; (tag = network_->take_landed()); ++passed) {
    for (int i = 0; i < current_.count; ++i) {
      const Manifest::NetworkCopy& copy = current_.copies[i];
      if (copy.sends == 0 && copy.tag == *tag) store_relaxed(&on_host_->words[i], kRaised);
    }
  }
  return passed > 0;
}

// A note is the status in one byte, and then the message.
void Relay::hear_faults() {
  for (const Peer& peer : peers_) {
    const auto note = network_->take(peer.rank, Channel::kFault);
    if (!note) continue;
    fault_is_known_ = true;
    faults_.report(static_cast<ferry_status>(note->front()),
                   {reinterpret_cast<const char*>(note->data()) + 1, note->size() - 1});
  }
}

void Relay::spread_fault() {
  for (uint32_t& word : on_host_->words) store_relaxed(&word, kRaised);
  if (std::exchange(fault_is_known_, true)) return;
  try {
    faults_.check();
  } catch (const Error& error) {
    const std::string note = static_cast<char>(error.status()) + std::string(error.what());
    for (const Peer& peer : peers_) {
      network_->post(peer.rank, Channel::kFault, std::as_bytes(std::span(note)));
    }
  }
}

}  // namespace ferry
