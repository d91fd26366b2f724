// Random inputs of a collective, in host memory, and the exact outputs that they must give.
#pragma once

#include <ferry/collective.h>

#include <array>
#include <span>
#include <vector>

#include "bench/harness/row.hpp"

namespace ferry::bench {

struct Collective {
  ferry_collective_operation operation;
  ferry_dtype dtype;
  int ranks;
  int64_t bytes;  // of the whole vector; rounded up to an element

  size_t element_bytes() const { return dtype == FERRY_F32 ? 4 : 2; }
  int64_t count() const { return (bytes + element_bytes() - 1) / element_bytes(); }
  // Enough for any rank's input or output.
  size_t buffer_bytes() const { return (count() + ranks) * element_bytes(); }
  size_t workspace_bytes() const;
  ferry_collective_args args(const void* input, void* output, const ferry_tuning* tuning) const;

  // Sets the counters that every collective's row has. Throws if any value was wrong.
  void report(benchmark::State& state, const Samples& times, int64_t wrong) const;
};

class CollectiveData {
 public:
  // The nth to be made is the same in every process, and differs from those before it.
  explicit CollectiveData(const Collective& collective);

  std::span<const std::byte> input(int version, int rank) const;
  size_t output_bytes(int rank) const;
  // The elements whose bits are not the expected ones; or for sums in `any_order`, which may round
  // at each step, those that are too far off.
  int64_t count_wrong(int version, int rank, const std::byte* found, bool any_order = false) const;

 private:
  using Bytes = std::span<const std::byte>;

  Bytes vector(int version, int rank) const;
  Bytes part(Bytes whole, int rank) const;
  std::vector<std::byte> sum(int version) const;
  std::vector<Bytes> output(int version, int rank) const;  // in pieces

  Collective collective_;
  std::vector<std::byte> pool_;  // each version of each rank's vector starts at another place in it
  std::array<std::vector<std::byte>, kVersions> sums_;
};

}  // namespace ferry::bench
