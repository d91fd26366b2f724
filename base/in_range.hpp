// The one check of a caller's number or enum against its bounds.
#pragma once

#include <cstdint>

#include "base/error.hpp"

namespace ferry {

// Returns the value as a T, which must be able to hold both bounds.
template <typename T>
T in_range(int64_t value, int64_t least, int64_t most, const char* name) {
  if (value < least || value > most) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; it must be from {} to {}", name, value, least,
         most);
  }
  return static_cast<T>(value);
}

// For an enum whose values run from 0 to `last`.
template <typename Enum>
Enum checked_enum(int32_t value, Enum last, const char* name) {
  return in_range<Enum>(value, 0, last, name);
}

}  // namespace ferry
