#include "engines/host/engine.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <bit>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "engines/host/futex.hpp"

namespace ferry::host {
namespace {

constexpr std::chrono::milliseconds kIdleSleep{500};

template <typename Word>
Word* word_at(uint64_t address) {
  return reinterpret_cast<Word*>(address);
}

}  // namespace

Engine::Engine(EngineOptions options)
    : options_(std::move(options)),
      words_(options_.words != nullptr ? 0 : options_.ring_bytes / sizeof(uint32_t)),
      ring_{.words = options_.words != nullptr ? options_.words : words_.data(),
            .bytes = options_.ring_bytes,
            .rptr = &rptr_,
            .wptr = &wptr_,
            .doorbell = &doorbell_,
            .reserved = &reserved_,
            .committed = &committed_,
            .rptr_seen = &rptr_seen_,
            .wake = [](void* engine) { static_cast<Engine*>(engine)->wake(); },
            .engine = this},
      transfers_(options_.hostile_seed) {
  if (ring_.bytes < 256 || !std::has_single_bit(ring_.bytes) || options_.first_position % 4 != 0) {
    throw std::invalid_argument("a ring is a power of two from 256 bytes, and starts at a word");
  }
  rptr_ = wptr_ = doorbell_ = reserved_ = committed_ = rptr_seen_ = options_.first_position;
  thread_ = std::thread([this] { run(); });
}

void Engine::stop() {
  std::call_once(stopped_, [this] {
    stopping_ = true;
    wake();
    thread_.join();
  });
}

void Engine::set_limit(std::atomic<uint64_t>& limit, uint64_t packets) {
  const uint64_t started = started_;
  limit = started + lesser(packets, kNever - started);
  wake();
}

void Engine::wake() {
  __atomic_fetch_add(&wakeups_, 1, __ATOMIC_RELEASE);
  wake_all(&wakeups_);
}

void Engine::run() {
  pthread_setname_np(pthread_self(), "ferry-engine");
  uint64_t position = rptr_;
  try {
    if (options_.on_start) options_.on_start();
    while (await_packet()) {
      position = rptr_;
      const Decoded packet = fetch();
      if (std::holds_alternative<packet::Nop>(packet.action)) continue;
      ++started_;
      if (options_.on_packet) options_.on_packet(packet);
      transfers_.dawdle();
      std::visit([this](const auto& action) { this->execute(action); }, packet.action);
    }
  } catch (const std::exception& fault) {
    if (options_.on_fault) {
      options_.on_fault(fmt::format("{} (at ring position {})", fault.what(), position));
    }
  }
}

bool Engine::await_packet() {
  for (;;) {
    const uint32_t wakeups = load_relaxed(&wakeups_);
    if (stopping_) return false;
    if (load_relaxed(&doorbell_) != rptr_ && started_ < stall_at_) return true;
    if (options_.on_idle) options_.on_idle();
    transfers_.finish_all();
    sleep_on(&wakeups_, wakeups, kIdleSleep);
  }
}

Decoded Engine::fetch() {
  if (started_ >= fail_at_) throw EngineFault("the engine failed on request");
  const uint64_t doorbell = load_relaxed(&doorbell_);
  if (doorbell > load_relaxed(&wptr_)) throw EngineFault("the doorbell is ahead of wptr");
  if (doorbell % sizeof(uint32_t) != 0 || doorbell - rptr_ >= ring_.bytes) {
    throw EngineFault(fmt::format("the doorbell value {} is out of range", doorbell));
  }
  const uint64_t ring_words = ring_.bytes / sizeof(uint32_t);
  const Decoded packet =
      decode({ring_.at(rptr_), ring_.words + ring_words}, (doorbell - rptr_) / sizeof(uint32_t));
  store_relaxed(&rptr_, rptr_ + packet.words * sizeof(uint32_t));
  return packet;
}

void Engine::execute(const packet::Fence& fence) {
  transfers_.finish_all();
  store_relaxed(word_at<uint32_t>(fence.address), fence.value);
  wake_all(word_at<uint32_t>(fence.address));
}

void Engine::execute(const packet::Add& add) {
  transfers_.finish_all();
  __atomic_fetch_add(word_at<uint64_t>(add.address), add.value, __ATOMIC_ACQ_REL);
  wake_all(word_at<uint32_t>(add.address));
}

void Engine::execute(const packet::Poll& poll) {
  const auto* gate = word_at<const uint32_t>(poll.address);
  for (uint32_t polls = 0; !stopping_; ++polls) {
    const uint32_t seen = load_relaxed(gate);
    if (seen == poll.reference) return;
    transfers_.finish_all();  // copies in flight carry on while the queue is held
    await_change(gate, seen, polls);
  }
}

void Engine::execute(const packet::Timestamp& timestamp) {
  store_relaxed(word_at<uint64_t>(timestamp.address), now_ticks());
}

}  // namespace ferry::host
