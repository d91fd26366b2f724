// Plans how the scales of an FP8 A follow it. Each rank has one area for the scales of all that it
// multiplies. A peer's come in one copy, just ahead of its first chunk and on the same queue, so
// the signal of each of its chunks proves them too.
//
// Copies on the stream take the caller's scales with any strides (execute/scales.hpp). Queues copy
// them from where they are only if they have the plan's layout, and otherwise from the workspace.
#pragma once

#include <span>

#include "runtime/plan/plan.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

class ScaleTransfers {
 public:
  // Adds the tensor and every rank's areas to a plan that has its method and its areas of A.
  ScaleTransfers(const GemmProblem& problem, const Rates& rates, Plan& plan);

  const Place& gathered(int rank) const { return members_[rank].gathered; }
  // Where queues find the rank's own.
  const Place& source(int rank) const { return in_place_ ? members_[rank].input : lent(rank); }
  // Those of the owner's that the receiver needs.
  Rect part(int owner, int receiver) const;

  // A passive peer has no workspace, so scales that no queue can copy are read by the stream.
  bool take_queues() const { return in_place_ || !problem_.passive_peers; }
  // The copy that brings them, from the owner or from a rank that passes them on.
  CopyStep copy(int owner, int sender, int receiver) const;

  // Appends the copies on the rank's stream that belong before its handshake, or after it.
  void stage(int rank, bool before_handshake);

 private:
  struct Member {
    Place input, gathered;
    Place lent;  // if its own are not all among the gathered ones
  };

  const Place& lent(int rank) const {
    return members_[rank].lent ? members_[rank].lent : members_[rank].gathered;
  }

  const GemmProblem& problem_;
  Plan& plan_;
  bool in_place_;
  std::vector<Member> members_;
};

// What those areas add to the workspace, at most.
int64_t workspace_for_scales(const GemmProblem& problem);

}  // namespace ferry
