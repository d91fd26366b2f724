#include "bench/cuda/link/ferry_calls.hpp"

namespace ferry::bench {
namespace {

// Checking what the peers hold takes all of it across the link twice, so it is done in one run of
// so many.
constexpr int kRunsForEachCheckOfPeers = 8;

}  // namespace

FerryCalls::FerryCalls(const LinkCase& link, const ferry_tuning& tuning, bool gather,
                       const GateAndUp* halves)
    : link_(link),
      shape_(link.shape()),
      stream_(link.cuda.stream),
      tuning_(tuning),
      halves_(halves) {
  if (gather) {
    gathered_ = allocate<uint16_t>(link.product.a_elements());
    poison(gathered_.get(), link.product.a_elements(), stream_);
  }
  for (int peer = 1; peer < shape_.ranks && shape_.sums(); ++peer) {
    stream_.copy(link.gemm.block(peer), link.term(peer), area(shape_.moving()) * sizeof(uint16_t));
  }
  ferry_gemm_args laying = args(LinkCase::kTimed, tuning_);
  laying.tag = 1;
  enqueue(laying);
  enqueue(args(LinkCase::kTimed, tuning_));  // the vendor's GEMM loads its kernels
}

ferry_gemm_args FerryCalls::args(int version, const ferry_tuning& tuning) const {
  ferry_gemm_args call =
      link_.gemm.args(version, link_.product.a(version), link_.product.b(), link_.c(), tuning);
  call.gathered_a = gathered_.get();
  link_.product.apply(call, link_.gemm, version);
  if (halves_ != nullptr) halves_->apply(call);
  return call;
}

void FerryCalls::enqueue(const ferry_gemm_args& call) const {
  check(ferry_gemm(link_.gemm.world().get(), &call, stream_.get()));
}

// Where a block of the whole C lies in a rank's own.
uint16_t* FerryCalls::c_at(int rank, const ferry_block& block) const {
  if (shape_.moves_a()) return link_.c();
  const ferry_block own = shape_.blocks(rank).c;
  return link_.gemm.block(rank) + (block.row - own.row) * shape_.moving().columns + block.column -
         own.column;
}

void FerryCalls::poison_result() const {
  if (halves_ != nullptr) return halves_->poison_results();
  const ferry_block block = link_.result().block;
  poison(c_at(0, block), area(block), stream_);
}

void FerryCalls::verify_result(const std::string& name) const {
  check(ferry_world_check(link_.gemm.world().get()));
  if (halves_ != nullptr) return halves_->verify(name, Sums::kExact);
  const LinkCase::Expected result = link_.result();
  link_.verify(name, c_at(0, result.block), result);
  if (gathered_ == nullptr) return;
  const uint64_t wrong = link_.cuda.comparer.count_wrong(shape_.dtype, gathered_.get(),
                                                         link_.product.a(LinkCase::kTimed),
                                                         link_.product.a_elements(), {});
  if (wrong != 0) fail_run("wrong result: {} elements of the gathered A from {}", wrong, name);
}

void FerryCalls::poison_peers() const {
  poison(link_.c(), link_.product.c_elements(), stream_);
  for (int peer = 1; peer < shape_.ranks; ++peer) {
    const ferry_block sent = shape_.shared(peer);
    stream_.copy(link_.gemm.block(peer), link_.c(),
                 sent.rows * shape_.moving().columns * sizeof(uint16_t));
  }
}

// Its share of the block must have crossed. Only the rest may still be poison.
void FerryCalls::verify_sent(const std::string& name, int peer,
                             const LinkCase::Expected& expected) const {
  constexpr size_t kElement = sizeof(uint16_t);
  const ferry_block& block = expected.block;
  const auto all = static_cast<uint64_t>(area(block));
  if (all == 0) return;
  check(cudaMemcpy2DAsync(link_.c(), block.columns * kElement, c_at(peer, block),
                          shape_.moving().columns * kElement, block.columns * kElement, block.rows,
                          cudaMemcpyDefault, stream_.get()));
  const auto [wrong, missing] = link_.compare(link_.c(), expected);
  if (wrong == missing && (all - missing) * link_.links >= all) return;
  fail_run("wrong result: of {} elements that {} sends rank {}, {} are missing and {} differ", all,
           name, peer, missing, wrong - missing);
}

Contender FerryCalls::whole(const std::string& name) {
  const auto checks_peers = [this] {
    return !shape_.moves_a() && runs_ % kRunsForEachCheckOfPeers == 0;
  };
  const bool two_stages = plan().form == FERRY_FORM_TWO_STAGE;
  const auto verify = [this, name, checks_peers, two_stages] {
    verify_result(name);
    for (int peer = 1; peer < shape_.ranks && checks_peers(); ++peer) {
      const ferry_block sent = two_stages ? shape_.part(peer) : shape_.shared(peer);
      verify_sent(name, peer, {sent, link_.product.expected(LinkCase::kTimed), Sums::kExact});
      if (two_stages) verify_sent(name, peer, link_.result());
    }
    ++runs_;
  };
  return link_.contender(name, {.enqueue = [this](int version) { enqueue(args(version, tuning_)); },
                                .poison = [this] { poison_result(); },
                                .verify = verify,
                                .before_spoiling =
                                    [this, checks_peers] {
                                      if (checks_peers()) poison_peers();
                                    }});
}

// Only a GEMM whose A has arrived has a result of its own.
std::optional<Contender> FerryCalls::half(const std::string& name, ferry_phases phases) const {
  const ferry_plan_info whole = plan();
  ferry_tuning tuning = tuning_;  // left to itself, the planner might choose anew
  tuning.mover = whole.mover;
  tuning.gemm = whole.gemm;
  tuning.form = whole.form;
  tuning.tile_m = whole.tile_m;
  tuning.tile_n = whole.tile_n;
  tuning.phases = phases;
  const ferry_gemm_args call = args(0, tuning);
  ferry_plan_info info{sizeof info};
  if (whole.mover == FERRY_MOVER_LOAD ||
      ferry_gemm_explain(link_.gemm.world().get(), &call, &info) != FERRY_OK) {
    return std::nullopt;
  }
  const bool has_result = phases == FERRY_PHASES_GEMM_ONLY && shape_.moves_a();
  const auto verify = [this, name, has_result] {
    has_result ? verify_result(name) : check(ferry_world_check(link_.gemm.world().get()));
  };
  return link_.contender(name, {[&](int version) { enqueue(args(version, tuning)); },
                                [this] { poison_result(); }, verify});
}

}  // namespace ferry::bench
