// The interface between the runtime and the module that reaches other nodes. It is private, as
// engines/backend.hpp is. Any thread may use a Network, and no method waits for another rank.
// Failures are thrown as Error.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/error.hpp"
#include "engines/build_id.hpp"

namespace ferry {

class Network {
 public:
  // It does not wait for what is still in flight.
  virtual ~Network() = default;

  // Moves everything along. The queries below tell what the latest call has found.
  virtual void progress() = 0;

  // ---- Notes: small, copied, and in order between two ranks on each channel ----

  enum class Channel : uint8_t { kBootstrap, kHello, kFault };

  virtual void post(int peer, Channel channel, std::span<const std::byte> note) = 0;
  virtual std::optional<std::vector<std::byte>> take(int peer, Channel channel) = 0;
  // Whether the peer has destroyed its Network. All its notes have then come.
  virtual bool has_left(int peer) = 0;

  // ---- Data, between blocks of equal size. `tag` is below kTags. ----

  static constexpr int kTags = 1 << 14;

  // Holds the blocks' memory for as long as the network may touch it, which can be for ever.
  virtual void keep(std::shared_ptr<void> memory) = 0;
  // The peer must already have asked for it.
  virtual void send(int peer, int tag, std::span<const std::byte> block) = 0;
  virtual void receive(int peer, int tag, std::span<std::byte> block) = 0;
  // The tag of a block that has landed; each once.
  virtual std::optional<int> take_landed() = 0;
  // Whether a note or a block has yet to leave.
  virtual bool is_sending() = 0;
};

// A module exports one as `ferry_network`.
struct NetworkModule {
  const char* build_id;
  // Throws FERRY_ERROR_UNSUPPORTED, with the reason, if this process could not open a network.
  void (*require_usable)(const ferry_world_options& options);
  // Collective, once every rank has passed that. `peers` are the ranks of the other nodes.
  std::unique_ptr<Network> (*open)(const ferry_world_options& options, std::span<const int> peers);
};

}  // namespace ferry
