// Seeded small calls of every operation, by every means. The same dice give every rank the same.
#pragma once

#include <variant>

#include "tests/conformance/harness/collective.hpp"
#include "tests/conformance/harness/gemm_methods.hpp"

namespace ferry::conformance {

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}
  // For one trial of a test. They follow FERRY_TEST_SEED, and differ between targets and teams.
  Dice(const Rank& rank, uint64_t trial);

  int below(uint64_t limit) { return static_cast<int>(mix(seed_, draws_++) % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <typename Range>
  auto pick(const Range& range) {
    return range[below(std::size(range))];
  }

 private:
  uint64_t seed_, draws_ = 0;
};

using Job = std::variant<Problem, Case>;
using Jobs = std::vector<Job>;

// For each operation, a job with no shape yet for each way to do it, the planner's choice included.
// Across nodes, only what works there. Some need Config::kernel_queues, and those of the vendor's
// GEMM the setting vendor_gemm=1.
std::vector<Jobs> every_job(bool vendors_too);

bool uses_engines(const Job& job);

// These draw the shape, the type, the places and the rest of the tuning.
Case random_case(const Variant& variant, int ranks, Dice& dice, int most);
// `full`: every rank has something for every other.
Job random_job(const Job& job, int ranks, Dice& dice, bool full = false);

// A job with its buffers, for single calls.
class Call {
 public:
  Call(World& world, const Job& job);

  // These four are as Gemm's.
  void load(int seed) const;
  ferry_status call() const;
  void verify(int seed) const;
  void verify_spoiled() const;

 private:
  World& world_;
  std::unique_ptr<Gemm> gemm_;
  std::unique_ptr<Collective> collective_;
};

}  // namespace ferry::conformance
