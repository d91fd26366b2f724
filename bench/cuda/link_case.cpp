#include "bench/cuda/link_case.hpp"

#include <fmt/core.h>

#include <chrono>
#include <thread>

namespace ferry::bench {

void LinkCase::load(const Case& shape, const std::string& settings) {
  const bool new_product = product_ == nullptr || product_->shape() != shape;
  const bool new_world = gemm_ == nullptr || settings != settings_ || !gemm_->world().usable() ||
                         !gemm_->reshape(shape);
  if (!new_product && !new_world) return;
  try {
    if (new_world) {
      gemm_.reset();
      gemm_ = std::make_unique<PassiveGemm>(shape, options_, "cuda", settings, 0, versions_);
      settings_ = settings;
    }
    if (new_product) {
      product_.reset();
      product_ = std::make_unique<Product>(cuda_, shape, versions_);
      c_ = allocate<uint16_t>(product_->c_elements());
      landing_ = allocate<uint16_t>(product_->a_elements());
      const auto multiply = [&] { product_->multiply(product_->a(0), shape.own_m(), c_.get()); };
      multiply();
      rest_microseconds_ = cuda_.stream.time(cuda_.stream.capture(multiply));
    }
    for (int version = 0; version < versions_ && !shape.sends_c(); ++version) {
      product_->scatter(*gemm_, version, shape.m);
    }
    cuda_.stream.synchronize();
  } catch (...) {
    product_.reset();
    throw;
  }
}

ferry_gemm_args LinkCase::args(int version, const ferry_tuning& tuning) const {
  return gemm_->args(version, product_->a(version), product_->b(), c_.get(), tuning);
}

ferry_plan_info LinkCase::explain(const ferry_tuning& tuning) const {
  const ferry_gemm_args call = args(0, tuning);
  ferry_plan_info plan{sizeof plan};
  check(ferry_gemm_explain(gemm_->world().get(), &call, &plan));
  return plan;
}

bool LinkCase::accepts(ferry_tuning tuning, ferry_phases phases) const {
  tuning.phases = phases;
  const ferry_gemm_args call = args(0, tuning);
  ferry_plan_info plan{sizeof plan};
  return ferry_gemm_explain(gemm_->world().get(), &call, &plan) == FERRY_OK;
}

// Shards along K land one after the other, so the baselines are spared interleaving them.
void LinkCase::copy_bare(int version, int peer, const Stream& stream) const {
  if (shape().sends_c()) return stream.copy(gemm_->c(peer), c_.get(), c_bytes());
  const Shard shard = shape().shard_of(peer);
  const int64_t first = shard.first * (shape().operation == FERRY_AG_GEMM_K ? shape().m : 1);
  const size_t bytes = shard.rows * shard.columns * sizeof(uint16_t);
  if (bytes != 0) stream.copy(landing_.get() + first, gemm_->shard(version, peer), bytes);
}

void LinkCase::copy_bare(int version) const {
  for (int peer = 1; peer < shape().ranks; ++peer) copy_bare(version, peer, cuda_.stream);
}

LinkCase::Graphs LinkCase::capture_each(const std::function<void(int)>& enqueue) const {
  Graphs graphs(versions_);
  for (int version = 0; version < versions_; ++version) {
    graphs[version] = cuda_.stream.capture([&] { enqueue(version); });
  }
  return graphs;
}

// A thread that has slept is slow to launch, so this one only yields.
double LinkCase::time(const Graph& graph) const {
  cuda_.stream.synchronize();
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::duration<double, std::micro>(rest_microseconds_);
  while (std::chrono::steady_clock::now() < end) std::this_thread::yield();
  return cuda_.stream.time(graph);
}

Contender LinkCase::copies() {
  const Graphs graphs = capture_each([&](int version) { copy_bare(version); });
  return {"copies", [this, graphs] { return time(graphs[advance(landed_)]); }};
}

// If it `lands`, it multiplies what its own copies brought, behind rank 0's rows.
Contender LinkCase::baseline(const std::string& name, bool lands,
                             const std::function<void(int)>& enqueue) {
  enqueue(landed_);  // cuBLAS loads its kernels
  const Graphs graphs = capture_each(enqueue);
  return {name, [this, name, lands, graphs] {
            const int version = lands ? advance(landed_) : landed_;
            if (lands) {
              cuda_.stream.copy(landing_.get(), product_->a(version),
                                shape().shard_of(0).rows * shape().k * sizeof(uint16_t));
            }
            poison(c_.get(), product_->c_elements(), cuda_.stream);
            const double microseconds = time(graphs[version]);
            product_->verify(name, c_.get(), shape().own_m(), version, Sums::kRounded);
            return microseconds;
          }};
}

Contender LinkCase::cublas() {
  return baseline("cublas", false, [&](int version) {
    product_->multiply(product_->a(version), shape().own_m(), c_.get());
  });
}

Contender LinkCase::serial() {
  const bool lands = shape().operation == FERRY_AG_GEMM;
  return baseline("serial", lands, [&](int version) {
    if (!shape().sends_c()) copy_bare(version);
    product_->multiply(lands ? landing_.get() : product_->a(version), shape().own_m(), c_.get());
    if (shape().sends_c()) copy_bare(version);
  });
}

Contender LinkCase::pipelined() {
  return baseline("pipelined", true, [&](int version) {
    side_.follow(cuda_.stream);
    for (int rank = 0; rank < shape().ranks; ++rank) {
      if (rank != 0) {
        copy_bare(version, rank, side_);
        cuda_.stream.follow(side_);
      }
      const Shard shard = shape().shard_of(rank);
      product_->multiply(landing_.get() + shard.first, shard.rows,
                         c_.get() + shard.first / shape().k * shape().own_n());
    }
  });
}

double LinkCase::time_ferry(const std::string& name, const Graph& graph,
                            ferry_phases phases) const {
  const bool multiplies = phases != FERRY_PHASES_TRANSFER_ONLY;
  const bool sends = shape().sends_c() && phases == FERRY_PHASES_OVERLAPPED;
  const int holders = sends ? shape().ranks : 1;
  uint16_t* const own = shape().sends_c() ? gemm_->c(0) : c_.get();
  if (multiplies) poison(own, product_->c_elements(), cuda_.stream);
  for (int peer = 1; peer < holders; ++peer) cuda_.stream.copy(gemm_->c(peer), own, c_bytes());
  const double microseconds = time(graph);
  check(ferry_world_check(gemm_->world().get()));

  for (int rank = 0; rank < holders && multiplies; ++rank) {
    if (rank != 0) cuda_.stream.copy(c_.get(), gemm_->c(rank), c_bytes());
    product_->verify(fmt::format("{} on rank {}", name, rank), rank == 0 ? own : c_.get(),
                     shape().own_m(), gathered_);
  }
  return microseconds;
}

// Each transfer moves another version than the one before it. A GEMM alone takes the latest.
Contender LinkCase::ferry(const std::string& name, ferry_tuning tuning, ferry_phases phases) {
  const auto enqueue = [&](int version) {
    const ferry_gemm_args call = args(version, tuning);
    check(ferry_gemm(gemm_->world().get(), &call, cuda_.stream.get()));
  };
  const bool moves = phases != FERRY_PHASES_GEMM_ONLY;
  tuning.phases = FERRY_PHASES_TRANSFER_ONLY;
  if (!moves) enqueue(gathered_);
  tuning.phases = phases;
  const Graphs graphs = capture_each(enqueue);
  return {name, [this, name, phases, moves, graphs] {
            if (moves) advance(gathered_);
            return time_ferry(name, graphs[gathered_], phases);
          }};
}

}  // namespace ferry::bench
