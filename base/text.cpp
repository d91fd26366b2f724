#include "base/text.hpp"

#include <algorithm>

namespace ferry {

Decoded decode_utf8(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const Decoded single{lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return single;
  const size_t bytes = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < bytes) return single;
  uint32_t code_point = lead & (0x7fU >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    if ((text[i] & 0xc0) != 0x80) return single;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  const uint32_t least = bytes == 2 ? 0x80 : bytes == 3 ? 0x800 : 0x10000;
  const bool no_character = (code_point & ~0x7ffU) == 0xd800 || (code_point & ~1U) == 0xfffe;
  if (code_point < least || code_point > 0x10ffff || no_character) return single;
  return {code_point, bytes};
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code_point, bytes] = decode_utf8(text);
    const bool control = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
    result += control ? " " : bytes == 1 && code_point > 0x7f ? "?" : text.substr(0, bytes);
    text.remove_prefix(bytes);
  }
  return result;
}

std::vector<std::string_view> split_words(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  std::vector<std::string_view> words;
  size_t start = text.find_first_not_of(kBlanks);
  while (start != std::string_view::npos) {
    const size_t end = std::min(text.find_first_of(kBlanks, start), text.size());
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(kBlanks, end);
  }
  return words;
}

}  // namespace ferry
