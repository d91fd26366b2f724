// How much copies slow Ferry's GEMM beside them: by an engine, and by compute units.
#include "bench/rows/copy/peer_copier.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/half.hpp"
#include "tools/common/matrix.hpp"

namespace ferry::bench {
namespace {

constexpr int64_t kLargestCopy = 32 << 20;
constexpr int kCalls = 8;         // of the GEMM, in one sample
constexpr double kOutlasts = 4;   // the copies last this many times as long as those alone
constexpr int kMostRepeats = 64;  // so that they fit any queue

int64_t copy_bytes(const Options& options) {
  return std::min(options.copy_bytes.back(), kLargestCopy);
}

// A square GEMM of which rank 0 has all the rows and all the columns, so that nothing crosses.
class GemmBesideCopies {
 public:
  GemmBesideCopies(const Options& options, Peer peer)
      : bytes_(copy_bytes(options)),
        shape_(square(bytes_, options.backend)),
        elements_(shape_.m * shape_.m),
        counts_{shape_.m, 0},
        operands_{Matrix::random(shape_.dtype, shape_.m, shape_.k, 0),
                  Matrix::random(shape_.dtype, shape_.n, shape_.k, 1)},
        copier_(options, peer, bytes_, heap_for(3 * elements_ * sizeof(uint16_t)),
                workspace_bytes()),
        matrices_(copier_.ranks().size()) {
    tuning_.phases = FERRY_PHASES_GEMM_ONLY;
    tuning_.mover = FERRY_MOVER_ENGINE;
    tuning_.gemm = FERRY_MULTIPLIER_FERRY;
    copier_.ranks().each([&](int rank) {
      matrices_[rank] = copier_.ranks()[rank].allocate<uint16_t>(3 * elements_);
    });
    for (const int i : {0, 1})
      copier_.world().copy(matrices_[0] + i * elements_, operands_[i].at(0, 0),
                           elements_ * sizeof(uint16_t));
  }

  double measure(benchmark::State& state, const Sampling& sampling, bool pushes) {
    const Copies copies = Copies::of(bytes_, false, pushes, bytes_);
    const double window = kOutlasts * kCalls * std::min(multiply(), multiply());
    const double by_engine = std::min(copier_.by_host(copies, 1), copier_.by_host(copies, 1));
    const double by_units = std::min(copier_.by_units(copies), copier_.by_units(copies));

    double covered = 1;  // the least share of the GEMMs' time for which the copies would last alone
    const auto beside = [&](ferry_carrier carrier, double each) {
      const double repeats = std::min<double>(std::ceil(window / each), kMostRepeats);
      double gemm = 0;
      copier_.beside(copies, carrier, static_cast<int>(repeats), [&] { gemm = multiply(); });
      covered = std::min(covered, repeats * each / (kCalls * gemm));
      return gemm;
    };
    const std::vector<uint16_t> nans(elements_, kHalfNan);
    copier_.world().copy(c(), nans.data(), elements_ * sizeof(uint16_t));
    const Timings timings = time_in_turns(
        sampling, {{"alone", [&] { return multiply(); }},
                   {"engine", [&] { return beside(FERRY_CARRIER_ENGINE, by_engine); }},
                   {"cu", [&] { return beside(FERRY_CARRIER_CU, by_units); }}});
    verify();

    const auto slowdown = [&](const char* name) {
      return 100 * (timings.ratio(name, "alone") - 1);
    };
    state.counters.insert({{"slowdown_pct", slowdown("engine")},
                           {"cu_slowdown_pct", slowdown("cu")},
                           {"cu_groups", copier_.groups(copies)},
                           {"covered_pct", 100 * covered}});
    state.SetLabel(fmt::format("{0}x{0}x{0} beside copies of {1} KiB, {2}", shape_.m, bytes_ >> 10,
                               copier_.describe()));
    return report(state, timings, "engine");
  }

 private:
  // Each matrix is about as large as a copy.
  static Shape square(int64_t bytes, const std::string& backend) {
    const auto fits = std::bit_floor(static_cast<uint64_t>(std::sqrt(bytes / 2)));
    const auto side = std::min<int64_t>(static_cast<int64_t>(fits), backend == "host" ? 512 : 4096);
    return {.m = side, .n = side, .k = side};
  }

  ferry_gemm_args bare() const {
    ferry_gemm_args args = shape_.gemm_args();
    args.m_counts = args.n_counts = counts_.data();
    return args;
  }

  size_t workspace_bytes() const {
    const ferry_gemm_args args = bare();
    size_t bytes = 0;
    check(ferry_gemm_workspace(&args, shape_.ranks, &bytes));
    return bytes;
  }

  uint16_t* c() const { return matrices_[0] + 2 * elements_; }

  // Microseconds of one call.
  double multiply() {
    double microseconds = 0;
    copier_.ranks().each([&](int rank) {
      const World& world = copier_.ranks()[rank];
      ferry_gemm_args args = bare();
      args.a = matrices_[rank];
      args.b = matrices_[rank] + elements_;
      args.c = matrices_[rank] + 2 * elements_;
      args.tuning = &tuning_;
      const auto enqueue = [&] {
        for (int i = 0; i < kCalls; ++i) check(ferry_gemm(world.get(), &args, world.stream()));
      };
      if (rank == 0) {
        microseconds = copier_.platform().time(world.stream(), enqueue);
      } else {
        enqueue();
      }
      world.synchronize();
    });
    return microseconds / kCalls;
  }

  void verify() const {
    Elements found(shape_.dtype, shape_.m * shape_.n);
    copier_.world().copy(found.at(0), c(), found.bytes().size());
    const Verdict verdict = check_block(shape_, operands_[0], operands_[1],
                                        {0, shape_.m, 0, shape_.n}, found, shape_.n);
    if (!verdict.ok()) fail_run("wrong result: {}", verdict.mismatch);
  }

  int64_t bytes_;  // of a copy
  Shape shape_;
  size_t elements_;  // of a matrix
  std::array<int64_t, 2> counts_;
  std::array<Matrix, 2> operands_;  // A, then B
  ferry_tuning tuning_{sizeof tuning_};
  PeerCopier copier_;
  std::vector<uint16_t*> matrices_;  // by rank: A, B and C
};

}  // namespace

void add_beside_rows(const Options& options, Peer peer, const std::string& stem) {
  for (const bool pushes : {false, true}) {
    const auto row = [&options, peer, pushes](benchmark::State& state) {
      return fixture<GemmBesideCopies>(options, peer).measure(state, options.sampling, pushes);
    };
    add_row(fmt::format("{}{}/bytes:{}{}", stem, pushes ? "push" : "pull", copy_bytes(options),
                        settings_suffix(options.copy_settings)),
            row, stem);
  }
}

}  // namespace ferry::bench
