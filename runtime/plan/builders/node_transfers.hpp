// Plans the pushes of a world that spans nodes, for the planners of its operations.
//
// A rank has a queue that fills its staging, one that empties it, and those that serve the ranks of
// its node. The first waits for nothing, the second only for the first of other ranks, and the rest
// only for the rank's own second. They start in that order, so they end even if they share an
// engine.
#pragma once

#include <functional>
#include <map>

#include "runtime/plan/builders/scale_transfers.hpp"
#include "runtime/plan/cut/chunk.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// Refuses, by name, an operation that is not `supported` across nodes, or a tuning that is not.
void require_across_nodes(const char* operation, bool supported, const Tuning& tuning);

// How many units of `unit_bytes` go in a chunk, if `units` may make at most `most_chunks`.
int64_t units_per_chunk(int64_t units, int64_t unit_bytes, const Tuning& tuning, int most_chunks);

// The chunks of a shard of an AG-GEMM, which are the same for every receiver.
std::vector<Rect> cut_for_nodes(const GemmProblem& problem, const Rect& shard);

class NodeTransfers {
 public:
  // The plan has its nodes, its ranks and its tensors.
  NodeTransfers(Plan& plan, const Rates& rates);

  // Takes a rectangle to any other rank, and then raises `signal` there.
  void deliver(const Place& to, const Place& from, const Rect& rect, int signal);

  // Takes cuts[owner] from source(owner) to landing(rank) at every other rank. A chunk goes
  // to one rank of each other node, which passes it on. Returns each rank's chunks in order of
  // arrival; they raise its signals from `first_signal` on. An owner's scales, if there are any,
  // precede its first chunk all the way.
  std::vector<std::vector<Chunk>> spread(const std::vector<std::vector<Rect>>& cuts,
                                         int first_signal, const std::function<Place(int)>& source,
                                         const std::function<Place(int)>& landing,
                                         const ScaleTransfers* scales = nullptr);

  // Starts what the rank has been given since the last time. The result's count may be 0.
  JoinStep start(int rank);

 private:
  int gateway(int owner, int node) const;
  int neighbour(int rank, int distance) const;
  std::vector<Chunk> arrivals(const std::vector<std::vector<Rect>>& cuts,
                              const Place& landing) const;
  std::vector<Step>& queue(int rank, int peer);
  Place add_staging(int rank, const Area& like, const Rect& rect);
  Place stage(const Place& from, const Rect& rect);
  // Both take it to another node, and the second raises the signal there.
  void carry(const Place& to, const Place& staged, int signal);
  void cross(const Place& to, const Place& staged, int signal);
  void push(const Place& to, const Place& from, const Rect& rect, int signal);

  Plan& plan_;
  Rates rates_;
  int ranks_;
  std::vector<std::vector<int>> members_;                // by node
  std::vector<std::map<int, std::vector<Step>>> steps_;  // by rank and queue number
};

}  // namespace ferry
