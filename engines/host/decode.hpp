// A strict reader of SDMA packets. It shares nothing with the encoders, so that it checks them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <variant>

namespace ferry::host {

// What would have hung or misled a real engine.
class EngineFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace packet {

struct Nop {};
struct Copy {
  uint64_t dst, src, width, height, dst_pitch, src_pitch;  // in bytes
};
struct Fence {
  uint64_t address;
  uint32_t value;
};
struct Add {
  uint64_t address, value;
};
struct Poll {
  uint64_t address;
  uint32_t reference;
};
struct Timestamp {
  uint64_t address;
};

}  // namespace packet

struct Decoded {
  size_t words = 0;
  std::variant<packet::Nop, packet::Copy, packet::Fence, packet::Add, packet::Poll,
               packet::Timestamp>
      action;
};

// Reads the packet that starts `words`, which run to the ring's end and of which the first
// `published` are complete. Throws EngineFault for any packet that one of the supported chips might
// mistake, or that uses a feature which Ferry does not.
Decoded decode(std::span<const uint32_t> words, size_t published);

}  // namespace ferry::host
