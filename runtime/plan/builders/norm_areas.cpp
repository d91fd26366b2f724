#include "runtime/plan/builders/norm_areas.hpp"

namespace ferry {
namespace {

constexpr int64_t kResultAlignment = 256;

}  // namespace

NormAreas::NormAreas(Plan& plan, int summed, const Rect& whole, ferry_dtype normed)
    : plan_(plan), outputs_(plan.ranks.size()) {
  const auto total = static_cast<int>(plan.tensors.size());
  plan.tensors.push_back({plan.tensors[summed].dtype});
  plan.tensors.push_back({.dtype = normed, .lies_over = summed});
  if (is_fp8(normed)) plan.tensors.push_back({FERRY_F32});
  plan.aliasing = Aliasing::kSameElements;
  for (int rank = 0; rank < std::ssize(outputs_); ++rank) {
    residuals_.push_back(plan.add_area(rank, {total, Space::kInput, whole}));
    for (int tensor = total; tensor < std::ssize(plan.tensors); ++tensor) {
      const Rect rect = tensor < total + 2 ? whole : Norm::scales_of(whole);
      outputs_[rank].push_back(plan.add_area(rank, {tensor, Space::kOutput, rect}));
    }
  }
}

NormResults NormAreas::allocate(int rank, const Rect& rows) const {
  NormResults results;
  for (const Place& output : outputs_[rank]) {
    const Rect rect = rect_of(output, rows);
    results.push_back(
        plan_.allocate(rank, {plan_.area(output).tensor, Space::kWorkspace, rect, 0, rect.columns},
                       kResultAlignment));
  }
  return results;
}

Rect NormAreas::rect_of(const Place& result, const Rect& rows) const {
  return {rows.row, rows.rows, 0, plan_.area(result).rect.columns};
}

Sum NormAreas::normalising(Sum sum, const NormResults& results) const {
  sum.to.place = results[0];
  sum.norm = {residuals_[results[0].rank], results[1], results.size() > 2 ? results[2] : Place{}};
  return sum;
}

int64_t workspace_for_norm(int64_t rows, int64_t columns, ferry_dtype dtype) {
  const int64_t row = columns * element_bytes(dtype);
  return rows * (row + std::max(row, columns + element_bytes(FERRY_F32))) + 3 * kResultAlignment;
}

}  // namespace ferry
