// Arrays of bf16, f16, f32 or FP8 on the host, held as bytes.
#pragma once

#include <ferry/ferry.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ferry {

inline constexpr std::array kDtypeNames = {"bf16", "f16", "f32"};
inline constexpr std::array kFp8Names = {"e4m3fn", "e4m3fnuz", "e5m2"};  // from FERRY_E4M3FN on
inline const char* dtype_name(ferry_dtype dtype) {
  return dtype < FERRY_E4M3FN ? kDtypeNames.at(dtype) : kFp8Names.at(dtype - FERRY_E4M3FN);
}

// from_half() of every bit pattern, for long loops.
std::span<const float, 65536> half_values(ferry_dtype dtype);

// Uniform in (-1, 1), and never zero or subnormal. The same seed gives the same values.
void fill_random(ferry_dtype dtype, uint64_t seed, std::span<uint16_t> values);

float read_element(ferry_dtype dtype, const char* at);

class Elements {
 public:
  Elements() = default;
  // All are zero.
  Elements(ferry_dtype dtype, int64_t count);

  // Uniform in (-1, 1), and not FP8. The same seed gives the same values.
  static Elements random(ferry_dtype dtype, int64_t count, uint64_t seed);
  static int64_t width_of(ferry_dtype dtype) {
    return dtype == FERRY_F32 ? 4 : dtype >= FERRY_BYTE ? 1 : 2;
  }

  ferry_dtype dtype() const { return dtype_; }
  int64_t size() const { return std::ssize(bytes_) / width_of(dtype_); }
  std::string_view bytes() const { return bytes_; }
  char* at(int64_t index) { return bytes_.data() + index * width_of(dtype_); }
  const char* at(int64_t index) const { return bytes_.data() + index * width_of(dtype_); }
  const uint16_t* halves(int64_t index = 0) const;

  uint32_t bits(int64_t index) const;
  float get(int64_t index) const { return read_element(dtype_, at(index)); }
  // Rounds once, to nearest with ties to even. Too large a value becomes infinite, or in FP8 the
  // largest.
  void set(int64_t index, double value);
  void negate();

 private:
  ferry_dtype dtype_ = FERRY_BF16;
  std::string bytes_;
};

}  // namespace ferry
