// A rectangle of a matrix.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ferry/detail/portable.hpp"

namespace ferry {

struct Rect {
  int64_t row = 0, rows = 0;
  int64_t column = 0, columns = 0;

  int64_t row_end() const { return row + rows; }
  int64_t column_end() const { return column + columns; }
  int64_t area() const { return rows * columns; }
  bool contains(const Rect& other) const {
    return other.row >= row && other.row_end() <= row_end() && other.column >= column &&
           other.column_end() <= column_end();
  }
  int64_t overlap(const Rect& other) const { return intersection(other).area(); }
  Rect intersection(const Rect& other) const {
    const int64_t top = greater(row, other.row), left = greater(column, other.column);
    return {top, greater<int64_t>(lesser(row_end(), other.row_end()) - top, 0), left,
            greater<int64_t>(lesser(column_end(), other.column_end()) - left, 0)};
  }
  // The smallest that holds both.
  Rect hull(const Rect& other) const {
    const int64_t top = lesser(row, other.row), left = lesser(column, other.column);
    return {top, greater(row_end(), other.row_end()) - top, left,
            greater(column_end(), other.column_end()) - left};
  }
  Rect shifted(int64_t down, int64_t right) const {
    return {row + down, rows, column + right, columns};
  }
  bool operator==(const Rect&) const = default;
};

// What is left of `rect` without the others.
inline std::vector<Rect> rest_of(const Rect& rect, std::span<const Rect> others) {
  std::vector<Rect> rest{rect};
  for (const Rect& other : others) {
    for (const Rect& piece : std::exchange(rest, {})) {
      const Rect both = piece.intersection(other);
      if (both.area() == 0) {
        rest.push_back(piece);
        continue;
      }
      for (const Rect& side :
           {Rect{piece.row, both.row - piece.row, piece.column, piece.columns},
            Rect{both.row, both.rows, piece.column, both.column - piece.column},
            Rect{both.row, both.rows, both.column_end(), piece.column_end() - both.column_end()},
            Rect{both.row_end(), piece.row_end() - both.row_end(), piece.column, piece.columns}}) {
        if (side.area() > 0) rest.push_back(side);
      }
    }
  }
  return rest;
}

}  // namespace ferry
