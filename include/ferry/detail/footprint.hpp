// The bytes that a matrix covers, which leave out the gaps between its rows.
#pragma once

#include <cstdint>

#include "ferry/detail/portable.hpp"

namespace ferry {

struct Footprint {
  uintptr_t start = 0;
  uint64_t rows = 0;
  uint64_t width = 0;   // not 0, if there are rows
  uint64_t pitch = 0;   // at least the width
  uint32_t nans = ~0U;  // four bytes of its type's NaNs, all alike

  FERRY_HD uintptr_t row(uint64_t index) const { return start + index * pitch; }
  FERRY_HD uintptr_t end() const { return row(rows - 1) + width; }

  FERRY_HD bool touches(uintptr_t from, uint64_t bytes) const {
    // The first row that ends after `from`.
    const uint64_t first = from < start + width ? 0 : (from - start - width) / pitch + 1;
    return first < rows && row(first) < from + bytes;
  }
};

// Exact, so matrices may interleave. Only those that do so with two pitches cost a step a row.
FERRY_HD bool overlap(const Footprint& a, const Footprint& b) {
  if (a.rows == 0 || b.rows == 0 || a.end() <= b.start || b.end() <= a.start) return false;
  if (a.pitch == b.pitch) return a.touches(b.start, b.width) || b.touches(a.start, a.width);
  const Footprint shorter = a.rows < b.rows ? a : b;
  const Footprint longer = a.rows < b.rows ? b : a;
  for (uint64_t i = 0; i < shorter.rows; ++i) {
    if (longer.touches(shorter.row(i), shorter.width)) return true;
  }
  return false;
}

}  // namespace ferry
