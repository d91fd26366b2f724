// All-gathers that a caller builds from Ferry's smaller parts, so that the checks and the series of
// collective.hpp serve those parts too.
#pragma once

#include <ferry/collective.h>
#include <ferry/kernel.h>

#include "tests/conformance/harness/world.hpp"

namespace ferry::conformance {

// All but the first need an output in the heap, and not in place.
enum class Way { kCall, kOpen, kTriggered, kPuts, kKernelPuts };

class Scripts;

class OwnGather {
 public:
  // Collective. The rank's `bytes` go to `offset` in every rank's output. A triggered plan's source
  // is filled only after it has begun, and `late` after that.
  OwnGather(World& world, Way way, const ferry_collective_args& args, size_t offset, size_t bytes,
            std::chrono::microseconds late);
  OwnGather(const OwnGather&) = delete;
  ~OwnGather();

  // On the world's stream.
  ferry_status call() const;

 private:
  ferry_status trigger() const;
  ferry_status put() const;
  void put_from_kernel() const;

  World& world_;
  Way way_;
  const ferry_collective_args& args_;
  std::byte* part_;
  size_t bytes_;
  std::chrono::microseconds late_;
  Buffer source_;
  std::unique_ptr<Scripts> scripts_;
  ferry_triggered* plan_ = nullptr;
};

}  // namespace ferry::conformance
