// How the parts of the checker report what they find.
#pragma once

#include <fmt/core.h>

#include <string>

namespace ferry {

struct Flaw {
  std::string text;
};

// Out of line, and by value, so that a check that holds costs only its comparison.
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void reject(fmt::format_string<Args...> format,
                                                   Args... args) {
  throw Flaw{fmt::format(format, std::move(args)...)};
}

template <typename... Args>
[[gnu::always_inline]] inline void require(bool holds, fmt::format_string<Args...> format,
                                           Args... args) {
  if (!holds) reject<Args...>(format, std::move(args)...);
}

}  // namespace ferry
