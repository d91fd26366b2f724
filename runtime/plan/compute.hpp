// What a rank's GEMM reads and writes of the matrix that moves, by the kernels' own rules.
#pragma once

#include "runtime/plan/plan.hpp"

namespace ferry {

struct Piece {
  Place place;
  Rect rect;
};

std::vector<Piece> gemm_reads(const RankPlan& part);
std::vector<Piece> gemm_writes(const RankPlan& part);

// The rectangle of C between tiles `begin` and `end` - 1, in the schedule's rows. No other tiles
// lie in it. It is empty if they are not of one strip.
Rect rect_of_tiles(const Schedule& schedule, int32_t begin, int32_t end);

// The part of C that is stored when the gate of this departure opens.
Rect output_chunk_rect(const RankPlan& part, int departure);

}  // namespace ferry
