#include "runtime/execute/triggered.hpp"

#include <bitset>
#include <map>

#include "base/digest.hpp"
#include "base/in_range.hpp"
#include "runtime/execute/round.hpp"
#include "runtime/execute/transfer.hpp"

using namespace ferry;

namespace {

// A transfer that has been checked.
struct Leg {
  int peer, gate;
  std::optional<Copy> copy;
  int receiver;
  std::optional<int> arrival;  // kept only by the last transfer that names it
};

Leg check(const World& world, const ferry_triggered_transfer& given) {
  const int peer = world.checked_rank(given.peer, "peer");
  const Copy copy{given.to,     given.from,     given.width,
                  given.height, given.to_pitch, given.from_pitch};
  Leg leg{peer, in_range<int>(given.gate, 0, kMaxGates - 1, "gate"),
          resolve_copy(world, copy, peer, given.get == 0),
          given.get != 0 ? world.roster.rank : peer};
  if (given.announce != 0) {
    leg.arrival = in_range<int>(given.arrival, 0, kMaxChunks - 1, "arrival");
  } else if (given.arrival != 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "arrival is {}, but announce is not set", given.arrival);
  }
  return leg;
}

// The result is in the order of the gates.
std::vector<Leg> check_all(const World& world, const ferry_triggered::Transfers& transfers) {
  std::vector<Leg> legs;
  for (const ferry_triggered_transfer& transfer : transfers) {
    try {
      legs.push_back(check(world, transfer));
    } catch (const Error& error) {
      fail(error.status(), "transfer {}: {}", legs.size(), error.what());
    }
  }
  std::ranges::stable_sort(legs, {}, &Leg::gate);

  std::map<std::pair<int, int>, Leg*> latest;  // by receiver and arrival
  for (Leg& leg : legs) {
    if (!leg.arrival) continue;
    Leg* earlier = std::exchange(latest[{leg.receiver, *leg.arrival}], &leg);
    if (earlier == nullptr) continue;
    if (earlier->peer != leg.peer) {
      fail(FERRY_ERROR_INVALID_ARGUMENT,
           "transfers with peers {} and {} both raise arrival {}; only those with one peer may",
           earlier->peer, leg.peer, *leg.arrival);
    }
    earlier->arrival.reset();
  }
  return legs;
}

// What one rank's transfers do to a page of ranks. All ranks at once would not fit a message.
struct Notice {
  static constexpr int kRanks = 16;

  struct Effect {
    std::bitset<kMaxChunks> arrivals;
    bool touched;
  };
  ferry_status status;
  uint64_t digest;
  std::array<Effect, kRanks> effects;
};

Notice notice_of(std::span<const Leg> legs, int first_rank, ferry_status status) {
  Notice notice{status};
  const auto on_page = [&](int rank) {
    return rank / Notice::kRanks * Notice::kRanks == first_rank;
  };
  Digest digest;
  for (const Leg& leg : legs) {
    digest.add(leg.peer, leg.gate, leg.receiver, leg.arrival.value_or(-1),
               leg.copy.value_or(Copy{}));
    if (on_page(leg.peer)) notice.effects[leg.peer - first_rank].touched |= leg.copy.has_value();
    if (leg.arrival && on_page(leg.receiver)) {
      notice.effects[leg.receiver - first_rank].arrivals.set(*leg.arrival);
    }
  }
  notice.digest = digest.value();
  return notice;
}

using Senders = std::array<uint8_t, kRoundSignals>;

// `all` is by rank, or with passive peers this rank's alone.
Senders senders_at(int receiver, std::span<const Notice> all, int first_sender) {
  Senders senders;
  senders.fill(kNobody);
  for (int sender = first_sender; const Notice& notice : all) {
    const Notice::Effect& effect = notice.effects[receiver % Notice::kRanks];
    if (effect.touched && sender != receiver) senders[done_signal(sender)] = sender;
    for (int arrival = 0; arrival < kMaxChunks; ++arrival) {
      if (!effect.arrivals[arrival]) continue;
      if (senders[arrival] != kNobody) {
        fail(FERRY_ERROR_MISMATCH, "rank {} and rank {} both raise arrival {} at rank {}",
             senders[arrival], sender, arrival, receiver);
      }
      senders[arrival] = sender;
    }
    ++sender;
  }
  return senders;
}

// Collective. Learns who raises this rank's signals. Every rank finds the same conflicts.
RoundArgs agree(World& world, std::span<const Leg> legs, const std::optional<Error>& refusal) {
  const Roster& roster = world.roster;
  RoundArgs round = round_args(world, {Operation::kTriggered});
  Digest digest;
  for (int first = 0; first < roster.ranks(); first += Notice::kRanks) {
    const Notice mine = notice_of(legs, first, refusal ? refusal->status() : FERRY_OK);
    std::vector<Notice> all;
    world.commit([&] { all = world.bootstrap.all_gather(BootstrapStep::kCreateTriggered, mine); });
    if (refusal) throw Error(*refusal);
    for (int rank = 0; const Notice& notice : all) {
      if (notice.status != FERRY_OK) fail(notice.status, "rank {}'s transfers were refused", rank);
      digest.add(notice.digest);
      ++rank;
    }
    for (int rank = first; rank < lesser(first + Notice::kRanks, roster.ranks()); ++rank) {
      const Senders senders = senders_at(rank, all, roster.passive_peers ? roster.rank : 0);
      if (rank == roster.rank) std::ranges::copy(senders, round.senders);
    }
  }
  for (const Leg& leg : legs) {
    round.senders[gate_signal(leg.gate)] = roster.rank;
    // A fault names the rank that a get fetches from.
    if (leg.arrival && leg.receiver == roster.rank) round.senders[*leg.arrival] = leg.peer;
  }
  round.call.digest = digest.folded();
  return round;
}

// The commands of one queue, which carries these legs.
std::vector<Command> lower(const World& world, std::span<const Leg> legs) {
  const int rank = world.roster.rank;
  std::array<const Leg*, kMaxRanks> last_copy{};  // by peer
  for (const Leg& leg : legs) {
    if (leg.copy) last_copy[leg.peer] = &leg;
  }
  std::vector<Command> commands;
  const auto raise = [&](int receiver, int signal) {
    commands.emplace_back(Signal{world.heap.control(receiver)->signals + signal, kRaised});
  };
  for (int open = -1; const Leg& leg : legs) {
    if (std::exchange(open, leg.gate) != leg.gate) {
      commands.emplace_back(Wait{round_signal(world.watch(), gate_signal(leg.gate), rank)});
    }
    if (leg.copy) commands.emplace_back(*leg.copy);
    if (leg.arrival) raise(leg.receiver, *leg.arrival);
    if (last_copy[leg.peer] == &leg && leg.peer != rank && !world.roster.passive_peers) {
      raise(leg.peer, done_signal(rank));
    }
  }
  return commands;
}

// Has `close` await the signals from `begin` up to `end` that have a sender.
RoundArgs awaiting(RoundArgs round, int begin, int end) {
  for (int signal = begin; signal < end; ++signal) {
    if (round.senders[signal] != kNobody) round.awaited[signal / 64] |= uint64_t{1} << signal % 64;
  }
  return round;
}

}  // namespace

ferry_triggered::ferry_triggered(World& world, const std::function<Transfers()>& read)
    : world_(world) {
  require_no_open_call(world);
  if (world.roster.nodes.several()) {
    fail(FERRY_ERROR_UNSUPPORTED, "a triggered plan does not work across nodes");
  }
  const int rank = world.roster.rank;
  const int ranks = world.roster.ranks();
  std::vector<Leg> legs;
  std::optional<Error> refusal;
  try {
    legs = check_all(world, read());
  } catch (const Error& error) {
    refusal = error;
  }
  round_ = agree(world, legs, refusal);

  const PeerQueues& peer_queues = *world.peer_queues;
  std::map<int, std::vector<Leg>> by_queue;
  for (const Leg& leg : legs) {
    if (!leg.copy && !leg.arrival) continue;
    by_queue[queue_of_peer(rank, leg.peer, ranks, peer_queues.hardware(1).rates.queues)].push_back(
        leg);
  }
  if (ranks == 1 && !by_queue.empty()) {
    own_queue_ = peer_queues.create_queue(rank);
    peer_queues.test(*own_queue_, rank,
                     FERRY_MEMORY_DEVICE);  // as every queue is before its first use
  }
  commands_.reserve(by_queue.size());
  for (const auto& [index, carried] : by_queue) {
    Queue* queue = own_queue_ ? own_queue_.get() : &peer_queues.queue(index);
    submissions_.push_back({queue, commands_.emplace_back(lower(world, carried))});
  }
}

void ferry_triggered::begin(Stream stream) {
  open_call(
      world_, round_.call, {}, stream,
      [&] {
        run_steps(world_, round_, kEnter | kMeet, stream);
        if (!submissions_.empty()) world_.device.arm(submissions_, stream);
      },
      [self = shared_from_this(), stream] { self->finish(stream); });
}

void ferry_triggered::finish(Stream stream) const {
  RoundArgs rest = awaiting(round_, 0, kRoundSignals);
  if (submissions_.empty()) return run_steps(world_, rest, kClose | kLeave, stream);
  RoundArgs gates = awaiting(round_, gate_signal(0), kRoundSignals);
  run_steps(world_, gates, kClose, stream);
  world_.device.follow(submissions_, stream);
  run_steps(world_, rest, kClose | kLeave, stream);
  world_.device.join(queues_of(submissions_), stream);
}
