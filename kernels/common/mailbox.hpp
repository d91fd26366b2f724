// Where the kernel of exchange.hpp stages its data. Each rank has one, in its device memory, and no
// other kind of call touches it. All but `staging` starts as zero.
#pragma once

#include <cstddef>

#include "ferry/detail/control.hpp"

namespace ferry {

struct Mailbox {
  static constexpr int kMaxGroups = 64;
  static constexpr int64_t kHalfBytes = 4 << 20;

  struct Words {
    // By the round's parity, then by workgroup: the digest in each peer's hello << 32 | how many
    // barriers its workgroup has reached.
    uint64_t flags[2][kMaxGroups][kMaxRanks];
    uint32_t entered, left;  // workgroups of the running kernel
  } words;
  alignas(256) std::byte staging[2][kHalfBytes];  // by the round's parity
};

}  // namespace ferry
