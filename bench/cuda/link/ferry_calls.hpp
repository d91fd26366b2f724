// Ferry as a contender in a link case.
#pragma once

#include <optional>

#include "bench/cuda/link/gate_and_up.hpp"

namespace ferry::bench {

// It must outlast its contenders.
class FerryCalls {
 public:
  // Lays in place what these calls will not move. If they `gather`, they ask for all of A.
  // `halves`, if given, makes two of B.
  FerryCalls(const LinkCase& link, const ferry_tuning& tuning, bool gather = false,
             const GateAndUp* halves = nullptr);

  ferry_plan_info plan() const { return explain(link_.gemm.world(), args(0, tuning_)); }

  Contender whole(const std::string& name);
  // The plan's transfer or its GEMM alone, if it can be taken apart.
  std::optional<Contender> half(const std::string& name, ferry_phases phases) const;

 private:
  ferry_gemm_args args(int version, const ferry_tuning& tuning) const;
  void enqueue(const ferry_gemm_args& call) const;
  uint16_t* c_at(int rank, const ferry_block& block) const;
  void poison_result() const;
  void verify_result(const std::string& name) const;
  void poison_peers() const;
  void verify_sent(const std::string& name, int peer, const LinkCase::Expected& expected) const;

  const LinkCase& link_;
  const Case& shape_;
  const Stream& stream_;
  ferry_tuning tuning_;
  const GateAndUp* halves_;
  DeviceArray<uint16_t> gathered_{nullptr, cudaFree};
  int runs_ = 0;
};

}  // namespace ferry::bench
