// Cuts copies of any size into packets that the hardware can take.
//
// A split is a run of packets of one length, any of which can be encoded on its own. So a request
// is sized before it is reserved, and can be submitted in pieces or written by many lanes at once.
#pragma once

#include <cstdint>

#include "ferry/detail/sdma/packets.hpp"

namespace ferry::sdma {

// `height` rows of `width` bytes. Pitches are in bytes, and do not matter for a single row.
struct Copy {
  uint64_t dst = 0;
  uint64_t src = 0;
  uint64_t width = 0;
  uint64_t height = 1;
  uint64_t dst_pitch = 0;
  uint64_t src_pitch = 0;
};

class CopySplit {
 public:
  FERRY_HD constexpr explicit CopySplit(const Copy& copy) : copy_(copy) {
    if (copy.dst_pitch == copy.width && copy.src_pitch == copy.width) {
      copy_.width *= copy.height;
      copy_.height = 1;
    }
    const uint64_t sizes =
        copy.width | copy.dst_pitch | copy.src_pitch | ((copy.dst | copy.src) & 3);
    while (element_log2_ < kMaxElementLog2 && (sizes >> element_log2_ & 1) == 0) ++element_log2_;
    windowed_ = copy_.height > 1 && fits_window(copy.dst, copy.dst_pitch) &&
                fits_window(copy.src, copy.src_pitch);
    // A GPU has no instruction that divides, so each divisor is a constant.
    columns_ = windowed_ ? ceil_div(copy_.width >> element_log2_, kMaxWindowWidth)
                         : ceil_div(copy_.width, kMaxLinearBytes);
  }

  FERRY_HD constexpr uint64_t packets() const {
    return columns_ * (windowed_ ? ceil_div(copy_.height, kMaxWindowHeight) : copy_.height);
  }
  FERRY_HD constexpr uint32_t packet_words() const {
    return windowed_ ? kWindowWords : kLinearWords;
  }
  FERRY_HD constexpr uint64_t words() const { return packets() * packet_words(); }

  // Passes packet number `index` to sink(const Packet<N>&).
  template <typename Sink>
  FERRY_HD void encode(uint64_t index, Sink&& sink) const {
    encode(Corner{index % columns_ * piece_width(), index / columns_ * piece_height()}, sink);
  }

  // Where a packet's part of the copy starts, in bytes and rows.
  struct Corner {
    uint64_t x = 0, y = 0;
  };
  // The same for packets in their order, with no division. Returns the next one's corner.
  template <typename Sink>
  FERRY_HD Corner encode(Corner corner, Sink&& sink) const {
    const uint64_t x = corner.x, y = corner.y;
    const uint64_t dst = copy_.dst + y * copy_.dst_pitch + x;
    const uint64_t src = copy_.src + y * copy_.src_pitch + x;
    const uint64_t width = lesser(copy_.width - x, piece_width());
    if (windowed_) {
      sink(window_copy({dst, copy_.dst_pitch}, {src, copy_.src_pitch}, width,
                       lesser(copy_.height - y, piece_height()), element_log2_));
    } else {
      sink(linear_copy(dst, src, width));
    }
    return x + width < copy_.width ? Corner{x + width, y} : Corner{0, y + piece_height()};
  }

 private:
  // A row, counted from its aligned base, must end within the pitch.
  FERRY_HD constexpr bool fits_window(uint64_t address, uint64_t pitch) const {
    return pitch % 4 == 0 && address % 4 + copy_.width <= pitch &&
           pitch >> element_log2_ <= kMaxWindowPitch;
  }
  FERRY_HD constexpr uint64_t piece_width() const {
    return windowed_ ? kMaxWindowWidth << element_log2_ : uint64_t{kMaxLinearBytes};
  }
  FERRY_HD constexpr uint64_t piece_height() const {
    return windowed_ ? uint64_t{kMaxWindowHeight} : 1;
  }

  Copy copy_;
  uint64_t columns_ = 0;
  uint32_t element_log2_ = 0;
  bool windowed_ = false;
};

// Passes every packet of a split to `sink`: split.words() words in all.
template <typename Split, typename Sink>
FERRY_HD void encode_all(const Split& split, Sink&& sink) {
  const uint64_t packets = split.packets();
  for (uint64_t i = 0; i < packets; ++i) split.encode(i, sink);
}

}  // namespace ferry::sdma
