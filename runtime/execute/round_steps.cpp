#include "runtime/execute/round_steps.hpp"

#include <cstring>

namespace ferry {

void RoundSteps::post(void* to, std::span<const std::byte> bytes) {
  constexpr size_t kPiece = sizeof(PostingRoundArgs::words);
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    pieces_.push_back({reinterpret_cast<uint64_t*>(static_cast<std::byte*>(to) + at),
                       bytes.subspan(at, std::min(kPiece, bytes.size() - at))});
  }
}

void RoundSteps::post(Manifest& manifest) {
  manifest.call = args_.call;
  post(world_.relay->manifest(), manifest.used());
  world_.relay->wake();
}

void RoundSteps::flush() {
  if (ended_) return;
  for (const Piece& piece : pieces_) {
    PostingRoundArgs posting{args_, piece.to,
                             static_cast<int32_t>(piece.bytes.size() / sizeof(uint64_t))};
    std::memcpy(posting.words, piece.bytes.data(), piece.bytes.size());
    posting.round.steps = &piece == &pieces_.back() ? due_ : due_ & kEnter;
    posting.round.mark = world_.captures.mark();
    due_ &= ~posting.round.steps;
    world_.device.launch(&posting, 1, stream_);
  }
  pieces_.clear();
  if (due_ != 0) run_steps(world_, args_, std::exchange(due_, 0), stream_);
}

void barrier(World& world, Stream stream) {
  RoundSteps round(world, {Operation::kBarrier}, stream);
  Manifest manifest;
  enqueue_call(world, round.args().call, stream, [&] {
    if (world.relay) round.post(manifest);
    round.add(kMeet | kLeave);
    round.flush();
  });
}

void skip(World& world, Stream stream) {
  require_no_open_call(world);
  world.device.begin_call(stream);  // it makes no handshake, so Captures must not count it
  ++world.skips;
  RoundArgs args = round_args(world, {});
  enqueue_last_part(world, stream,
                    [&] { run_steps(world, args, kEnter | kSkip | kLeave, stream); });
}

}  // namespace ferry
