// Words, numbers and characters in text that came from outside.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

struct Decoded {
  uint32_t code_point;
  size_t bytes;
};

// The first character of a text that has one. A byte that is not UTF-8 stands for itself.
Decoded decode_utf8(std::string_view text);

// Valid UTF-8 on one line: control characters become spaces, and stray bytes '?'.
std::string printable(std::string_view text);

inline const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

// Of the environment. Empty if it is not set, or if `name` is null.
inline std::string_view variable(const char* name) {
  return or_empty(name != nullptr ? std::getenv(name) : nullptr);
}

std::vector<std::string_view> split_words(std::string_view text);

template <typename T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  T value{};
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto result = std::from_chars(begin, end, value, base);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

}  // namespace ferry
