// Where the kernels of exchange.hpp, polled_sum.hpp and polled_norm.hpp put their data. Each rank
// has one, in its device memory, and no other kind of call touches it. All but `staging` starts as
// zero.
#pragma once

#include <cstddef>

#include "ferry/detail/control.hpp"

namespace ferry {

struct Mailbox {
  static constexpr int kMaxGroups = 64;
  static constexpr int64_t kHalfBytes = 4 << 20;
  static constexpr int64_t kInboxHalfBytes = 2 << 20;

  // By the round's parity, then by workgroup: the digest in each peer's hello << 32 | how many
  // barriers its workgroup has reached.
  uint64_t flags[2][kMaxGroups][kMaxRanks];
  // Both by the round's parity.
  alignas(256) uint64_t inbox[2][kInboxHalfBytes / sizeof(uint64_t)];
  std::byte staging[2][kHalfBytes];
};

}  // namespace ferry
