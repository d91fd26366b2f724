// Random inputs of a collective, in host memory, and the exact outputs that they must give.
#pragma once

#include <ferry/collective.h>

#include <array>
#include <string_view>
#include <vector>

#include "bench/harness/row.hpp"
#include "tools/common/elements.hpp"

namespace ferry::bench {

// The calls of a batch go round the slots, and each slot gets another version in every turn.
struct Slot {
  char *input, *output;
};
using Slots = std::array<Slot, kVersions>;

struct Collective {
  ferry_collective_operation operation;
  ferry_dtype dtype;
  int ranks;
  int64_t bytes;  // of the whole vector; rounded up to an element

  size_t element_bytes() const { return Elements::width_of(dtype); }
  int64_t count() const { return (bytes + element_bytes() - 1) / element_bytes(); }
  // Enough for any rank's input or output.
  size_t buffer_bytes() const { return (count() + ranks) * element_bytes(); }
  int64_t batch(int64_t longest) const;  // how many calls are timed together
  size_t workspace_bytes() const;
  ferry_collective_args args(const void* input, void* output, const ferry_tuning* tuning) const;

  // Sets the counters that every collective's row has. Throws if any value was wrong.
  void report(benchmark::State& state, const Samples& times, int64_t wrong) const;
};

class CollectiveData {
 public:
  // The nth to be made is the same in every process, and differs from those before it.
  explicit CollectiveData(const Collective& collective);

  std::string_view input(int version, int rank) const;
  size_t output_bytes(int rank) const;
  const Elements& sums(int version) const { return sums_[version]; }  // if it sums
  // The elements whose bits are not the expected ones; or for sums in `any_order`, which may round
  // at each step, those that are too far off.
  int64_t count_wrong(int version, int rank, const char* found, bool any_order = false) const;

 private:
  using Bytes = std::string_view;

  int64_t start(int version, int rank) const;

  Bytes vector(int version, int rank) const;
  Bytes part(Bytes whole, int rank) const;
  Elements sum(int version) const;
  std::vector<Bytes> output(int version, int rank) const;  // in pieces

  Collective collective_;
  Elements pool_;  // each version of each rank's vector starts at another place in it
  std::array<Elements, kVersions> sums_;
};

}  // namespace ferry::bench
