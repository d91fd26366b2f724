// One case of the link benchmark. One rank computes on the whole GPU, and a copy engine fetches
// the other ranks' shards of A from pinned host memory, over the GPU's link to the host.
#pragma once

#include <cublas_v2.h>

#include <optional>

#include "bench/cuda/runtime.hpp"
#include "bench/passive_world.hpp"
#include "bench/row.hpp"

namespace ferry::bench {

struct Baselines {
  Samples copies;  // one cudaMemcpyAsync for each peer's shard
  Samples cublas;  // one GEMM over the whole of A
  Samples serial;  // the first, then the second
};

struct LinkResult {
  Baselines baselines;
  Samples transfer, gemm, overlapped;  // Ferry's
  ferry_plan_info plan{sizeof plan};
  size_t workspace_bytes = 0;
};

class LinkCase {
 public:
  explicit LinkCase(Case shape);

  const Case& shape() const { return shape_; }
  // Throws if any result is wrong. The baselines take their turns among the first variant's
  // contenders, and later variants reuse their times.
  LinkResult measure(const Variant& variant, int samples);

 private:
  using Graphs = std::array<Graph, kVersions>;

  void open_world(const std::string& settings);
  void copy_shards(int version) const;
  void multiply(int version, uint16_t* c) const;
  Graphs capture_each(const std::function<void(int)>& enqueue) const;
  Graphs capture_ferry(ferry_tuning tuning, ferry_phases phases) const;
  double time_checked(const char* contender, const Graphs& graphs, int version) const;

  Case shape_;
  size_t c_elements_;
  Stream stream_;
  DeviceArray<std::byte> cublas_workspace_;
  std::shared_ptr<cublasContext> cublas_;
  DeviceArray<uint16_t> b_, c_;
  DeviceArray<unsigned long long> wrong_;
  std::vector<DeviceArray<uint16_t>> a_, expected_;  // whole matrices, for each version
  std::optional<Baselines> baselines_;
  std::string settings_;
  std::unique_ptr<PassiveWorld> world_;
  int gathers_ = 0;
};

}  // namespace ferry::bench
