#include "engines/host/decode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "ferry/detail/footprint.hpp"

namespace ferry::host {
namespace {

constexpr uint64_t kMaxBytes = (1 << 22) - 32;

// Hands out one packet's fields, and treats every bit that nobody asked for as reserved.
class Fields {
 public:
  Fields(std::string_view name, size_t length, std::span<const uint32_t> words, size_t published)
      : name_(name), length_(length) {
    require(length <= words.size(), "it crosses the end of the ring");
    require(length <= published, "it runs past the write pointer");
    std::copy_n(words.begin(), std::min(length, unread_.size()), unread_.begin());
    take(0, 15, 0);  // opcode and sub-opcode
  }

  uint32_t take(size_t word, int top = 31, int bottom = 0) {
    const uint32_t mask = (~0U >> (31 - top)) & (~0U << bottom);
    const uint32_t value = (unread_[word] & mask) >> bottom;
    unread_[word] &= ~mask;
    return value;
  }
  uint64_t take_count(size_t word, int top, int bottom) { return take(word, top, bottom) + 1ULL; }
  uint64_t take_pair(size_t word) { return take(word) | uint64_t{take(word + 1)} << 32; }
  uint64_t take_address(size_t word, uint64_t alignment) {
    const uint64_t address = take_pair(word);
    require(address != 0, "its address is null");
    if (address % alignment != 0) {
      reject(fmt::format("address {:#x} is not aligned to {} bytes", address, alignment));
    }
    return address;
  }

  void require(bool holds, std::string_view otherwise) const {
    if (!holds) reject(otherwise);
  }

  template <typename Action>
  Decoded finish(const Action& action) const {
    for (size_t i = 0; i < unread_.size(); ++i) {
      if (unread_[i] != 0) reject(fmt::format("word {} sets reserved bits {:#x}", i, unread_[i]));
    }
    return {length_, action};
  }

 private:
  [[noreturn]] void reject(std::string_view why) const {
    throw EngineFault(fmt::format("bad {} packet: {}", name_, why));
  }

  std::string_view name_;
  size_t length_;
  std::array<uint32_t, 13> unread_{};
};

bool overlaps(const packet::Copy& copy) {
  return overlap({copy.dst, copy.height, copy.width, copy.dst_pitch},
                 {copy.src, copy.height, copy.width, copy.src_pitch});
}

Decoded decode_linear_copy(Fields in) {
  const uint64_t bytes = in.take_count(1, 29, 0);
  in.require(bytes <= kMaxBytes, "its size is past the limit");
  const packet::Copy copy{in.take_address(5, 1), in.take_address(3, 1), bytes, 1, bytes, bytes};
  in.require(!overlaps(copy), "its source and destination overlap");
  return in.finish(copy);
}

// The fields of the third dimension count as reserved.
Decoded decode_window_copy(Fields in) {
  const uint32_t shift = in.take(0, 31, 29);
  in.require(shift <= 4, "its element size is past the limit");
  packet::Copy copy{};
  copy.width = in.take_count(11, 13, 0) << shift;
  copy.height = in.take_count(11, 29, 16);
  const auto side = [&](size_t word, uint64_t& address, uint64_t& pitch) {
    const uint64_t x = uint64_t{in.take(word + 2, 13, 0)} << shift;
    pitch = in.take_count(word + 3, 31, 13) << shift;
    in.require(pitch % 4 == 0, "a pitch is not aligned to 4 bytes");
    in.require(x + copy.width <= pitch, "a row is wider than its pitch");
    address = in.take_address(word, 4) + in.take(word + 2, 29, 16) * pitch + x;
  };
  side(1, copy.src, copy.src_pitch);
  side(6, copy.dst, copy.dst_pitch);
  in.require(!overlaps(copy), "its source and destination overlap");
  return in.finish(copy);
}

Decoded decode_fence(Fields in) {
  const packet::Fence fence{in.take_address(1, 4), in.take(3)};
  return in.finish(fence);
}

Decoded decode_poll(Fields in) {
  in.require(in.take(0, 31, 31) == 1, "it polls a register");
  in.require(in.take(0, 30, 28) == 3 && in.take(4) == ~0U, "it does not test a word for equality");
  in.require(in.take(5, 27, 16) == 0xFFF, "its retries would run out");
  in.take(5, 15, 0);  // the interval
  const packet::Poll poll{in.take_address(1, 4), in.take(3)};
  return in.finish(poll);
}

Decoded decode_atomic(Fields in) {
  in.require(in.take(0, 31, 25) == 47, "it is no 64-bit addition");
  const packet::Add add{in.take_address(1, 8), in.take_pair(3)};
  return in.finish(add);
}

Decoded decode_timestamp(Fields in) {
  const packet::Timestamp timestamp{in.take_address(1, 32)};
  return in.finish(timestamp);
}

}  // namespace

Decoded decode(std::span<const uint32_t> words, size_t published) {
  const uint32_t header = words.front();
  switch (header & 0xFFFF) {
    case 0x0000:
      Fields("NOP", 1 + (header >> 16 & 0x3FFF), words, published)
          .require(header >> 30 == 0, "word 0 sets reserved bits");
      return {1 + (header >> 16), packet::Nop{}};
    case 0x0001:
      return decode_linear_copy({"linear copy", 7, words, published});
    case 0x0401:
      return decode_window_copy({"sub-window copy", 13, words, published});
    case 0x0005:
      return decode_fence({"fence", 4, words, published});
    case 0x0008:
      return decode_poll({"poll", 6, words, published});
    case 0x000A:
      return decode_atomic({"atomic", 8, words, published});
    case 0x020D:
      return decode_timestamp({"timestamp", 3, words, published});
    default:
      throw EngineFault(fmt::format("unknown packet {:#010x}", header));
  }
}

}  // namespace ferry::host
