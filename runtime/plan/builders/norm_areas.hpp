// What a norm adds to the plan of an all-reduce or a GEMM-AR: its tensors, and their areas.
#pragma once

#include "runtime/plan/plan.hpp"

namespace ferry {

// Where a rank has a norm's results: the total, the normed rows, and their scales if they are FP8.
using NormResults = std::vector<Place>;

class NormAreas {
 public:
  // Appends a tensor to the plan for each result, in that order. The residual is the total's input.
  // `summed` is the tensor whose sums are normalised, and `whole` is all of it.
  NormAreas(Plan& plan, int summed, const Rect& whole, ferry_dtype normed);

  // The caller's.
  const NormResults& outputs(int rank) const { return outputs_[rank]; }
  // In the workspace, for these rows.
  NormResults allocate(int rank, const Rect& rows) const;
  // What these rows are of one result.
  Rect rect_of(const Place& result, const Rect& rows) const;

  // Has the sum normalise its rows, and store them there.
  Sum normalising(Sum sum, const NormResults& results) const;

 private:
  Plan& plan_;
  std::vector<Place> residuals_;
  std::vector<NormResults> outputs_;
};

// The most that allocate() takes, whatever the normed type.
int64_t workspace_for_norm(int64_t rows, int64_t columns, ferry_dtype dtype);

}  // namespace ferry
