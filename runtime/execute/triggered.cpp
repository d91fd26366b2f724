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
Call agree(World& world, std::span<const Leg> legs, const std::optional<Error>& refusal,
           Senders& own) {
  const Roster& roster = world.roster;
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
      if (rank == roster.rank) own = senders;
    }
  }
  for (const Leg& leg : legs) {
    own[gate_signal(leg.gate)] = roster.rank;
    // A fault names the rank that a get fetches from.
    if (leg.arrival && leg.receiver == roster.rank) own[*leg.arrival] = leg.peer;
  }
  return {.operation = Operation::kTriggered, .digest = digest.folded()};
}

// The steps of one queue, which carries these transfers. Their tensors join the plan.
std::vector<Step> steps_of(const World& world, std::span<const Leg> legs, Plan& plan,
                           BoundPlan& bound) {
  const int rank = world.roster.rank;
  std::array<const Leg*, kMaxRanks> last_copy{};  // by peer
  for (const Leg& leg : legs) {
    if (leg.copy) last_copy[leg.peer] = &leg;
  }
  std::vector<Step> steps;
  for (int open = -1; const Leg& leg : legs) {
    if (std::exchange(open, leg.gate) != leg.gate)
      steps.emplace_back(WaitStep{gate_signal(leg.gate)});
    if (const std::optional<Copy>& copy = leg.copy) {
      const auto tensor = static_cast<int>(plan.tensors.size());
      const Rect rect{0, static_cast<int64_t>(copy->height), 0, static_cast<int64_t>(copy->width)};
      plan.tensors.push_back({FERRY_BYTE});
      bound.buffers.push_back(
          {{const_cast<void*>(copy->from), static_cast<int64_t>(copy->from_pitch)},
           {copy->to, static_cast<int64_t>(copy->to_pitch)}});
      steps.emplace_back(CopyStep{plan.add_area(rank, {tensor, Space::kOutput, rect}),
                                  plan.add_area(rank, {tensor, Space::kInput, rect}), rect});
    }
    if (leg.arrival) steps.emplace_back(SignalStep{leg.receiver, *leg.arrival});
    if (last_copy[leg.peer] == &leg && leg.peer != rank && !world.roster.passive_peers) {
      steps.emplace_back(SignalStep{leg.peer, done_signal(rank)});
    }
  }
  return steps;
}

// Awaits the signals from `first` on that have a sender.
AwaitStep await_from(int first, const Senders& senders) {
  AwaitStep await;
  for (int signal = first; signal < kRoundSignals; ++signal)
    await.signals[signal] = senders[signal] != kNobody;
  return await;
}

}  // namespace

ferry_triggered::ferry_triggered(World& its_world, const std::function<Transfers()>& read)
    : world(its_world), bound(std::make_shared<BoundPlan>()) {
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
  const auto plan = std::make_shared<CachedPlan>();
  bound->plan = plan;
  plan->areas.resize(ranks);
  RankPlan& part = plan->ranks.emplace_back();
  bound->call = agree(world, legs, refusal, part.senders);

  const PeerQueues& peer_queues = *world.peer_queues;
  std::map<int, std::vector<Leg>> by_queue;
  for (const Leg& leg : legs) {
    if (!leg.copy && !leg.arrival) continue;
    by_queue[queue_of_peer(rank, leg.peer, ranks, peer_queues.hardware(1).rates.queues)].push_back(
        leg);
  }
  if (ranks == 1 && !by_queue.empty()) {
    bound->own_queue = peer_queues.create_queue(rank);
    // As every queue is before its first use.
    peer_queues.test(*bound->own_queue, rank, FERRY_MEMORY_DEVICE);
  }
  for (const auto& [number, carried] : by_queue) {
    part.queues.push_back({number, steps_of(world, carried, *plan, *bound)});
  }
  const auto queues = static_cast<int>(part.queues.size());
  const AwaitStep all = await_from(0, part.senders);
  part.stream = {MeetStep{}, PauseStep{}, all};
  if (queues == 0) return;
  part.stream = {MeetStep{},  StartStep{0, queues, Issuer::kHost, true},
                 PauseStep{}, await_from(gate_signal(0), part.senders),
                 all,         JoinStep{0, queues}};
}
