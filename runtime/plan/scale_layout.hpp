// How the scales of an FP8 A that moves lie in their tensor of the plan. Each row of A has one for
// each span of K, even if the caller gave one for all: ranks may have given different ones.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/common/matrix_view.hpp"
#include "kernels/common/scales.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

inline constexpr int kAScales = 2;  // the tensor, which follows A and C

struct ScaleLayout {
  ScaleSpan span;
  std::vector<int32_t> edges;  // of the ranks' columns, from 0 to K, for ScaleSpan::kOwner
  // The tensor has a row for each row of A. Otherwise it has one for each span, so that the scales
  // which a tile needs at one time lie side by side.
  bool row_major = false;

  // The scales of the spans that start in this part of A. That of a rank with no columns goes with
  // a neighbour's, so a kernel finds every scale written.
  Rect of(const Rect& a) const {
    const int64_t first = spans_before(a.column), spans = spans_before(a.column_end()) - first;
    return row_major ? Rect{a.row, a.rows, first, spans} : Rect{first, spans, a.row, a.rows};
  }

  Scales in(const MatrixView& view) const {
    const auto ld = static_cast<int32_t>(view.ld);
    return {static_cast<const float*>(view.data), row_major ? ld : 1, row_major ? 1 : ld};
  }

 private:
  int64_t spans_before(int64_t column) const {
    if (span == ScaleSpan::kWholeRow) return column > 0 ? 1 : 0;
    if (span == ScaleSpan::kBlock) return ceil_div<int64_t>(column, kScaleBlock);
    if (column == edges.back()) return std::ssize(edges) - 1;
    return std::ranges::lower_bound(edges, column) - edges.begin();
  }
};

}  // namespace ferry
