#include "runtime/plan/builders/node_transfers.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferry {
namespace {

// A message's fixed cost is small beside this, and a shard's three legs still overlap.
constexpr int64_t kChunkBytes = 1 << 20;
// It only orders the tiles: 100 Gbit/s for each rank.
constexpr double kNetworkBytesPerSecond = 12.5e9;

// Calls visit(owner, rect) for every owner's first chunk, then for every second, and so on.
template <typename Visit>
void in_sending_order(const std::vector<std::vector<Rect>>& cuts, Visit visit) {
  const size_t most = std::ranges::max_element(cuts, {}, &std::vector<Rect>::size)->size();
  for (size_t i = 0; i < most; ++i) {
    for (int owner = 0; owner < std::ssize(cuts); ++owner) {
      if (i < cuts[owner].size()) visit(owner, cuts[owner][i]);
    }
  }
}

}  // namespace

void require_across_nodes(const char* operation, bool supported, const Tuning& tuning) {
  if (!supported) {
    fail(FERRY_ERROR_UNSUPPORTED,
         "{} does not work across nodes; all-gather, all-reduce and ag-gemm do", operation);
  }
  const auto refuse = [&](bool given, const char* what) {
    if (!given) return;
    fail(FERRY_ERROR_UNSUPPORTED, "{} with {} does not work across nodes, where engines push",
         operation, what);
  };
  refuse(tuning.mover == FERRY_MOVER_CU, "mover cu");
  refuse(tuning.mover == FERRY_MOVER_LOAD, "mover load");
  refuse(tuning.mover_units != 0, "mover_units");
  refuse(tuning.queues != 0, "queues");
  refuse(tuning.issuer == FERRY_ISSUER_KERNEL, "issuer kernel");
  refuse(tuning.direction == FERRY_DIRECTION_PULL, "direction pull");
  refuse(tuning.route == FERRY_ROUTE_RING, "route ring");
  refuse(tuning.form == FERRY_FORM_ONE_STAGE, "form one-stage");
  refuse(tuning.form == FERRY_FORM_TWO_STAGE, "form two-stage");
  refuse(tuning.form == FERRY_FORM_WRITE, "form write");
}

int64_t units_per_chunk(int64_t units, int64_t unit_bytes, const Tuning& tuning, int most_chunks) {
  const int64_t bytes = tuning.chunk_bytes != 0 ? tuning.chunk_bytes : kChunkBytes;
  return std::max({bytes / unit_bytes, ceil_div<int64_t>(units, most_chunks), int64_t{1}});
}

std::vector<Rect> cut_for_nodes(const GemmProblem& problem, const Rect& shard) {
  // Scales take a network copy too.
  const int budget = kMaxChunks / (problem.ranks - 1) - (problem.is_scaled() ? 1 : 0);
  const int64_t step = slice_alignment(problem.a_dtype), blocks = ceil_div(shard.columns, step);
  const auto slices = static_cast<int>(
      std::clamp<int64_t>(problem.tuning.k_slices, 1, lesser<int64_t>(budget, blocks)));
  int64_t rows = units_per_chunk(shard.rows, shard.columns * problem.a_bytes(), problem.tuning,
                                 budget - slices + 1);
  if (problem.tuning.chunk_bytes == 0 || rows > kRowGranule) {
    rows = round_up<int64_t>(rows, kRowGranule);
  }
  const auto edge = [&](int slice) {
    return lesser(shard.columns, blocks * slice / slices * step);
  };
  std::vector<Rect> cut;
  for (Rect rest = shard; rest.rows > 0; rest.row += rows, rest.rows -= rows) {
    if (rest.rows > rows) {
      cut.push_back({rest.row, rows, 0, rest.columns});
      continue;
    }
    for (int slice = 0; slice < slices; ++slice) {
      cut.push_back({rest.row, rest.rows, edge(slice), edge(slice + 1) - edge(slice)});
    }
  }
  return cut;
}

NodeTransfers::NodeTransfers(Plan& plan, const Rates& rates)
    : plan_(plan), rates_(rates), ranks_(static_cast<int>(plan.ranks.size())), steps_(ranks_) {
  for (int node = 0; node < plan.nodes.count(); ++node) {
    members_.push_back(plan.nodes.ranks_on(node, ranks_));
  }
}

void NodeTransfers::deliver(const Place& to, const Place& from, const Rect& rect, int signal) {
  if (plan_.nodes.apart(to.rank, from.rank)) {
    cross(to, stage(from, rect), signal);
  } else {
    push(to, from, rect, signal);
  }
}

std::vector<std::vector<Chunk>> NodeTransfers::spread(const std::vector<std::vector<Rect>>& cuts,
                                                      int first_signal,
                                                      const std::function<Place(int)>& source,
                                                      const std::function<Place(int)>& landing,
                                                      const ScaleTransfers* scales) {
  const Nodes& nodes = plan_.nodes;
  std::vector<std::vector<Chunk>> chunks(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) chunks[rank] = arrivals(cuts, landing(rank));
  const auto signal = [&](int rank, const Rect& rect) {
    const auto found = std::ranges::find(chunks[rank], rect, &Chunk::rect);
    return first_signal + static_cast<int>(found - chunks[rank].begin());
  };
  const auto bring_scales = [&](int owner, const Rect& rect, int sender, int peer) {
    if (scales == nullptr || rect != cuts[owner].front()) return;
    queue(sender, peer).emplace_back(scales->copy(owner, sender, peer));
  };
  const auto neighbours = [&](int rank) { return std::ssize(members_[nodes.of(rank)]) - 1; };

  for (int owner = 0; owner < ranks_; ++owner) {
    for (int distance = 1; distance <= neighbours(owner); ++distance) {
      const int peer = neighbour(owner, -distance);
      for (const Rect& rect : cuts[owner]) {
        bring_scales(owner, rect, owner, peer);
        push(landing(peer), source(owner), rect, signal(peer, rect));
      }
    }
  }
  in_sending_order(cuts, [&](int owner, const Rect& rect) {
    const bool with_scales = scales != nullptr && rect == cuts[owner].front();
    const Place staged_scales =
        with_scales ? stage(scales->source(owner), scales->part(owner, owner)) : Place{};
    const Place staged = stage(source(owner), rect);
    for (int step = 1; step < nodes.count(); ++step) {
      const int rank = gateway(owner, (nodes.of(owner) + step) % nodes.count());
      const int landed = signal(rank, rect);
      if (with_scales) carry(scales->gathered(rank), staged_scales, landed);
      cross(landing(rank), staged, landed);
      for (int distance = 1; distance <= neighbours(rank); ++distance) {
        const int peer = neighbour(rank, -distance);
        if (distance <= rates_.queues) queue(rank, peer).emplace_back(WaitStep{landed});
        bring_scales(owner, rect, rank, peer);
        push(landing(peer), landing(rank), rect, signal(peer, rect));
      }
    }
  });
  return chunks;
}

JoinStep NodeTransfers::start(int rank) {
  RankPlan& part = plan_.ranks[rank];
  std::map<int, std::vector<Step>> queues = std::exchange(steps_[rank], {});
  const JoinStep join{static_cast<int>(part.queues.size()), static_cast<int>(queues.size())};
  for (const int number : {kOutboundQueue, kInboundQueue}) {
    if (auto taken = queues.extract(number))
      part.queues.push_back({number, std::move(taken.mapped())});
  }
  for (auto& [number, steps] : queues) part.queues.push_back({number, std::move(steps)});
  if (join.count > 0) part.stream.emplace_back(StartStep{join.first, join.count});
  return join;
}

// The ranks of a node take turns at receiving the shards of the ranks outside it.
int NodeTransfers::gateway(int owner, int node) const {
  const std::vector<int>& members = members_[node];
  const auto inside = std::ranges::lower_bound(members, owner) - members.begin();
  return members[(owner - inside) % members.size()];
}

// Counted round the ranks of its node.
int NodeTransfers::neighbour(int rank, int distance) const {
  const std::vector<int>& members = members_[plan_.nodes.of(rank)];
  return members[(plan_.nodes.local_index(rank) + std::ssize(members) + distance) % members.size()];
}

std::vector<Chunk> NodeTransfers::arrivals(const std::vector<std::vector<Rect>>& cuts,
                                           const Place& landing) const {
  const int receiver = landing.rank;
  const auto seconds = [&](const Rect& rect, double bytes_per_second) {
    return rates_.chunk_seconds +
           static_cast<double>(plan_.bytes({landing, rect})) / bytes_per_second;
  };
  const int node = plan_.nodes.of(receiver);
  std::vector<Chunk> chunks;
  std::vector<double> queues(rates_.queues);
  for (int distance = 1; distance < std::ssize(members_[node]); ++distance) {
    const int owner = neighbour(receiver, distance);
    double& clock = queues[(distance - 1) % rates_.queues];
    for (const Rect& rect : cuts[owner]) {
      chunks.push_back({rect, owner, clock += seconds(rect, rates_.link_bytes_per_second)});
    }
  }
  // A gateway's queues pass chunks on once they have sent its own.
  const double queues_free = std::ranges::max(queues);
  std::vector<double> gateways(ranks_);
  in_sending_order(cuts, [&](int owner, const Rect& rect) {
    if (plan_.nodes.of(owner) == node) return;
    const double landed = gateways[gateway(owner, node)] += seconds(rect, kNetworkBytesPerSecond);
    chunks.push_back({rect, owner, std::max(landed, queues_free)});
  });
  std::ranges::stable_sort(chunks, {}, &Chunk::arrival);
  return chunks;
}

std::vector<Step>& NodeTransfers::queue(int rank, int peer) {
  const Nodes& nodes = plan_.nodes;
  return steps_[rank]
               [queue_of_peer(nodes.local_index(rank), nodes.local_index(peer),
                              static_cast<int>(members_[nodes.of(rank)].size()), rates_.queues)];
}

// Large areas are aligned for the engines. Small ones are packed, as padding could outgrow them.
Place NodeTransfers::add_staging(int rank, const Area& like, const Rect& rect) {
  const bool large = rect.area() * element_bytes(plan_.tensors[like.tensor].dtype) >= 64 << 10;
  return plan_.allocate(rank, {like.tensor, Space::kStaging, rect, 0, rect.columns, like.addend},
                        large ? 128 : 1);
}

Place NodeTransfers::stage(const Place& from, const Rect& rect) {
  const Place staged = add_staging(from.rank, plan_.area(from), rect);
  steps_[from.rank][kOutboundQueue].emplace_back(CopyStep{staged, from, rect});
  return staged;
}

void NodeTransfers::carry(const Place& to, const Place& staged, int signal) {
  const Area area = plan_.area(staged);
  const NetworkCopy copy{add_staging(to.rank, area, area.rect), staged};
  steps_[staged.rank][kOutboundQueue].emplace_back(SendStep{copy});
  std::vector<Step>& inbound = steps_[to.rank][kInboundQueue];
  inbound.emplace_back(ReceiveStep{copy, signal});
  inbound.emplace_back(CopyStep{to, copy.to, area.rect, signal});
}

void NodeTransfers::cross(const Place& to, const Place& staged, int signal) {
  carry(to, staged, signal);
  steps_[to.rank][kInboundQueue].emplace_back(SignalStep{to.rank, signal});
}

void NodeTransfers::push(const Place& to, const Place& from, const Rect& rect, int signal) {
  std::vector<Step>& steps = queue(from.rank, to.rank);
  steps.emplace_back(CopyStep{to, from, rect, signal});
  steps.emplace_back(SignalStep{to.rank, signal});
}

}  // namespace ferry
