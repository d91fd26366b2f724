#include "tools/ferry/io/text.hpp"

#include <fmt/core.h>

#include <array>

#include "base/text.hpp"

namespace ferry::cli {

std::string one_line(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const auto [code_point, bytes] = decode_utf8(text);
    if (bytes > 1 || (code_point >= 0x20 && code_point < 0x7f)) {
      line += text.substr(0, bytes);
    } else {
      line += code_point == '\n' ? "\\n" : fmt::format("\\x{:02x}", code_point);
    }
    text.remove_prefix(bytes);
  }
  return line;
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string format_seconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.1f} us", seconds * 1e6);
}

}  // namespace ferry::cli
