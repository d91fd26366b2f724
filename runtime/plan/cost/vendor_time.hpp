// How long one call of the vendor's GEMM takes, for any number of rows of one weight.
#pragma once

#include <algorithm>

#include "runtime/plan/cost/hardware.hpp"

namespace ferry {

class VendorTime {
 public:
  VendorTime(const Rates& rates, int64_t n, int64_t k)
      : slowness_(rates.vendor_excess, n, k),
        launch_(rates.launch_seconds),
        row_(2.0 * static_cast<double>(n * k) / rates.gemm_flops),
        weight_(static_cast<double>(rates.operand_bytes * n * k) / rates.memory_bytes_per_second),
        row_traffic_(static_cast<double>(2 * n + rates.operand_bytes * k) /
                     rates.memory_bytes_per_second),
        tile_(rates.tile_seconds_per_k * static_cast<double>(k)) {}

  // The longer of its arithmetic and its traffic, and a part of the last wave, which is ragged.
  double operator()(int64_t m) const {
    const double arithmetic = row_ * static_cast<double>(round_up<int64_t>(m, kShortestTile));
    const double traffic = weight_ + row_traffic_ * static_cast<double>(m);
    const double ragged = kLostWaves * std::min(tile_, arithmetic);
    return slowness_(m) * (launch_ + std::max(arithmetic + ragged, traffic));
  }

 private:
  static constexpr int64_t kShortestTile = 64;
  static constexpr double kLostWaves = 0.08;

  SlownessCurve slowness_;
  double launch_, row_, weight_, row_traffic_, tile_;
};

}  // namespace ferry
