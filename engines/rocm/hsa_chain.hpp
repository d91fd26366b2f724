// Copies through HSA that run one after another: each depends on the completion signal of the one
// before. So no copy has more than two dependencies, where ROCr has room for five.
#pragma once

#include <cstdint>
#include <vector>

#include "engines/command.hpp"
#include "engines/rocm/memory.hpp"

namespace ferry::rocm {

// HSA signals without interrupts, the kind whose value a kernel may store.
class HsaSignals {
 public:
  explicit HsaSignals(uint32_t count);
  HsaSignals(const HsaSignals&) = delete;
  HsaSignals& operator=(const HsaSignals&) = delete;
  ~HsaSignals();

  hsa_signal_t operator[](uint64_t index) const { return signals_[index % signals_.size()]; }
  uint32_t* low_word(uint64_t index) const;
  void leak() { signals_.clear(); }

 private:
  std::vector<hsa_signal_t> signals_;
};

// Not thread-safe. Each operation needs has_room(), and never waits.
class HsaChain {
 public:
  HsaChain(const Gpu& gpu, uint32_t engine_bit);

  // Catches up with the engine. Returns whether anything has completed.
  bool retire();
  uint64_t issued() const { return issued_; }
  uint64_t retired() const { return retired_; }
  bool idle() const { return issued_ == retired_; }
  // A signal is reused only once the copy that depends on it has completed too.
  bool has_room() const { return issued_ - retired_ < kWindow - 1; }

  // The next operation also waits until `gate` is zero.
  void hold_behind(hsa_signal_t gate) { gate_ = gate; }

  // At least one byte: HSA never completes an empty copy.
  void copy(void* to, const void* from, size_t bytes);
  // HSA has one call for rectangles. It is particular about alignment, and always takes a
  // host-facing engine, which must not drive an xGMI link.
  static bool is_rectangle(const Copy& copy);
  // Returns false, having done nothing, if HSA has no engine for it.
  bool copy_rectangle(const Copy& copy);
  void store(void* to, uint64_t value, size_t bytes);
  // Reads a word in device memory; fetched() has it once the chain is idle.
  void fetch(const uint32_t* word) { copy(&staging_->fetched, word, sizeof *word); }
  uint32_t fetched() const { return load_relaxed(&staging_->fetched); }

  // HSA cannot cancel a copy, so what a stuck one refers to must never be freed.
  void leak();

 private:
  static constexpr uint32_t kWindow = 512;
  struct Staging {
    uint64_t values[kWindow];
    uint32_t fetched;
  };

  // call(dependency count, dependencies, completion signal) submits one operation.
  template <typename Call>
  hsa_status_t issue(Call call);

  hsa_agent_t agent_;
  uint32_t engine_bit_;
  HsaSignals completions_{kWindow};
  PoolPtr<Staging> staging_;
  hsa_signal_t gate_{};
  uint64_t issued_ = 0;
  uint64_t retired_ = 0;
};

}  // namespace ferry::rocm
