#include "runtime/plan/compute.hpp"

#include <algorithm>
#include <span>

#include "kernels/common/gemm_peers.hpp"

namespace ferry {

std::vector<Piece> gemm_reads(const RankPlan& part) {
  const Product& product = part.product;
  const Schedule& schedule = part.schedule;
  std::vector<Piece> pieces;
  if (product.c) return pieces;
  for (int32_t row = 0, end = 0; row < schedule.m; row = end) {
    const bool own = row >= schedule.input_begin && row < schedule.input_end;
    end = row < schedule.input_begin ? schedule.input_begin : own ? schedule.input_end : schedule.m;
    if (product.reach == Reach::kReadsRows) end = schedule.edges[owner_of(schedule, row) + 1];
    for (int32_t k = 0; k < schedule.k;) {
      const Source source = source_of(schedule, product.reach, {.row = row, .from_input = own}, k);
      const Place local = source.buffer == kFromInput ? product.input : product.gathered;
      pieces.push_back({source.buffer >= 0 ? product.remote[source.buffer] : local,
                        {row, end - row, k, source.k_end - k}});
      k = source.k_end;
    }
  }
  return pieces;
}

std::vector<Piece> gemm_writes(const RankPlan& part) {
  const Product& product = part.product;
  const Schedule& schedule = part.schedule;
  const Rect whole{product.first_row, schedule.m, 0, schedule.n};
  std::vector<Piece> pieces;
  if (!product.c) return pieces;
  if (product.reach != Reach::kWritesOwner) pieces.push_back({product.c, whole});
  for (int rank = 0; rank < std::ssize(product.remote); ++rank) {
    const int32_t rows = schedule.edges[rank + 1] - schedule.edges[rank];
    if (product.reach == Reach::kWritesAll && rank != product.c.rank) {
      pieces.push_back({product.remote[rank], whole});
    } else if (product.reach == Reach::kWritesOwner && rows > 0) {
      pieces.push_back(
          {product.remote[rank], {whole.row + schedule.edges[rank], rows, 0, schedule.n}});
    }
  }
  return pieces;
}

// Within a strip a tile's number grows with its row and with its column.
Rect rect_of_tiles(const Schedule& schedule, int32_t begin, int32_t end) {
  TileOrder order(schedule);
  Tile first{}, last{};
  order.find(begin, first);
  order.find(end - 1, last);
  const auto holds_both = [&](const Strip& strip) {
    return strip.begin <= first.row && first.row <= last.row && last.row < strip.end;
  };
  if (first.column > last.column ||
      std::ranges::none_of(std::span(schedule.strips, schedule.strip_count), holds_both)) {
    return {};
  }
  return {first.row, last.row + last.rows - first.row, first.column,
          last.column + last.columns - first.column};
}

Rect output_chunk_rect(const RankPlan& part, int departure) {
  const int32_t* ends = part.schedule.output_chunk_ends;
  Rect rect =
      rect_of_tiles(part.schedule, departure > 0 ? ends[departure - 1] : 0, ends[departure]);
  rect.row += part.product.first_row;
  return rect;
}

}  // namespace ferry
