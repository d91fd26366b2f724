#include "base/settings.hpp"

#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ferry/detail/kernel_queue.hpp"

namespace ferry {
namespace {

std::string trimmed(std::string_view text) {
  const size_t begin = text.find_first_not_of(" \t\r\n");
  if (begin == std::string_view::npos) return {};
  return std::string(text.substr(begin, text.find_last_not_of(" \t\r\n") + 1 - begin));
}

}  // namespace

Settings::Settings(std::string_view text) {
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), item.size() + 1));
    if (trimmed(item).empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "setting \"{}\" is not of the form name=value", item);
    }
    values_[trimmed(item.substr(0, equals))] = trimmed(item.substr(equals + 1));
  }
}

std::optional<std::string> Settings::take(const std::string& name) {
  auto node = values_.extract(name);
  if (node.empty()) return std::nullopt;
  return std::move(node.mapped());
}

std::optional<uint64_t> Settings::take_number(const std::string& name, uint64_t least,
                                              uint64_t most) {
  const std::optional<std::string> text = take(name);
  if (!text) return std::nullopt;
  const auto value = parse_number<uint64_t>(*text);
  if (!value || value < least || value > most) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "setting {} is \"{}\"; it takes a number from {} to {}",
         name, *text, least, most);
  }
  return value;
}

std::optional<uint64_t> Settings::take_ring_bytes() {
  const std::optional<uint64_t> bytes = take_number("ring_bytes", kLeastRingBytes, 8 << 20);
  if (bytes && !std::has_single_bit(*bytes)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "setting ring_bytes is {}; it takes a power of two", *bytes);
  }
  return bytes;
}

void Settings::require_all_taken(std::string_view backend) const {
  if (values_.empty()) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "the {} back end has no setting \"{}\"", backend,
       values_.begin()->first);
}

}  // namespace ferry
