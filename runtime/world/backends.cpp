#include "runtime/world/backends.hpp"

#include <algorithm>
#include <array>

#include "engines/modules.hpp"

namespace ferry {
namespace {

constexpr std::array<std::string_view, 3> kByPreference{"rocm", "cuda", "host"};

OpenedDevice open_named(std::string_view name, const DeviceOptions& options) {
  try {
    const auto* backend = static_cast<const Backend*>(load_module(name, "ferry_backend"));
    return {std::string(name), backend->open(options)};
  } catch (const Error& error) {
    if (error.status() != FERRY_ERROR_UNSUPPORTED) throw;
    fail(FERRY_ERROR_UNSUPPORTED, "the {} back end is unavailable: {}", name, error.what());
  }
}

}  // namespace

OpenedDevice open_device(std::string_view backend, const DeviceOptions& options) {
  if (std::ranges::find(kByPreference, backend) != kByPreference.end()) {
    return open_named(backend, options);
  }
  if (!backend.empty() && backend != "auto") {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "back end \"{}\" is not one of auto, rocm, cuda and host",
         backend);
  }
  std::string reasons;
  for (const std::string_view name : kByPreference) {
    try {
      OpenedDevice opened = open_named(name, options);
      opened.passed_over = reasons;
      return opened;
    } catch (const Error& error) {
      if (error.status() != FERRY_ERROR_UNSUPPORTED) throw;
      reasons += fmt::format("; {}", error.what());
    }
  }
  fail(FERRY_ERROR_UNSUPPORTED, "no back end works here{}", reasons);
}

}  // namespace ferry
