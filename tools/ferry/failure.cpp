#include "tools/ferry/failure.hpp"

#include <new>

#include "base/error.hpp"

namespace ferry {

Failure to_failure(const std::exception& exception) {
  if (const auto* failure = dynamic_cast<const Failure*>(&exception)) return *failure;
  if (const auto* error = dynamic_cast<const Error*>(&exception)) {
    return {exit_status_of(error->status()), error->what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&exception)) return {kExitFailed, "out of memory"};
  return {kExitFailed, exception.what()};
}

}  // namespace ferry
