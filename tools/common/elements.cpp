#include "tools/common/elements.hpp"

#include <bit>
#include <cstring>
#include <random>

#include "base/half.hpp"
#include "kernels/common/fp8.hpp"

namespace ferry {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// The function's value at each 16-bit word, for bf16 and for f16.
template <typename Function>
auto tabulate(Function function) {
  std::array<std::array<decltype(function(FERRY_BF16, 0)), 65536>, 2> tables{};
  for (const ferry_dtype dtype : {FERRY_BF16, FERRY_F16}) {
    for (int word = 0; word < 65536; ++word) tables[dtype][word] = function(dtype, word);
  }
  return tables;
}

}  // namespace

std::span<const float, 65536> half_values(ferry_dtype dtype) {
  static const auto tables = tabulate(from_half);
  return tables.at(dtype);
}

float read_element(ferry_dtype dtype, const char* at) {
  if (is_fp8(dtype)) return from_fp8(Fp8Format::of(dtype), load<uint8_t>(at));
  return dtype == FERRY_F32 ? load<float>(at) : half_values(dtype)[load<uint16_t>(at)];
}

void fill_random(ferry_dtype dtype, uint64_t seed, std::span<uint16_t> values) {
  // 16384 evenly spaced levels, the least of which is f16's least normal number.
  static const auto tables = tabulate(
      [](ferry_dtype type, int draw) { return to_half(type, ((draw >> 2) - 8191.5) / 8192); });
  const auto& table = tables.at(dtype);
  std::mt19937_64 generator(seed);
  uint64_t draws = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    draws = i % 4 == 0 ? generator() : draws >> 16;
    values[i] = table[draws & 0xffff];
  }
}

Elements::Elements(ferry_dtype dtype, int64_t count)
    : dtype_(dtype), bytes_(count * width_of(dtype), '\0') {}

Elements Elements::random(ferry_dtype dtype, int64_t count, uint64_t seed) {
  Elements values(dtype, count);
  if (dtype != FERRY_F32) {
    fill_random(dtype, seed,
                {reinterpret_cast<uint16_t*>(values.at(0)), static_cast<size_t>(count)});
    return values;
  }
  // These fill the significand, so that the order of a sum shows in its bits.
  std::mt19937_64 generator(seed);
  for (int64_t i = 0; i < count; ++i) {
    values.set(i, static_cast<double>(generator() >> 11) * 0x1.fffffep-53 - 0x1.fffffep-1);
  }
  return values;
}

const uint16_t* Elements::halves(int64_t index) const {
  return reinterpret_cast<const uint16_t*>(at(index));
}

uint32_t Elements::bits(int64_t index) const {
  return dtype_ == FERRY_F32 ? load<uint32_t>(at(index)) : *halves(index);
}

void Elements::set(int64_t index, double value) {
  if (dtype_ == FERRY_F32) {
    const auto single = static_cast<float>(value);
    std::memcpy(at(index), &single, sizeof single);
  } else if (is_fp8(dtype_)) {
    *at(index) = static_cast<char>(to_fp8(Fp8Format::of(dtype_), static_cast<float>(value)));
  } else {
    const uint16_t half = to_half(dtype_, value);
    std::memcpy(at(index), &half, sizeof half);
  }
}

void Elements::negate() {
  const size_t width = width_of(dtype_);
  for (size_t top = width - 1; top < bytes_.size(); top += width) bytes_[top] ^= '\x80';
}

}  // namespace ferry
