// What one rank tells on standard error, if it is asked to. Any thread may write.
#pragma once

#include <string_view>

#include "base/settings.hpp"

namespace ferry {

enum class LogLevel { kOff, kError, kWarning, kInfo };

class Log {
 public:
  Log() = default;
  // Takes the level from the setting "log", or else from FERRY_LOG.
  Log(Settings& settings, int rank);

  bool shows(LogLevel level) const { return level <= level_; }
  void write(LogLevel level, std::string_view message) const;

 private:
  LogLevel level_ = LogLevel::kOff;
  int rank_ = 0;
};

}  // namespace ferry
