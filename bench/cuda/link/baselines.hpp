// The floors of a link case, and the simple alternatives to Ferry. They make no handshake, and find
// the rank's own part of A in place. Each part that crosses is one dense copy, so where the ranks
// split columns they are spared interleaving them. FP8 scales lie in place too.
#pragma once

#include "bench/cuda/link/link_case.hpp"

namespace ferry::bench {

// It must outlast its contenders.
class Baselines {
 public:
  explicit Baselines(const LinkCase& link);

  Contender copies() const;     // the bare copies
  Contender cublas() const;     // one GEMM for the rank's whole product
  Contender serial() const;     // one, then the other, and then any sum
  Contender pipelined() const;  // a GEMM for each rank's part, beside the copies of the others

 private:
  void copy(void* to, const void* from, int64_t elements, const Stream& stream) const;
  uint16_t* landing(int rank) const;
  void fetch(int version, int peer, const Stream& stream) const;
  void send(const ferry_block& block, int peer, const Stream& stream) const;
  void move_all(int version) const;
  void send_sums() const;
  void finish() const;
  void multiply_on_arrival(int version) const;
  void multiply_and_send(int version) const;
  Contender checked(const std::string& name, bool sums,
                    const std::function<void(int)>& enqueue) const;

  const LinkCase& link_;
  const Case& shape_;
  const Stream& stream_;
  Stream side_;                // for the pipelined copies
  DeviceArray<uint16_t> own_;  // where A lands, or the sums
};

}  // namespace ferry::bench
