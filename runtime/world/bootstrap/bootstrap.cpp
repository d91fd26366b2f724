#include "runtime/world/bootstrap/bootstrap.hpp"

#include <algorithm>
#include <bit>
#include <random>
#include <thread>

#include "runtime/world/bootstrap/records.hpp"

namespace ferry {
namespace {

using namespace std::chrono_literals;

// A root knows who is missing, so the others give it a little longer to say.
constexpr auto kGrace = 500ms;

// Connections that have not introduced themselves. Past this the oldest is dropped, so that silent
// ones cannot use up the root's descriptors.
constexpr size_t kMostPending = 2 * FERRY_MAX_RANKS;

bool send(const FileDescriptor& socket, const BootstrapHeader& header,
          std::span<const std::byte> payload, const FileDescriptor& descriptor = {}) {
  return send_datagram(socket, pack(header, payload), descriptor);
}

std::string as_reported(int rank, const char* cause) {
  return fmt::format("rank {} reports: {:.4096}", rank, cause);
}

}  // namespace

Bootstrap::Bootstrap(const ferry_world_options& options, std::chrono::milliseconds timeout)
    : rank_(options.rank), ranks_(options.ranks), timeout_(timeout) {
  const bool named = options.rendezvous != nullptr && *options.rendezvous != '\0';
  if (named == (options.all_gather != nullptr)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} ranks need one of all_gather and rendezvous to meet",
         ranks_);
  }
  FileDescriptor listener;
  const std::string name = named ? options.rendezvous : agree_on_name(options, listener);
  sockets_.resize(ranks_);
  if (rank_ != root_) {
    join(name, !named);
    return;
  }
  members_ = nodes_.ranks_on(nodes_.of(rank_), ranks_);
  std::erase(members_, rank_);
  for (int node = 0; node < nodes_.count(); ++node) {
    if (node != nodes_.of(rank_)) far_roots_.push_back(nodes_.lowest_on(node));
  }
  if (named) listener = listen_on(name);
  try {
    admit(listener);
  } catch (const Error& error) {
    announce(error);
    throw;
  }
  listener = {};  // before anyone goes on, so that the name can serve the next world
  for (const int rank : members_) send(sockets_[rank], {.step = BootstrapStep::kJoin}, {});
}

std::string Bootstrap::agree_on_name(const ferry_world_options& options, FileDescriptor& listener) {
  const auto name_on = [](const BootstrapRecord& record) {
    return fmt::format("{:016x}", record.name);
  };
  const auto fill = [&](BootstrapRecord& mine) {
    std::random_device random;
    mine.name = uint64_t{random()} << 32 | random();
    mine.node = node_identity(options);
    if (rank_ == 0) listener = listen_on(name_on(mine));
  };
  const BootstrapRecords records = gather_records(options, fill, as_reported);
  std::array<uint64_t, FERRY_MAX_RANKS> labels{};
  std::ranges::transform(records, labels.begin(), &BootstrapRecord::node);
  nodes_ = Nodes(std::span(labels).first(ranks_));
  root_ = nodes_.lowest_on(nodes_.of(rank_));
  const auto listen = [&] {
    if (rank_ == root_ && !listener) listener = listen_on(name_on(records[rank_]));
  };
  if (nodes_.several()) network_ = connect_nodes(options, nodes_, std::ref(listen));
  return name_on(records[root_]);
}

void Bootstrap::admit(const FileDescriptor& listener) {
  std::vector<FileDescriptor> pending;  // connected, but not yet introduced
  bool refused = false;
  Deadline deadline(timeout_);
  const auto absent = [](const FileDescriptor& socket) { return !socket; };
  while (true) {
    const auto missing = std::ranges::find_if(members_, [&](int rank) { return !sockets_[rank]; });
    if (missing == members_.end()) return;
    if (deadline.has_passed()) {
      fail(FERRY_ERROR_TIMEOUT, "rank {} did not call ferry_world_create within {} ms{}", *missing,
           timeout_.count(), refused ? "; a malformed message came, and was refused" : "");
    }
    std::vector<const FileDescriptor*> watched;
    watched.reserve(pending.size() + 1);
    for (const FileDescriptor& connection : pending) watched.push_back(&connection);
    watched.push_back(&listener);
    for (const size_t ready : poll(watched, BootstrapStep::kJoin)) {
      if (ready + 1 == watched.size()) {
        pending.push_back(accept_own_user(listener));
        continue;
      }
      FileDescriptor connection = std::move(pending[ready]);
      std::optional<Datagram> datagram = receive_datagram(connection);
      if (!datagram) continue;
      const std::optional<BootstrapHeader> introduction = read_introduction(*datagram);
      if (!introduction) {
        constexpr std::string_view kCause = "the rendezvous refused a malformed message";
        send(connection, {.status = FERRY_ERROR_MISMATCH}, std::as_bytes(std::span(kCause)));
        refused = true;
        continue;
      }
      const BootstrapHeader& header = *introduction;
      if (header.ranks == ranks_ && std::ranges::count(members_, header.rank) != 0 &&
          !sockets_[header.rank]) {
        sockets_[header.rank] = std::move(connection);
        continue;
      }
      sockets_.push_back(std::move(connection));  // so that it hears the cause too
      fail(FERRY_ERROR_MISMATCH, "ranks disagree: {} rank {} of {} came to a world of {} ranks",
           header.ranks == ranks_ ? "a second" : "a", header.rank, header.ranks, ranks_);
    }
    std::erase_if(pending, absent);
    if (pending.size() > kMostPending) pending.erase(pending.begin());
  }
}

void Bootstrap::join(const std::string& name, bool listening) {
  Deadline deadline(timeout_);
  while (!(sockets_[root_] = connect_to(name))) {
    if (listening) {
      fail(FERRY_ERROR_UNSUPPORTED,
           "rank {} cannot reach rank {}: it has failed, or runs as another user", rank_, root_);
    }
    if (deadline.has_passed()) {
      fail(FERRY_ERROR_TIMEOUT, "rank 0 did not open rendezvous \"{}\" within {} ms", name,
           timeout_.count());
    }
    std::this_thread::sleep_for(2ms);
  }
  send(sockets_[root_], {.step = BootstrapStep::kJoin, .rank = rank_, .ranks = ranks_}, {});
  await_reply(BootstrapStep::kJoin, 0);
}

Datagram Bootstrap::exchange(BootstrapStep step, std::span<const std::byte> mine,
                             const FileDescriptor& descriptor) {
  grace_.reset();
  if (rank_ != root_) {
    send(sockets_[root_], {.step = step, .rank = rank_}, mine, descriptor);
    return await_reply(step, mine.size() * ranks_);
  }
  try {
    Datagram all = collect(step, mine);
    trade(step, all.bytes);
    for (const int rank : members_) {
      send(sockets_[rank], {.step = step}, all.bytes, descriptor ? descriptor : all.descriptor);
    }
    return all;
  } catch (const Error& error) {
    announce(error);
    throw;
  }
}

Datagram Bootstrap::collect(BootstrapStep step, std::span<const std::byte> mine) {
  Datagram all{std::vector<std::byte>(mine.size() * ranks_)};
  std::ranges::copy(mine, all.bytes.begin() + std::ssize(mine) * rank_);
  std::vector<const FileDescriptor*> missing;
  missing.reserve(members_.size());
  for (const int rank : members_) missing.push_back(&sockets_[rank]);
  Deadline deadline(timeout_);
  while (!missing.empty()) {
    const std::vector<size_t> readable = poll(missing, step);
    if (readable.empty() && deadline.has_passed()) {
      fail(FERRY_ERROR_TIMEOUT, "rank {} did not reach {} within {} ms",
           missing.front() - sockets_.data(), describe(step), timeout_.count());
    }
    for (const size_t ready : readable) {
      const auto rank = static_cast<int>(std::exchange(missing[ready], nullptr) - sockets_.data());
      Datagram part = read_part(receive_datagram(sockets_[rank]), rank, rank_, step, mine.size());
      std::ranges::copy(part.bytes, all.bytes.begin() + std::ssize(mine) * rank);
      if (part.descriptor) all.descriptor = std::move(part.descriptor);
    }
    std::erase(missing, nullptr);
  }
  return all;
}

// `all` has the parts of this node's ranks, and zeros for the others.
void Bootstrap::trade(BootstrapStep step, std::vector<std::byte>& all) {
  constexpr Network::Channel kChannel = Network::Channel::kBootstrap;
  std::vector<int> missing = far_roots_;
  for (const int root : missing) network_->post(root, kChannel, pack({.step = step}, all));
  Deadline deadline(timeout_ + kGrace);
  while (!missing.empty()) {
    network_->progress();
    const size_t heard = std::erase_if(missing, [&](int root) {
      const bool left = network_->has_left(root);
      std::optional<Datagram> datagram;
      if (auto note = network_->take(root, kChannel)) datagram = Datagram{std::move(*note)};
      if (!datagram && !left) return false;
      const Datagram part = read_part(std::move(datagram), root, rank_, step, all.size());
      std::ranges::transform(all, part.bytes, all.begin(), std::bit_or());
      return true;
    });
    if (heard > 0) continue;
    check_interruption(step);
    if (deadline.has_passed()) {
      fail(FERRY_ERROR_TIMEOUT, "rank {} did not reach {} within {} ms", missing.front(),
           describe(step), timeout_.count());
    }
    std::this_thread::sleep_for(50us);
  }
}

Datagram Bootstrap::await_reply(BootstrapStep step, size_t size) {
  Deadline deadline(timeout_ + (nodes_.several() ? 2 : 1) * kGrace);
  const FileDescriptor* root = &sockets_[root_];
  while (poll({&root, 1}, step).empty()) {
    if (deadline.has_passed()) {
      fail(FERRY_ERROR_TIMEOUT, "rank {} did not complete {} within {} ms", root_, describe(step),
           timeout_.count());
    }
  }
  return read_part(receive_datagram(*root), root_, rank_, step, size);
}

std::vector<size_t> Bootstrap::poll(std::span<const FileDescriptor* const> sockets,
                                    BootstrapStep step) {
  std::vector<size_t> readable = wait_readable(sockets, 20ms);
  if (readable.empty()) check_interruption(step);
  return readable;
}

// A closed socket tells only the root, and a forked child may keep it open. A rank can also finish
// the exchange and go while the root's reply to this one is still to come.
void Bootstrap::check_interruption(BootstrapStep step) {
  const uint64_t gone = interruption_ ? interruption_() : 0;
  if (gone == 0) return;
  if (!grace_) grace_.emplace(kGrace);
  if (!grace_->has_passed()) return;
  fail(FERRY_ERROR_ABORTED, "rank {} left the world before {}", std::countr_zero(gone),
       describe(step));
}

void Bootstrap::announce(const std::exception& error) noexcept {
  try {
    const auto [status, cause] = cause_of(error);
    const bool relayed = dynamic_cast<const RemoteError*>(&error) != nullptr;
    const std::string text = relayed ? cause : as_reported(rank_, cause);
    for (FileDescriptor& socket : sockets_) {
      if (socket) send(socket, {.status = status}, std::as_bytes(std::span(text)));
      socket = {};
    }
    for (const int root : far_roots_) {
      network_->post(root, Network::Channel::kBootstrap,
                     pack({.status = status}, std::as_bytes(std::span(text))));
    }
  } catch (const std::exception&) {
    sockets_.clear();  // the others then learn that this rank has left
  }
}

}  // namespace ferry
