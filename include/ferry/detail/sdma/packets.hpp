// Encoders for the packets of AMD's SDMA 4.4 copy engines (gfx90a, gfx942, gfx950).
//
// Each is a pure function of its arguments, for host and device code, and expects them to be within
// the limits below. split.hpp cuts larger requests down to size.
//
// Packets start in order, but copies may overlap one another. Only a fence or an atomic marks the
// completion of what came before it on the same queue.
#pragma once

#include <cstdint>

#include "ferry/detail/portable.hpp"

namespace ferry::sdma {

template <uint32_t Words>
struct Packet {
  uint32_t words[Words];
};

inline constexpr uint32_t kLinearWords = 7;
inline constexpr uint32_t kWindowWords = 13;
inline constexpr uint32_t kFenceWords = 4;
inline constexpr uint32_t kAtomicWords = 8;
inline constexpr uint32_t kPollWords = 6;
inline constexpr uint32_t kTimestampWords = 3;

// Drivers disagree on whether the count of a copy has 22 or 30 bits. This suits them all.
inline constexpr uint64_t kMaxLinearBytes = 0x3FFFE0;
inline constexpr uint64_t kMaxWindowWidth = 1 << 14;  // elements
inline constexpr uint64_t kMaxWindowHeight = 1 << 14;
inline constexpr uint64_t kMaxWindowPitch = 1 << 19;  // elements
inline constexpr uint32_t kMaxElementLog2 = 4;
inline constexpr uint32_t kMaxNopSkip = (1 << 14) - 1;

FERRY_HD constexpr uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
FERRY_HD constexpr uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
FERRY_HD uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// The engine ignores the `skip` words that follow.
FERRY_HD constexpr Packet<1> nop(uint32_t skip = 0) { return {{skip << 16}}; }

// From 1 to kMaxLinearBytes bytes, at any alignment. The two ranges must not overlap.
FERRY_HD constexpr Packet<kLinearWords> linear_copy(uint64_t dst, uint64_t src, uint64_t bytes) {
  return {{0x1, low(bytes - 1), 0, low(src), high(src), low(dst), high(dst)}};
}

// One side of a sub-window copy, in bytes.
struct Window {
  uint64_t address;
  uint64_t pitch;
};

// `height` rows of `width` bytes, moved as elements of 2^element_log2 bytes. Pitches are multiples
// of 4. An element divides the width, both pitches, and both addresses modulo 4.
FERRY_HD constexpr Packet<kWindowWords> window_copy(Window dst, Window src, uint64_t width,
                                                    uint64_t height, uint32_t element_log2) {
  const uint32_t e = element_log2;
  // A base must be 4-byte aligned, so the rest of the address travels as the x offset.
  return {{0x401 | e << 29,  //
           low(src.address) & ~3U, high(src.address), (low(src.address) & 3) >> e,
           low((src.pitch >> e) - 1) << 13, 0,  //
           low(dst.address) & ~3U, high(dst.address), (low(dst.address) & 3) >> e,
           low((dst.pitch >> e) - 1) << 13, 0,  //
           low((width >> e) - 1) | low(height - 1) << 16, 0}};
}

// Stores a word once all earlier packets have completed.
FERRY_HD constexpr Packet<kFenceWords> fence(uint64_t address, uint32_t value) {
  return {{0x5, low(address), high(address), value}};
}

// Adds to a naturally aligned counter once all earlier packets have completed.
FERRY_HD constexpr Packet<kAtomicWords> atomic_add64(uint64_t address, uint64_t value) {
  return {{0xA | 47U << 25, low(address), high(address), low(value), high(value), 0, 0, 0}};
}

// Holds the queue, with no time limit, until the word equals `reference`.
FERRY_HD constexpr Packet<kPollWords> poll(uint64_t address, uint32_t reference) {
  constexpr uint32_t kInMemory = 1U << 31;
  constexpr uint32_t kEqual = 3U << 28;
  constexpr uint32_t kRetryForEver = 0xFFFU << 16;
  constexpr uint32_t kInterval = 4;
  return {{0x8 | kInMemory | kEqual, low(address), high(address), reference, ~0U,
           kRetryForEver | kInterval}};
}

// Stores the engine's 64-bit clock at an address aligned to 32 bytes.
FERRY_HD constexpr Packet<kTimestampWords> timestamp(uint64_t address) {
  return {{0x20D, low(address), high(address)}};
}

}  // namespace ferry::sdma
