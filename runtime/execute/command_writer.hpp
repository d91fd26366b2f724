// Writes the queues that the host drives as commands for their engines.
#pragma once

#include "runtime/execute/bound_plan.hpp"

namespace ferry {

// The callers' outputs that the commands fill. A GPU's engine runs the copies that it was given,
// even after a failed handshake, so these must be spoiled behind it.
struct EngineWrites {
  bool own_output = false;
  std::vector<Place> peers_outputs;
  std::optional<Footprint> forwarded;  // what this call computes, and they take there
  bool forwards_workspace = false;     // that is none of the rank's own outputs
};

class CommandWriter {
 public:
  CommandWriter(World& world, const BoundPlan& bound, const Addresses& addresses);

  std::vector<Command> write(const QueuePlan& queue);

  // Whether any of the rank's queues awaits a signal.
  bool queues_wait() const;

  // These are of the queues that have been written.
  const EngineWrites& writes() const { return writes_; }
  const Signals& by_event() const { return by_event_; }  // an event stands in for each
  Manifest& manifest() { return *manifest_; }            // only across nodes

 private:
  void add(const Step& step, int queue, std::vector<Command>& commands);
  // Lists this rank's end of a network copy, and returns the word that the relay has for it.
  uint32_t* add_network_copy(const NetworkCopy& copy, bool sends);
  void note_destination(const CopyStep& copy);
  Event event_for(const SignalStep& signal);
  uint32_t* signals_of(int rank) const;

  World& world_;
  const BoundPlan& bound_;
  const Plan& plan_;
  const RankPlan& part_;
  const Addresses& addresses_;
  std::unique_ptr<Manifest> manifest_;
  EngineWrites writes_;
  Signals by_event_;
};

}  // namespace ferry
