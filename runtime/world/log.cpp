#include "runtime/world/log.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferry {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames{"off", "error", "warning", "info"};

LogLevel level_named(std::string_view name, const char* source) {
  const auto* found = std::ranges::find(kLevelNames, name);
  if (found == kLevelNames.end()) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is \"{}\"; it takes off, error, warning or info", source,
         name);
  }
  return static_cast<LogLevel>(found - kLevelNames.begin());
}

}  // namespace

Log::Log(Settings& settings, int rank) : rank_(rank) {
  if (const std::optional<std::string> setting = settings.take("log")) {
    level_ = level_named(*setting, "setting log");
  } else if (const std::string_view name = variable("FERRY_LOG"); !name.empty()) {
    level_ = level_named(name, "FERRY_LOG");
  }
}

// One write for each line, so that ranks' lines do not mix.
void Log::write(LogLevel level, std::string_view message) const {
  if (!shows(level)) return;
  const std::string line =
      fmt::format("ferry[{}] {}: {}\n", rank_, kLevelNames[static_cast<size_t>(level)], message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace ferry
