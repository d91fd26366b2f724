// The one exception type that Ferry throws. The C entry points turn it into a status and a message.
#pragma once

#include <ferry/ferry.h>
#include <fmt/core.h>

#include <cerrno>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace ferry {

// Visible, because back-end modules throw it and libferry catches it.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  Error(ferry_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  ferry_status status() const { return status_; }

 private:
  ferry_status status_;
};

template <typename... Args>
[[noreturn]] void fail(ferry_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

// The status and the text of any exception. The text lasts as long as the exception.
inline std::pair<ferry_status, const char*> cause_of(const std::exception& error) noexcept {
  if (const auto* known = dynamic_cast<const Error*>(&error))
    return {known->status(), error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {FERRY_ERROR_OUT_OF_MEMORY, "out of host memory"};
  }
  return {FERRY_ERROR_SYSTEM, error.what()};
}

// Reports the system call that has just failed.
[[noreturn]] inline void fail_errno(std::string_view what) {
  const int code = errno;
  const bool exhausted = code == ENOMEM || code == ENOSPC;
  fail(exhausted ? FERRY_ERROR_OUT_OF_MEMORY : FERRY_ERROR_SYSTEM, "{}: {}", what,
       std::generic_category().message(code));
}

}  // namespace ferry
