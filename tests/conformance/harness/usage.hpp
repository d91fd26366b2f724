// What a process holds, for tests that nothing is left behind.
#pragma once

#include "tests/conformance/harness/world.hpp"

namespace ferry::conformance {

// Every rank calls both methods, with no world alive.
class Usage {
 public:
  // Uses one world, so that the drivers have set themselves up, and notes what the process holds.
  explicit Usage(Rank& rank);

  // Expects a new world to work, and then no more descriptors, threads, child processes or shared
  // mappings than at first, and no more memory than the allocators' own noise.
  void expect_flat(Line at = here()) const;

 private:
  using Amounts = std::map<std::string, int64_t>;

  void use_a_world() const;
  Amounts measure() const;

  Rank& rank_;
  Amounts first_;
};

}  // namespace ferry::conformance
