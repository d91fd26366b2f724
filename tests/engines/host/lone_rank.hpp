// The control block and fault page of a world with one rank, for testing below the runtime.
#pragma once

#include "ferry/detail/wait.hpp"

namespace ferry::test {

struct LoneRank {
  LoneRank() { set_timeout_ms(60'000); }
  void set_timeout_ms(uint64_t ms) { fault_page.ranks[0].timeout_ticks = ms * 1'000'000; }
  const Fault& fault() const { return fault_page.ranks[0].fault; }

  Control control{};
  FaultPage fault_page{};
  Watch watch{&control, &fault_page, 0, 100'000};
};

}  // namespace ferry::test
