#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "bench/harness/names.hpp"
#include "bench/harness/passive_gemm.hpp"
#include "bench/rows/rows.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/reference.hpp"

namespace ferry::bench {
namespace {

using Matrix = std::vector<uint16_t>;

size_t bytes_of(const Matrix& matrix) { return matrix.size() * sizeof(uint16_t); }

class SmallGemm {
 public:
  SmallGemm(const Case& shape, const Options& options, const Variant& variant)
      : shape_(shape),
        a_{random(0, shape.own_m()), random(1, shape.own_m()), random(2, shape.own_m())},
        b_(random(kVersions, shape.own_n())),
        c_(shape.own_m() * shape.own_n()),
        gemm_(shape, options, options.backend, variant.settings,
              heap_for(bytes_of(a_[0])) + heap_for(bytes_of(b_)) + heap_for(bytes_of(c_))),
        device_a_(world().allocate<uint16_t>(a_[0].size())),
        device_b_(world().allocate<uint16_t>(b_.size())),
        device_c_(world().allocate<uint16_t>(c_.size())) {
    world().copy(device_b_, b_.data(), bytes_of(b_));
    for (int version = 0; version < kVersions && !shape.sends_c(); ++version) scatter(version);
  }

  const World& world() const { return gemm_.world(); }

  ferry_plan_info explain(const ferry_tuning& tuning) const {
    const ferry_gemm_args args = gemm_.args(0, device_a_, device_b_, device_c_, tuning);
    ferry_plan_info plan{sizeof plan};
    check(ferry_gemm_explain(world().get(), &args, &plan));
    return plan;
  }

  // Of one call, on the next version of A. Throws if its result is wrong.
  double time(ferry_tuning tuning, ferry_phases phases) {
    const int version = calls_++ % kVersions;
    tuning.phases = phases;
    if (shape_.sends_c()) world().copy(device_a_, a_[version].data(), bytes_of(a_[version]));
    const ferry_gemm_args args = gemm_.args(version, device_a_, device_b_, device_c_, tuning);
    const double microseconds = time_on_host([&] {
      check(ferry_gemm(world().get(), &args, world().info().stream));
      world().synchronize();
    });
    verify(version, args.c);
    if (shape_.sends_c()) verify_peers();
    return microseconds;
  }

 private:
  Matrix random(uint64_t seed, int64_t rows) const {
    Matrix values(rows * shape_.k);
    fill_random(shape_.dtype(), seed, values);
    return values;
  }

  void scatter(int version) const {
    for (int rank = 0; rank < shape_.ranks; ++rank) {
      const Shard shard = shape_.shard_of(rank);
      Matrix packed(shard.rows * shape_.lda());
      for (int64_t row = 0; row < shard.rows; ++row) {
        std::copy_n(&a_[version][shard.first + row * shape_.k], shard.columns,
                    &packed[row * shape_.lda()]);
      }
      world().copy(gemm_.shard(version, rank), packed.data(), bytes_of(packed));
    }
  }

  void verify(int version, const void* c) {
    world().copy(c_.data(), c, bytes_of(c_));
    const Verdict verdict = check_product({.dtype = shape_.dtype(),
                                           .m = shape_.own_m(),
                                           .n = shape_.own_n(),
                                           .k = shape_.k,
                                           .a = a_[version].data(),
                                           .b = b_.data(),
                                           .c = c_.data()});
    if (!verdict.ok()) throw std::runtime_error("wrong result: " + verdict.mismatch);
  }

  void verify_peers() const {
    Matrix received(c_.size());
    for (int peer = 1; peer < shape_.ranks; ++peer) {
      world().copy(received.data(), gemm_.c(peer), bytes_of(received));
      if (received == c_) continue;
      throw std::runtime_error(fmt::format("wrong result: rank {} received another C", peer));
    }
  }

  Case shape_;
  std::array<Matrix, kVersions> a_;
  Matrix b_, c_;
  PassiveGemm gemm_;
  uint16_t *device_a_, *device_b_, *device_c_;
  int calls_ = 0;
};

double measure(benchmark::State& state, const Options& options, const Case& shape,
               const Variant& variant) {
  SmallGemm gemm(shape, options, variant);
  const ferry_plan_info plan = gemm.explain(variant.tuning);
  const auto contender = [&](const char* name, ferry_phases phases) {
    return Contender{name, [&, phases] { return gemm.time(variant.tuning, phases); }};
  };
  std::vector contenders{contender("ferry", FERRY_PHASES_OVERLAPPED)};
  if (plan.mover != FERRY_MOVER_LOAD)
    contenders.push_back(contender("serial", FERRY_PHASES_SERIAL));
  const Timings timings = time_in_turns(options.sampling, contenders);
  const double microseconds = report(state, timings, "ferry");
  if (timings.contains("serial")) {
    state.counters["over_serial"] = microseconds / timings.at("serial").median();
  }
  state.counters["chunks"] = plan.chunks;
  const ferry_world_info& info = gemm.world().info();
  state.SetLabel(fmt::format("{}x{}x{} with {} passive peers on {} ({}), {}", shape.m, shape.n,
                             shape.k, shape.ranks - 1, info.backend, info.device_name,
                             describe(plan)));
  return microseconds;
}

}  // namespace

void add_gemm_rows(const Options& options) {
  for (const Case& shape :
       {Case{"", 4, 1024, 2048, 1024, FERRY_AG_GEMM}, Case{"", 4, 1024, 512, 1024, FERRY_AG_GEMM_K},
        Case{"", 4, 4096, 512, 1024, FERRY_GEMM_AG}}) {
    for (const Variant& variant : options.variants_of(shape.operation)) {
      add_row(
          fmt::format("{}{}", kGemms[shape.operation], variant.suffix),
          [&, shape](benchmark::State& state) { return measure(state, options, shape, variant); });
    }
  }
}

}  // namespace ferry::bench
