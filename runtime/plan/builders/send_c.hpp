// Plans a GEMM whose C leaves: each rank multiplies what it has, sends each peer its part of the
// product as tiles finish, and then tells the peer that it is done.
#pragma once

#include <functional>

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

struct Sending {
  // How C is divided among the receivers. With none, each gets all of every product.
  ferry_dimension split;
  // Where a sender's part goes at a receiver, which may be the sender itself.
  std::function<Place(int sender, int receiver)> target;
  // Where a rank's GEMM stores. If that is not its own target, a local copy follows.
  std::function<Place(int rank)> product;
};

// The part of C that a receiver gets. A dimension that the caller does not split is split evenly.
Rect part_of_c(const GemmProblem& problem, ferry_dimension split, int receiver);

// Writes every stream, from its handshake until all parts have reached the rank. Returns, by rank,
// the step that joins its queues. That belongs at the very end, after whatever the caller appends.
std::vector<JoinStep> multiply_and_send(const GemmProblem& problem, const Hardware& hardware,
                                        Plan& plan, const Sending& sending);

// The same where the products are terms of a sum. Each rank then adds up its part in outputs[rank].
std::vector<JoinStep> multiply_and_sum(const GemmProblem& problem, const Hardware& hardware,
                                       Plan& plan, ferry_dimension split,
                                       const std::vector<Place>& outputs);

// The workspace that multiply_and_sum() takes.
int64_t workspace_to_sum(const GemmProblem& problem, ferry_dimension split);

// Every rank's C, and where its peers write their parts of that: C itself if it is in the heap.
class OutputAreas {
 public:
  // `written_by_peers` is false where each rank fills its C alone.
  OutputAreas(const GemmProblem& problem, Plan& plan, bool written_by_peers);

  const std::vector<Place>& c() const { return c_; }
  Place target(int sender, int rank) const { return sender == rank ? c_[rank] : landings_[rank]; }

  // Ends the streams. What has landed beside C is copied there, around the rank's own(rank).
  void finish(const std::vector<JoinStep>& joins, const std::function<Rect(int)>& own = {}) const;

 private:
  Plan& plan_;
  std::vector<Place> c_, landings_;
};

}  // namespace ferry
