// A whole step's FP8 fragments, for loops that need all 128 terms of a sum at once.
//
// There are registers for only one step. So each operand's fragments form a front and a back half,
// and a step multiplies the four quadrants in turn: front by front, front of A by back of B, back
// of A by front of B, and back by back. The backs are read during the first quadrant, and the next
// step's fronts during the last.
#pragma once

#include "kernels/rocm/gemm/fragments.hpp"

namespace ferry::rocm {

template <typename Types, int Rows, int Columns>
class Quadrants {
 public:
  static constexpr int kA = Rows / kBandRows, kB = Columns / kBandColumns;
  static constexpr int kMfmas = kA * kB * kMfmasPerLine;
  static constexpr int kRoom = kRoomBesideLine, kTableBytes = 0;
  static_assert(kB % 2 == 0);

  // MFMAs up to this quadrant.
  FERRY_DEVICE static constexpr int before(int quadrant) {
    return (lesser(quadrant, 2) * kFrontA + greater(quadrant - 2, 0) * (kA - kFrontA)) * kHalfB *
           kMfmasPerLine;
  }

  FERRY_DEVICE static constexpr int reads(Side side) {
    return 2 * (kHalfB + (side == Side::kFront ? kFrontA : kA - kFrontA));
  }

  static constexpr int kBackReadsOfA = 2 * (kA - kA / 2);  // which come last

  // In the order in which they are needed.
  FERRY_DEVICE static constexpr Slot slot(Side side, int read) {
    const int i = read / 2, half = read % 2;
    if (side == Side::kFront) return {i >= kFrontA, i >= kFrontA ? i - kFrontA : i, half};
    return {i < kHalfB, i < kHalfB ? kHalfB + i : kFrontA + i - kHalfB, half};
  }

  FERRY_DEVICE void set(const Slot& slot, Piece piece) {
    Line& line = slot.is_b ? b_[slot.fragment] : a_[slot.fragment];
    if (slot.half == 0) {
      line.lo = piece;
    } else {
      line.hi = piece;
    }
  }

  FERRY_DEVICE static void begin() {}

  FERRY_DEVICE void multiply(auto& sums, int i) const {
    const Place at = place_of(product_of_mfma(i));
    sums[at.row][at.column] = multiply_onto(sums[at.row][at.column], i);
  }

  FERRY_DEVICE static void repeat(auto& sums, const uint32_t& ahead, uint32_t end, auto step) {
    repeat_steps<Rows, Columns>(sums, ahead, end, step);
  }

 protected:
  // A product is of one fragment of each operand. Where it takes several MFMAs, two products take
  // turns, so that none waits for the one before.
  static constexpr int kTogether = kMfmasPerLine > 1 ? 2 : 1;
  FERRY_DEVICE static constexpr int product_of_mfma(int i) {
    return i / (kTogether * kMfmasPerLine) * kTogether + i % kTogether;
  }
  FERRY_DEVICE static constexpr int part_of_mfma(int i) { return i / kTogether % kMfmasPerLine; }

  struct Place {
    int row, column;
  };
  FERRY_DEVICE static constexpr Place place_of(int product) {
    const bool back = product >= kFrontA * kB;
    const int top = back ? kFrontA : 0, height = back ? kA - kFrontA : kFrontA;
    const int line = (product - top * kB) / kHalfB, right = line >= height ? 1 : 0;
    return {top + line - right * height, right * kHalfB + product % kHalfB};
  }

  FERRY_DEVICE Sums multiply_onto(Sums sums, int i) const {
    const Place at = place_of(product_of_mfma(i));
    return multiply_lines<Types::kA, Types::kB>(a_[at.row], b_[at.column], sums, part_of_mfma(i));
  }

 private:
  static constexpr int kFrontA = kA / 2, kHalfB = kB / 2;

  Line a_[kA], b_[kB];
};

}  // namespace ferry::rocm
