// FNV-1a, for telling whether ranks agree. It is no defence against a hostile rank.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

namespace ferry {

class Digest {
 public:
  void add_bytes(const void* data, size_t size) {
    for (const unsigned char byte : std::span(static_cast<const unsigned char*>(data), size)) {
      value_ = (value_ ^ byte) * 0x100000001B3;
    }
  }

  template <typename... Values>
  void add(const Values&... values) {
    static_assert((std::has_unique_object_representations_v<Values> && ...));
    (add_bytes(&values, sizeof values), ...);
  }

  uint64_t value() const { return value_; }
  uint32_t folded() const { return static_cast<uint32_t>(value_ ^ value_ >> 32); }

 private:
  uint64_t value_ = 0xCBF29CE484222325;
};

inline uint64_t digest_of(std::string_view text) {
  Digest digest;
  digest.add_bytes(text.data(), text.size());
  return digest.value();
}

}  // namespace ferry
