#include "runtime/execute/command_writer.hpp"

#include <algorithm>

namespace ferry {

CommandWriter::CommandWriter(World& world, const BoundPlan& bound, const Addresses& addresses)
    : world_(world),
      bound_(bound),
      plan_(*bound.plan),
      part_(plan_.ranks.front()),
      addresses_(addresses),
      manifest_(world.relay ? std::make_unique<Manifest>() : nullptr) {}

std::vector<Command> CommandWriter::write(const QueuePlan& queue) {
  std::vector<Command> commands;
  commands.reserve(queue.steps.size());
  for (const Step& step : queue.steps) add(step, queue.number, commands);
  return commands;
}

bool CommandWriter::queues_wait() const {
  return std::ranges::any_of(part_.queues, [](const QueuePlan& queue) {
    return std::ranges::any_of(queue.steps, [](const Step& step) {
      return std::holds_alternative<WaitStep>(step) || std::holds_alternative<HostWaitStep>(step);
    });
  });
}

void CommandWriter::add(const Step& step, int queue, std::vector<Command>& commands) {
  if (const auto* signal = std::get_if<SignalStep>(&step)) {
    commands.emplace_back(
        Signal{signals_of(signal->rank) + signal->index, kRaised, event_for(*signal)});
  } else if (const auto* raise = std::get_if<HostSignalStep>(&step)) {
    commands.emplace_back(
        Signal{world_.heap.shared_control(raise->rank)->signals + raise->word, kRaised});
  } else if (const auto* await = std::get_if<HostWaitStep>(&step)) {
    commands.emplace_back(
        Wait{{world_.heap.shared_control(world_.roster.rank)->signals + await->word, kRaised,
              FaultKind::kRoundTimeout, part_.senders[await->signal], await->signal}});
  } else if (const auto* wait = std::get_if<WaitStep>(&step)) {
    commands.emplace_back(
        Wait{round_signal(world_.watch(), wait->index, part_.senders[wait->index])});
  } else if (const auto* send = std::get_if<SendStep>(&step)) {
    commands.emplace_back(Signal{add_network_copy(send->copy, true), kRaised});
  } else if (const auto* receive = std::get_if<ReceiveStep>(&step)) {
    commands.emplace_back(
        Wait{{add_network_copy(receive->copy, false), kRaised, FaultKind::kRoundTimeout,
              receive->copy.from.rank, receive->chunk}});
  } else {
    const auto& planned = std::get<CopyStep>(step);
    const Copy copy = addresses_.copy(planned);
    if (copy.to == copy.from) return;
    note_destination(planned);
    if (bound_.traced && !plan_.copies_scales(planned)) {
      world_.tracer->add_copy(copy, planned, queue, peer_of(planned, world_.roster.rank), commands);
    } else {
      commands.emplace_back(copy);
    }
  }
}

uint32_t* CommandWriter::add_network_copy(const NetworkCopy& copy, bool sends) {
  const Area& area = plan_.area(sends ? copy.from : copy.to);
  manifest_->copies[manifest_->count] = {
      static_cast<uint64_t>(area.offset), static_cast<uint64_t>(plan_.bytes({copy.to, area.rect})),
      sends ? copy.to.rank : copy.from.rank, static_cast<uint16_t>(copy.to.area), sends};
  return world_.relay->word(manifest_->count++);
}

void CommandWriter::note_destination(const CopyStep& copy) {
  const Place& place = copy.to;
  if (plan_.area(place).space != Space::kOutput || world_.device.traits().is_host) return;
  if (place.rank == world_.roster.rank) {
    writes_.own_output = true;
    return;
  }
  if (const Space from = plan_.area(copy.from).space; from != Space::kInput) {
    writes_.forwarded = addresses_.footprint(copy.from);
    writes_.forwards_workspace = from == Space::kWorkspace;
  }
  if (std::ranges::count(writes_.peers_outputs, place) == 0) writes_.peers_outputs.push_back(place);
}

// Between two calls of the vendor's GEMM, an event costs less than a kernel that polls. It has no
// deadline, so it serves only the chunks that the rank pulls, by queues that wait for nothing.
Event CommandWriter::event_for(const SignalStep& signal) {
  if (!plan_.by_vendor() || plan_.direction != FERRY_DIRECTION_PULL ||
      signal.rank != world_.roster.rank || signal.index >= kMaxChunks || queues_wait()) {
    return nullptr;
  }
  const Event event = world_.device.event(signal.index);
  by_event_[signal.index] = event != nullptr;
  return event;
}

// As arrivals_of() has it.
uint32_t* CommandWriter::signals_of(int rank) const {
  const bool shared = bound_.call.operation == Operation::kTriggered;
  return (shared ? world_.heap.shared_control(rank) : world_.heap.control(rank))->signals;
}

}  // namespace ferry
