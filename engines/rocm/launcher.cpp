#include "engines/rocm/launcher.hpp"

#include <algorithm>

#include "engines/rocm/status.hpp"
#include "engines/rocm/streams.hpp"

namespace ferry::rocm {
namespace {

constexpr uint64_t kMostPacketsAsArguments = 32;  // of one copy

}  // namespace

Launcher::Launcher(const Watch& watch, hipStream_t stream)
    : watch_(watch), stream_(stream), captured_(is_capturing(stream)) {}

void Launcher::make_room(const QueueCounters* queue, bool full) {
  if (full || std::ranges::count(queues_, queue) != 0) flush();
  queues_.push_back(queue);
}

void Launcher::open(const Gate& gate) {
  make_room(gate.counters, gates_.full());
  gates_.push(gate);
}

void Launcher::post(const Post& post) {
  make_room(post.turn.counters, posts_.full());
  posts_.push(post);
}

void Launcher::join(const Turn& turn) {
  make_room(turn.counters, joins_.full());
  joins_.push(turn);
}

void Launcher::write(const Target& target, std::span<const uint32_t> packet) {
  const bool fits = words_ + packet.size() <= Packets::kCapacity;
  const bool continues = fits && packets_.segments.count > 0 && !last_segment().last &&
                         last_segment().ring == target.ring &&
                         words_ - last_segment().begin + packet.size() <= target.max_words;
  if (!continues) {
    make_room(target.turn.counters, !fits || packets_.segments.full());
    packets_.segments.push({target.turn, target.ring, words_, words_, false});
  }
  std::ranges::copy(packet, packets_.words + words_);
  words_ += packet.size();
  last_segment().end = words_;
}

void Launcher::write(const Target& target, const sdma::CopySplit& split) {
  if (split.packets() <= kMostPacketsAsArguments) {
    sdma::encode_all(split, [&](const auto& packet) { write(target, packet.words); });
    return;
  }
  flush();
  check(launch_split(watch_, target.turn, target.ring, split, stream_), "start a queue");
}

void Launcher::flush() {
  if (gates_.count > 0) check(launch_gates(gates_, stream_), "start a queue");
  if (posts_.count > 0) check(launch_posts(watch_, posts_, stream_), "start a queue");
  if (words_ > 0) check(launch_packets(watch_, packets_, stream_), "start a queue");
  if (joins_.count > 0) check(launch_joins(watch_, joins_, stream_), "wait for a queue");
  gates_.count = posts_.count = packets_.segments.count = joins_.count = words_ = 0;
  queues_.clear();
}

}  // namespace ferry::rocm
