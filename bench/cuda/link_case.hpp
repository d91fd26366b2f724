// The contenders of the link benchmark. One rank computes on the whole GPU. What it reads of the
// other ranks' A comes from pinned host memory, or what it makes of their C goes there, over the
// GPU's link to the host.
//
// Each contender is replayed from a graph, after the same steps: C is poisoned, and the GPU rests
// for as long as one GEMM takes, so that what ran before does not set its clock.
#pragma once

#include "bench/cuda/product.hpp"

namespace ferry::bench {

class LinkCase {
 public:
  // With one version of A, stale data would not show: that is for rows that move none.
  LinkCase(const Options& options, int versions) : options_(options), versions_(versions) {}

  // Keeps the operands and the world where they serve, as pinning the peers' heaps can take
  // seconds. Contenders made before are void.
  void load(const Case& shape, const std::string& settings);

  ferry_plan_info explain(const ferry_tuning& tuning) const;
  bool accepts(ferry_tuning tuning, ferry_phases phases) const;

  Contender copies();     // one contiguous cudaMemcpyAsync for each peer
  Contender cublas();     // one GEMM for the rank's whole product
  Contender serial();     // one, then the other
  Contender pipelined();  // if it fetches rows: one GEMM for each shard, once its copy has landed
  Contender ferry(const std::string& name, ferry_tuning tuning, ferry_phases phases);

  double rest_microseconds() const { return rest_microseconds_; }

 private:
  using Graphs = std::vector<Graph>;  // by version

  const Case& shape() const { return product_->shape(); }
  int advance(int& version) const { return version = (version + 1) % versions_; }
  void copy_bare(int version, int peer, const Stream& stream) const;
  void copy_bare(int version) const;
  ferry_gemm_args args(int version, const ferry_tuning& tuning) const;
  Graphs capture_each(const std::function<void(int)>& enqueue) const;
  Contender baseline(const std::string& name, bool lands, const std::function<void(int)>& enqueue);
  double time_ferry(const std::string& name, const Graph& graph, ferry_phases phases) const;
  void verify_sent(const std::string& name) const;
  double time(const Graph& graph) const;

  const Options& options_;
  int versions_;
  CudaHandles cuda_;
  Stream side_;  // for the pipelined copies
  std::unique_ptr<Product> product_;
  DeviceArray<uint16_t> c_{nullptr, cudaFree};
  DeviceArray<uint16_t> landing_{nullptr, cudaFree};  // of bare copies of A
  std::string settings_;
  std::unique_ptr<PassiveGemm> gemm_;
  double rest_microseconds_ = 0;
  int landed_ = 0, gathered_ = 0;  // the latest versions that bare copies and Ferry have moved
};

}  // namespace ferry::bench
