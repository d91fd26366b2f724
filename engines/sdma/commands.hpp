// Turns a queue's commands into SDMA packets, and feeds those to a ring. For host code.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <variant>

#include "engines/command.hpp"
#include "ferry/detail/sdma/ring.hpp"

namespace ferry::sdma {

// Any one packet, with the interface of a split.
template <uint32_t Words>
struct Single {
  Packet<Words> packet;

  static constexpr uint64_t packets() { return 1; }
  static constexpr uint32_t packet_words() { return Words; }
  static constexpr uint64_t words() { return Words; }
  template <typename Sink>
  void encode(uint64_t /*index*/, Sink&& sink) const {
    sink(packet);
  }
};

// One per queue, since it remembers whether a copy may still be running.
class CommandEncoder {
 public:
  // The engine may overwrite the word at `scratch`. A Wait becomes `polls` equal packets.
  explicit CommandEncoder(uint64_t scratch, int polls = 1) : scratch_(scratch), polls_(polls) {}

  // Calls emit(split) for each run of packets; encode_all() turns one into words.
  template <typename Emit>
  void encode(std::span<const Command> commands, Emit&& emit) {
    for (const Command& command : commands) {
      if (const auto* copy = std::get_if<ferry::Copy>(&command)) {
        emit(CopySplit({address_of(copy->to), address_of(copy->from), copy->width, copy->height,
                        copy->to_pitch, copy->from_pitch}));
      } else if (const auto* signal = std::get_if<Signal>(&command)) {
        emit(Single<kFenceWords>{fence(address_of(signal->word), signal->value)});
      } else {
        // A poll or a timestamp does not wait for earlier copies by itself.
        if (copying_) emit(Single<kFenceWords>{fence(scratch_, 0)});
        if (const auto* wait = std::get_if<Wait>(&command)) {
          const Awaited& gate = wait->awaited;
          for (int i = 0; i < polls_; ++i) {
            emit(Single<kPollWords>{poll(address_of(gate.word), gate.value)});
          }
        } else {
          emit(Single<kTimestampWords>{timestamp(address_of(std::get<Stamp>(command).ticks))});
        }
      }
      copying_ = std::holds_alternative<ferry::Copy>(command);
    }
  }

  // Whether the last command was a copy, whose completion nothing marks yet.
  bool copying() const { return copying_; }

 private:
  uint64_t scratch_;
  int polls_;
  bool copying_ = false;
};

// Commands that have not yet entered the ring. They may be many times its size, and a wait among
// them may hold the engine, so nothing waits for room. Not thread-safe.
class Backlog {
 public:
  explicit Backlog(uint64_t scratch) : encoder_(scratch) {}

  void append(std::span<const Command> commands) {
    encoder_.encode(commands, [&](const auto& run) { runs_.emplace_back(run); });
  }
  bool empty() const { return runs_.empty(); }
  bool ends_in_copy() const { return encoder_.copying(); }

  // Submits in batches, one doorbell each, until it is empty or the ring is full. The rest
  // stays for the next call. It must be the ring's only producer.
  void feed(const Ring& ring) {
    while (!empty()) {
      uint64_t words = 0;
      const Cursor end = walk(ring.max_words(), [&](const auto& run, uint64_t /*index*/) {
        words += run.packet_words();
      });
      const auto write = [&](Writer& writer) {
        walk(words, [&](const auto& run, uint64_t index) { run.encode(index, writer); });
      };
      if (submit(ring, words, write, [] { return true; }) != Outcome::kDone) return;
      runs_.erase(runs_.begin(), runs_.begin() + end.run);
      first_packet_ = end.packet;
    }
  }

 private:
  using Run =
      std::variant<CopySplit, Single<kFenceWords>, Single<kPollWords>, Single<kTimestampWords>>;
  struct Cursor {
    int64_t run;
    uint64_t packet;
  };

  // Visits the leading packets that fit in `room` words, and returns the place after them.
  template <typename Visit>
  Cursor walk(uint64_t room, Visit&& visit) const {
    Cursor at{0, first_packet_};
    const auto take = [&](const auto& run) {
      for (; at.packet < run.packets(); ++at.packet) {
        if (run.packet_words() > room) return false;
        room -= run.packet_words();
        visit(run, at.packet);
      }
      return true;
    };
    while (at.run < std::ssize(runs_) && std::visit(take, runs_[at.run])) at = {at.run + 1, 0};
    return at;
  }

  CommandEncoder encoder_;
  std::deque<Run> runs_;
  uint64_t first_packet_ = 0;  // of the first run
};

}  // namespace ferry::sdma
