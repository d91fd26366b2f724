// A whole call in a world of one rank, against cuBLAS. A graph has ten calls back to back, each
// with other weights, so that no launch hides a call's fixed costs and no cache holds its B.
#include "bench/cuda/product.hpp"
#include "bench/cuda/timing.hpp"
#include "bench/cuda/torch_peer.hpp"
#include "bench/harness/summary.hpp"
#include "bench/rows/rows.hpp"

namespace ferry::bench {
namespace {

constexpr int kCallsInGraph = 10;

// The operands of those calls, and what their products must be.
class Layers {
 public:
  Layers(const CudaHandles& cuda, Case shape) : cuda_(cuda), shape_(std::move(shape)) {
    if (shape_.has_fp8()) scales_.emplace(cuda.stream, shape_, 1);
    fill_uniform(shape_.operand_dtype(), a_.get(), shape_.m * shape_.k, 0, cuda.stream);
    fill_uniform(shape_.operand_dtype(), b_.get(), kCallsInGraph * shape_.n * shape_.k, 1,
                 cuda.stream);
    cuda.cublas.set_math(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    for (int call = 0; call < kCallsInGraph; ++call) {
      by_cublas(reference_for(shape_.precision), call, expected_.get());
    }
    cuda.cublas.set_math(CUBLAS_DEFAULT_MATH);
  }

  void by_cublas(Precision precision, int call, uint16_t* all_c) const {
    const int64_t m = shape_.m, n = shape_.n;
    uint16_t* c = all_c + call * m * n;
    if (!scales_) return cuda_.cublas.multiply(shape_.dtype, m, n, shape_.k, a_.get(), b(call), c);
    cuda_.fp8_cublas.multiply(precision, {a_.get(), scales_->of_a(0, 0, m), m},
                              {b(call), scales_->of_b(), n}, shape_.k, c);
  }

  ferry_gemm_args args(int call, uint16_t* c, const ferry_tuning& tuning) const {
    ferry_gemm_args args =
        shape_.gemm_args(0, a_.get(), b(call), c + call * shape_.m * shape_.n, &tuning);
    if (scales_) scales_->apply(args, 0);
    return args;
  }

  double rest_microseconds() const { return rest_microseconds_; }

  // Its time is of one call. With a `hold`, the graph runs under it.
  Contender contender(const std::string& name, Sums sums, const UnitHold* hold,
                      const std::function<void(int, uint16_t*)>& enqueue) {
    const Stream& stream = cuda_.stream;
    enqueue(0, c_.get());  // cuBLAS loads its kernels
    const Graph graph = stream.capture([&] {
      for (int call = 0; call < kCallsInGraph; ++call) enqueue(call, c_.get());
    });
    if (rest_microseconds_ == 0) rest_microseconds_ = stream.time(graph);
    return {name, [this, &stream, name, sums, hold, graph] {
              poison(c_.get(), c_elements(), stream);
              rest(stream, rest_microseconds_);
              const auto replay = [&] { return stream.time(graph); };
              const double microseconds = hold != nullptr ? hold->during(replay) : replay();
              const uint64_t wrong =
                  cuda_.comparer.count_wrong(shape_.dtype, c_.get(), expected_.get(), c_elements(),
                                             tolerance_for(shape_, sums));
              if (wrong != 0) fail_run("wrong result: {} elements from {}", wrong, name);
              return microseconds / kCallsInGraph;
            }};
  }

 private:
  const uint16_t* b(int call) const { return b_.get() + call * shape_.words(shape_.n * shape_.k); }
  size_t c_elements() const { return kCallsInGraph * shape_.m * shape_.n; }

  const CudaHandles& cuda_;
  Case shape_;
  DeviceArray<uint16_t> a_ = allocate<uint16_t>(shape_.words(shape_.m * shape_.k));
  DeviceArray<uint16_t> b_ = allocate<uint16_t>(kCallsInGraph * shape_.words(shape_.n * shape_.k));
  DeviceArray<uint16_t> c_ = allocate<uint16_t>(c_elements());
  DeviceArray<uint16_t> expected_ = allocate<uint16_t>(c_elements());
  std::optional<Fp8Scales> scales_;
  double rest_microseconds_ = 0;
};

class LoneRank {
 public:
  LoneRank(const Options& options, const std::string& settings)
      : sampling_{options.sampling.samples, options.sampling.seconds / 4},
        world_({.ranks = 1,
                .backend = "cuda",
                .timeout_ms = options.timeout_ms,
                .settings = settings.c_str()}) {}

  bool usable() const { return world_.usable(); }

  Timings measure(benchmark::State& state, const Case& shape, const ferry_tuning& tuning, bool held,
                  TorchPeer* torch) const {
    Layers layers(cuda_, shape);
    const auto by_cublas = [&](int call, uint16_t* c) {
      layers.by_cublas(shape.precision, call, c);
    };
    const auto by_ferry = [&](int call, uint16_t* c) {
      const ferry_gemm_args args = layers.args(call, c, tuning);
      check(ferry_gemm(world_.get(), &args, cuda_.stream.get()));
      if (call != 0) return;
      state.SetLabel(
          fmt::format("{}x{}x{}, {}", shape.m, shape.n, shape.k, describe(explain(world_, args))));
    };
    const UnitHold* hold = held ? &hold_ : nullptr;
    std::vector contenders{layers.contender("cublas", Sums::kRounded, hold, by_cublas),
                           layers.contender("ferry", Sums::kExact, hold, by_ferry)};
    if (torch != nullptr && torch->load_alone(shape, kCallsInGraph)) {
      contenders.push_back(
          {"torch", [&] { return torch->time(layers.rest_microseconds()) / kCallsInGraph; }});
    }
    Timings timings = time_until_settled(sampling_, contenders);
    check(ferry_world_check(world_.get()));
    return timings;
  }

 private:
  Sampling sampling_;
  CudaHandles cuda_;
  UnitHold hold_;
  World world_;
};

struct LoneFamily {
  std::string stem;
  std::vector<Case> cases;
  bool held = false;
  std::shared_ptr<TorchPeer> torch;
};

void add_lone_family(const Options& options, const Variant& variant, const LoneFamily& family) {
  const std::string group = "alone/" + variant.settings;
  const auto summary = std::make_shared<Summary>();
  for (const Case& shape : family.cases) {
    const auto measure = [&options, &variant, shape, held = family.held, torch = family.torch,
                          summary](benchmark::State& state) {
      const Timings timings = fixture<LoneRank>(options, variant.settings)
                                  .measure(state, shape, variant.tuning, held, torch.get());
      Ratios ratios{{"over_cublas", timings.ratio("ferry", "cublas")}};
      if (timings.contains("torch")) ratios["over_torch"] = timings.ratio("ferry", "torch");
      state.counters.insert(ratios.begin(), ratios.end());
      summary->add(shape.label, timings.time("ferry"), ratios);
      return report(state, timings, "ferry");
    };
    add_row(family.stem + shape.label + variant.suffix, measure, group);
  }
  add_row(
      family.stem + "geomean" + variant.suffix,
      [summary](benchmark::State& state) { return summary->report(state); }, group);
}

}  // namespace

void add_alone_rows(const Options& options, const std::shared_ptr<TorchPeer>& torch) {
  for (const Variant& variant : options.variants) {
    add_lone_family(options, variant, {"alone/", lone_cases()});
    add_lone_family(options, variant, {"alone/held/", lone_cases(), true});
    for (const Precision precision : kFp8Precisions) {
      const std::string stem = fmt::format("alone/{}/", name_of(precision));
      add_lone_family(options, variant,
                      {stem, in_precision(lone_cases(), precision), false, torch});
      add_lone_family(
          options, variant,
          {stem + "listed/", in_precision(own_products(options.cases), precision), false, torch});
    }
  }
}

}  // namespace ferry::bench
