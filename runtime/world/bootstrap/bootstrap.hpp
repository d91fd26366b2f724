// The ranks' slow path: blocking exchanges for set-up and allocation. No call's data goes this way.
//
// Every rank has a local socket to its root, the lowest rank of its node, which relays. In an
// exchange each rank sends one message and gets one back, and in between the roots trade their
// nodes' parts over the network. Any message may be an error instead, so that all learn one cause.
// While ranks are meeting, a connection that is no rank is turned away and harms nobody.
#pragma once

#include <chrono>
#include <cstring>
#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/deadline.hpp"
#include "runtime/world/bootstrap/message.hpp"
#include "runtime/world/bootstrap/network.hpp"

namespace ferry {

class Bootstrap {
 public:
  // A bootstrap of one rank.
  Bootstrap() = default;
  // Meets the other ranks as the options say.
  Bootstrap(const ferry_world_options& options, std::chrono::milliseconds timeout);

  const Nodes& nodes() const { return nodes_; }
  const std::shared_ptr<Network>& network() const { return network_; }  // null on one node

  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  // Called now and then during a wait, which it can end by throwing. It returns a bit for each rank
  // of the node that has gone.
  void set_interruption(std::function<uint64_t()> check) { interruption_ = std::move(check); }

  template <typename T>
  std::vector<T> all_gather(BootstrapStep step, const T& mine) {
    return unpack<T>(exchange(step, std::as_bytes(std::span(&mine, 1)), {}).bytes);
  }

  // Every rank gets the value that `owner` gives, and those of its node the descriptor too. The
  // others of that node give no descriptor.
  template <typename T>
  std::pair<T, FileDescriptor> broadcast(int owner, const T& value,
                                         const FileDescriptor& descriptor,
                                         BootstrapStep step = BootstrapStep::kCreateWorld) {
    Datagram all = exchange(step, std::as_bytes(std::span(&value, 1)), descriptor);
    return {unpack<T>(all.bytes)[owner], std::move(all.descriptor)};
  }

  void barrier(BootstrapStep step = BootstrapStep::kCreateWorld) { all_gather(step, char{}); }

  // Makes the other ranks' next exchange fail with this error. The bootstrap is useless afterwards.
  void announce(const std::exception& error) noexcept;

 private:
  template <typename T>
  std::vector<T> unpack(const std::vector<std::byte>& bytes) const {
    static_assert(std::is_trivially_copyable_v<T> &&
                  sizeof(T) * FERRY_MAX_RANKS < kLargestDatagram);
    std::vector<T> all(ranks_);
    std::memcpy(static_cast<void*>(all.data()), bytes.data(), bytes.size());
    return all;
  }

  std::string agree_on_name(const ferry_world_options& options, FileDescriptor& listener);
  void admit(const FileDescriptor& listener);
  void join(const std::string& name, bool listening);
  Datagram exchange(BootstrapStep step, std::span<const std::byte> mine,
                    const FileDescriptor& descriptor);
  Datagram collect(BootstrapStep step, std::span<const std::byte> mine);
  void trade(BootstrapStep step, std::vector<std::byte>& all);
  Datagram await_reply(BootstrapStep step, size_t size);
  std::vector<size_t> poll(std::span<const FileDescriptor* const> sockets, BootstrapStep step);
  void check_interruption(BootstrapStep step);

  int rank_ = 0;
  int ranks_ = 1;
  std::chrono::milliseconds timeout_{};
  std::function<uint64_t()> interruption_;
  std::optional<Deadline> grace_;  // once this exchange has found a rank gone
  Nodes nodes_;
  int root_ = 0;
  std::vector<int> members_;             // at a root: the other ranks of its node
  std::vector<int> far_roots_;           // at a root: those of the other nodes
  std::vector<FileDescriptor> sockets_;  // by rank: a root has its members, and they have it
  std::shared_ptr<Network> network_;
};

}  // namespace ferry
