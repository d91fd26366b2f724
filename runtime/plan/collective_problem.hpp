// What the planner of the plain collectives is asked.
#pragma once

#include <ferry/collective.h>

#include <limits>
#include <optional>

#include "runtime/plan/names.hpp"
#include "runtime/plan/problem.hpp"

namespace ferry {

// A collective, as `rank` sees it. Lengths count elements.
struct CollectiveProblem {
  ferry_collective_operation operation = FERRY_ALL_GATHER;
  ferry_dtype dtype = FERRY_BF16;
  int ranks = 1;
  int64_t count = 0;
  // Each rank's part: the one that it sums, in an all-reduce. For an all-to-all, what each rank
  // sends to each, by sender.
  std::vector<int64_t> counts;
  int64_t row_length = 1;
  std::optional<ferry_dtype>
      normed;  // the type of the output, if there is a norm and anything to sum
  Tuning tuning;

  int rank = 0;
  bool passive_peers = false;
  bool on_cpu = false;  // the workgroups and the engines are all threads
  bool open = false;    // the caller's kernels run beside it
  bool traced = false;
  bool shares_context = false;  // with other ranks: they are threads on one GPU
  bool in_place = false;
  bool input_in_heap = false, output_in_heap = false;
  int64_t workspace_bytes = std::numeric_limits<int64_t>::max();

  bool operator==(const CollectiveProblem&) const = default;
  bool sums() const { return operation == FERRY_ALL_REDUCE || operation == FERRY_REDUCE_SCATTER; }
  int64_t first(int part) const { return std::reduce(counts.begin(), counts.begin() + part); }
  int64_t sent(int from, int to) const { return counts[from * ranks + to]; }  // all-to-all
  // Of an all-gather, for a run of its elements.
  Landings::Rows rows_of(const Rect& run) const {
    return {run.column / row_length, run.column_end() / row_length};
  }
  int64_t row_bytes() const { return row_length * element_bytes(dtype); }
  int64_t input_length() const;
  int64_t output_length() const;
};

// Reads the operation, the type and the counts, and refuses bad ones by name. A norm is taken
// not to quantise.
CollectiveProblem read_collective(const ferry_collective_args& args, int ranks);

inline const char* name_of(ferry_collective_operation operation) {
  return kCollectiveNames[operation];
}

}  // namespace ferry
