#include "runtime/topology/text.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "base/error.hpp"

namespace ferry {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const {
    const int reported = errno;
    std::fclose(file);
    errno = reported;
  }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::string from_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Decoded next = decode_utf8(bytes);
    append_utf8(text, next.code_point);
    bytes.remove_prefix(next.bytes);
  }
  return text;
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> uint32_t {
    if (at + 1 >= bytes.size()) return 0;
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t code_point = unit(at);
    if ((code_point & 0xfc00) == 0xd800 && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code_point);
  }
  return text;
}

std::string decode(std::string_view bytes) {
  const bool two = bytes.size() >= 2;
  std::string text;
  if (bytes.starts_with("\xff\xfe") || (two && bytes[0] != 0 && bytes[1] == 0)) {
    text = from_utf16(bytes, false);
  } else if (bytes.starts_with("\xfe\xff") || (two && bytes[0] == 0 && bytes[1] != 0)) {
    text = from_utf16(bytes, true);
  } else {
    text = from_utf8(bytes);
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // tar pads a sysfs file with zeros to the size that sysfs claims; DOS tools end a file with ^Z.
  text.erase(text.find_last_not_of(std::string_view("\0\x1a", 2)) + 1);
  return text;
}

}  // namespace

std::optional<std::string> read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 8192> block;
  while (std::feof(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return std::nullopt;
    if (bytes.size() > max_bytes) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is larger than the limit of {} KiB", path.string(),
           max_bytes >> 10);
    }
  }
  return decode(bytes);
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  const File file(std::fopen(path.c_str(), "wbe"));
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fflush(file.get()) != 0) {
    fail_errno("cannot write " + path.string());
  }
}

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
  return {code_point, bytes};
}

void append_utf8(std::string& text, uint32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const bool surrogate = (code_point & ~0x7ffU) == 0xd800;
  if (surrogate || (code_point & ~1U) == 0xfffe || code_point > 0x10ffff) code_point = 0xfffd;
  const int tail = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80U >> tail | code_point >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code_point >> 6 * i & 63));
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Decoded next = decode_utf8(text);
    const bool control =
        next.code_point < 0x20 || (next.code_point >= 0x7f && next.code_point < 0xa0);
    append_utf8(result, control ? ' ' : next.code_point);
    text.remove_prefix(next.bytes);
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
