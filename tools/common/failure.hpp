// How a program fails: it throws an Error, and main() prints the one message and exits.
#pragma once

#include "base/error.hpp"

namespace ferry {

constexpr int kExitFailed = 1;  // a failed run or a wrong result
constexpr int kExitUsage = 2;   // bad usage or bad input

inline int exit_status_of(const std::exception& error) {
  const ferry_status status = cause_of(error).first;
  const bool usage = status == FERRY_ERROR_INVALID_ARGUMENT || status == FERRY_ERROR_UNSUPPORTED;
  return usage ? kExitUsage : kExitFailed;
}

template <typename... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  fail(FERRY_ERROR_INVALID_ARGUMENT, format, std::forward<Args>(args)...);
}

template <typename... Args>
[[noreturn]] void fail_run(fmt::format_string<Args...> format, Args&&... args) {
  fail(FERRY_ERROR_SYSTEM, format, std::forward<Args>(args)...);
}

// Takes the result of a call to the C API.
inline void check(ferry_status status) {
  if (status != FERRY_OK) throw Error(status, ferry_last_error());
}

}  // namespace ferry
