// A rank's link to the other nodes: pinned host memory that the device shares with one thread,
// which serves the network. The thread learns everything from that memory, so graphs replay.
//
//   manifest    The round's first kernel writes it, and publishes it by its hello, which goes to
//               the remote peers' stand-in control blocks (runtime/world/heap.hpp).
//   hellos      The thread sends the rank's on, and then stores each remote peer's in its stand-in,
//               after that peer's call. So the handshake passes only once the manifest has been
//               read, the words are lowered, and all of the round before has left the staging.
//   sends       An engine raises one after filling a block of the staging; the thread sends it.
//   arrivals    The thread raises one once a block has landed; an engine awaits it.
//
// The thread also passes faults between its node's fault page and the others'. It looks at the
// fault page after seeing a send raised and before sending, so nothing meaningless leaves a failed
// node. After a fault it raises every arrival, which releases the engines.
#pragma once

#include <atomic>
#include <chrono>

#include "engines/network.hpp"
#include "engines/proxy/proxy.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/world/faults/faults.hpp"
#include "runtime/world/heap.hpp"

namespace ferry {

// What the network does for one rank in one round.
struct Manifest {
  struct NetworkCopy {
    uint64_t offset, bytes;  // in the staging
    int32_t peer;
    uint16_t tag;  // unique among the receiver's
    uint16_t sends;
  };

  Call call;
  int64_t count = 0;
  NetworkCopy copies[kMaxNetworkCopies];  // word i is raised to send, or on the arrival of, copy i

  std::span<const std::byte> used() const {
    return std::as_bytes(std::span(this, 1))
        .first(offsetof(Manifest, copies) + count * sizeof(NetworkCopy));
  }
};

class Relay final : Proxy::Client {
 public:
  Relay(std::shared_ptr<Network> network, const Roster& roster, Device& device, const Heap& heap,
        Faults& faults, uint32_t first_round, const std::function<void()>& bind_thread);
  // Waits, within the timeout, for what the rank still has to send.
  ~Relay();

  // These give the device's addresses.
  Manifest* manifest() const { return &on_device_->manifest; }
  uint32_t* word(int64_t copy) const { return &on_device_->words[copy]; }
  std::byte* staging() const { return reinterpret_cast<std::byte*>(on_device_ + 1); }

  uint64_t remote_ranks() const { return remote_ranks_; }  // a bit for each
  uint64_t bytes_sent() const { return bytes_sent_; }
  uint64_t chunks_sent() const { return chunks_sent_; }

  // Says that a call is coming, which spares it the end of a nap.
  void wake() { thread_.wake(); }

 private:
  struct alignas(4096) Header {
    Manifest manifest;
    uint32_t words[kMaxNetworkCopies];
  };
  struct Peer {
    int rank;
    Control* stand_in;
    bool met = true;  // its hello for the current round has been stored
  };

  Proxy::Activity pump() noexcept override;
  // Each returns whether it did anything.
  bool begin_round();
  bool pass_hellos();
  bool pass_blocks();
  void report_left(int peer);
  void hear_faults();
  void spread_fault();

  bool poisoned() const { return faults_.poisoned(); }
  std::span<std::byte> block(const Manifest::NetworkCopy& copy) const;

  std::shared_ptr<Network> network_;
  Faults& faults_;
  int rank_;
  std::shared_ptr<SharedMemory> memory_;
  Pin pin_;
  Header *on_host_, *on_device_;
  std::vector<Peer> peers_;
  uint64_t remote_ranks_ = 0;

  uint32_t round_;
  Manifest current_{};
  std::vector<int> unsent_;      // copies
  bool fault_is_known_ = false;  // to the other nodes
  std::atomic<uint64_t> bytes_sent_ = 0, chunks_sent_ = 0;
  Proxy thread_;
};

}  // namespace ferry
