// The copies that one engine has started.
//
// A plain engine finishes each at once. A hostile one cuts them into pieces and lands those late
// and in any order, as hardware may until it meets a fence or an atomic.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "engines/host/decode.hpp"

namespace ferry::host {

class Transfers {
 public:
  explicit Transfers(std::optional<uint64_t> hostile_seed);

  void start(const packet::Copy& copy);
  void finish_all() { land_until(0); }

  // Now and then holds up a hostile engine: by a few microseconds on average, and at most 2 ms.
  void dawdle();

 private:
  uint64_t below(uint64_t bound) { return random_ ? (*random_)() % bound : 0; }
  void scatter(const packet::Copy& copy, int cuts);
  void land_until(size_t left);

  std::optional<std::mt19937_64> random_;
  std::vector<packet::Copy> pieces_;
};

}  // namespace ferry::host
