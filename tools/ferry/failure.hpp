// How a subcommand fails: it throws, and main() prints the one message and exits with the status.
#pragma once

#include <ferry/ferry.h>
#include <fmt/core.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace ferry {

constexpr int kExitFailed = 1;  // a failed run or a wrong result
constexpr int kExitUsage = 2;   // bad usage or bad input

class Failure : public std::runtime_error {
 public:
  Failure(int exit_status, const std::string& message)
      : std::runtime_error(message), exit_status_(exit_status) {}
  int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

template <typename... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(kExitUsage, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail_run(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(kExitFailed, fmt::format(format, std::forward<Args>(args)...));
}

inline int exit_status_of(ferry_status status) {
  const bool usage = status == FERRY_ERROR_INVALID_ARGUMENT || status == FERRY_ERROR_UNSUPPORTED;
  return usage ? kExitUsage : kExitFailed;
}

// Takes the result of a call to the C API.
inline void check(ferry_status status) {
  if (status != FERRY_OK) throw Failure(exit_status_of(status), ferry_last_error());
}

// What any exception, ferry::Error included, means to the user.
Failure to_failure(const std::exception& exception);

}  // namespace ferry
