#include "engines/host/transfers.hpp"

#include <chrono>
#include <cstring>
#include <thread>

namespace ferry::host {
namespace {

constexpr int kCuts = 3;  // up to 2^3 pieces a copy
constexpr size_t kMaxPieces = 64;

void* pointer(uint64_t address) { return reinterpret_cast<void*>(address); }

void land(const packet::Copy& copy) {
  for (uint64_t y = 0; y < copy.height; ++y) {
    std::memcpy(pointer(copy.dst + y * copy.dst_pitch), pointer(copy.src + y * copy.src_pitch),
                copy.width);
  }
}

}  // namespace

Transfers::Transfers(std::optional<uint64_t> hostile_seed) {
  if (hostile_seed) random_.emplace(*hostile_seed);
}

void Transfers::start(const packet::Copy& copy) {
  if (!random_) return land(copy);
  scatter(copy, kCuts);
  if (pieces_.size() > kMaxPieces || below(4) == 0) land_until(below(pieces_.size()));
}

void Transfers::scatter(const packet::Copy& copy, int cuts) {
  if (cuts == 0 || copy.width * copy.height == 1) {
    pieces_.emplace_back(copy);
    return;
  }
  packet::Copy head = copy;
  packet::Copy tail = copy;
  if (copy.width == 1 || (copy.height > 1 && below(2) == 0)) {
    head.height = 1 + below(copy.height - 1);
    tail.height -= head.height;
    tail.dst += head.height * copy.dst_pitch;
    tail.src += head.height * copy.src_pitch;
  } else {
    head.width = 1 + below(copy.width - 1);
    tail.width -= head.width;
    tail.dst += head.width;
    tail.src += head.width;
  }
  scatter(head, cuts - 1);
  scatter(tail, cuts - 1);
}

void Transfers::land_until(size_t left) {
  if (pieces_.size() <= left) return;
  const size_t pause_at = left + below(pieces_.size() - left);
  while (pieces_.size() > left) {
    if (pieces_.size() - 1 == pause_at) dawdle();
    std::swap(pieces_[below(pieces_.size())], pieces_.back());
    land(pieces_.back());
    pieces_.pop_back();
  }
}

void Transfers::dawdle() {
  if (!random_) return;
  const uint64_t roll = below(1024);
  if (roll < 32) {
    std::this_thread::sleep_for(std::chrono::microseconds(1 + below(roll == 0 ? 2000 : 100)));
  } else if (roll < 128) {
    std::this_thread::yield();
  }
}

}  // namespace ferry::host
