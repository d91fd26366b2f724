#include "bench/cuda/link_case.hpp"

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
      gemm_ = std::make_unique<PassiveGemm>(shape, options_, settings, versions_);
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
    for (int version = 0; version < versions_ && shape.moves_a(); ++version) {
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
  return bench::explain(gemm_->world(), args(0, tuning));
}

bool LinkCase::accepts(ferry_tuning tuning, ferry_phases phases) const {
  tuning.phases = phases;
  const ferry_gemm_args call = args(0, tuning);
  ferry_plan_info plan{sizeof plan};
  return ferry_gemm_explain(gemm_->world().get(), &call, &plan) == FERRY_OK;
}

// Each peer's part lies dense, after the part before it. So where the ranks split columns, the
// baselines are spared interleaving them.
void LinkCase::copy_bare(int version, int peer, const Stream& stream) const {
  const ferry_block part = shape().shared(peer);
  const int64_t first = part.row * part.columns + part.column * part.rows;
  const size_t bytes = area(part) * sizeof(uint16_t);
  if (bytes == 0) return;
  if (shape().moves_a()) {
    stream.copy(landing_.get() + first, gemm_->block(peer, version), bytes);
  } else {
    stream.copy(gemm_->block(peer), c_.get() + first, bytes);
  }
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
                                area(shape().shared(0)) * sizeof(uint16_t));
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
  const bool lands = shape().fetches_rows();
  return baseline("serial", lands, [&](int version) {
    if (shape().moves_a()) copy_bare(version);
    product_->multiply(lands ? landing_.get() : product_->a(version), shape().own_m(), c_.get());
    if (!shape().moves_a()) copy_bare(version);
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
      const ferry_block shard = shape().shared(rank);
      product_->multiply(landing_.get() + shard.row * shape().k, shard.rows,
                         c_.get() + shard.row * shape().own_n());
    }
  });
}

// What the ranks hold of rank 0's product is put together in `c_`, and checked whenever it is
// whole.
void LinkCase::verify_sent(const std::string& name) const {
  constexpr size_t kElement = sizeof(uint16_t);
  const int64_t n = shape().own_n();
  for (int rank = 0; rank < shape().ranks; ++rank) {
    const ferry_block part = shape().shared(rank);
    if (area(part) == 0) continue;
    check(cudaMemcpy2DAsync(c_.get() + part.row * n + part.column, n * kElement, gemm_->block(rank),
                            shape().moving().columns * kElement, part.columns * kElement, part.rows,
                            cudaMemcpyDefault, cuda_.stream.get()));
    if (part.row + part.rows < shape().own_m() || part.column + part.columns < n) continue;
    const std::string holders = shape().replicated() ? fmt::format("rank {}", rank) : "the ranks";
    product_->verify(fmt::format("{} on {}", name, holders), c_.get(), shape().own_m(), gathered_);
  }
}

double LinkCase::time_ferry(const std::string& name, const Graph& graph,
                            ferry_phases phases) const {
  const bool multiplies = phases != FERRY_PHASES_TRANSFER_ONLY;
  const bool sends = !shape().moves_a() && phases == FERRY_PHASES_OVERLAPPED;
  uint16_t* const own = shape().moves_a() ? c_.get() : gemm_->block(0);
  const size_t elements = shape().moves_a() ? product_->c_elements() : area(shape().shared(0));
  if (multiplies) poison(own, elements, cuda_.stream);
  for (int peer = 1; sends && peer < shape().ranks; ++peer) {
    cuda_.stream.copy(gemm_->block(peer), own, elements * sizeof *own);
  }
  const double microseconds = time(graph);
  check(ferry_world_check(gemm_->world().get()));

  // A GEMM alone leaves its product in the workspace, unless all of it belongs in this rank's C.
  if (sends) {
    verify_sent(name);
  } else if (multiplies && elements == product_->c_elements()) {
    product_->verify(name, own, shape().own_m(), gathered_);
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
