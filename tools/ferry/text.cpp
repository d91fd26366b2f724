#include "tools/ferry/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

namespace ferry::cli {
namespace {

// The length of the printable character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (lead < 0xc2 || lead > 0xf4 || length > text.size()) return 0;
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  return std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

}  // namespace

std::string one_line(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length > 0) {
      line += text.substr(0, length);
    } else {
      line += text[0] == '\n' ? "\\n" : fmt::format("\\x{:02x}", text[0] & 0xff);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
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
