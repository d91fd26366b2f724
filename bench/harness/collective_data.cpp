#include "bench/harness/collective_data.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>

#include "base/half.hpp"
#include "bench/harness/world.hpp"
#include "tools/common/elements.hpp"

namespace ferry::bench {
namespace {

constexpr int64_t kShift = 61;  // elements between two vectors of the pool

template <typename T>
T load(const std::byte* values, size_t index) {
  T value;
  std::memcpy(&value, values + index * sizeof value, sizeof value);
  return value;
}

template <typename T>
std::vector<std::byte> bytes_of(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::byte> random_values(ferry_dtype dtype, uint64_t seed, size_t count) {
  if (dtype != FERRY_F32) {
    std::vector<uint16_t> values(count);
    fill_random(dtype, seed, values);
    return bytes_of(values);
  }
  std::vector<float> values(count);
  std::mt19937 generator(seed);
  for (float& value : values) value = 0x1p-31F * static_cast<float>(generator()) - 1;
  return bytes_of(values);
}

}  // namespace

size_t Collective::workspace_bytes() const {
  const ferry_collective_args call = args(nullptr, nullptr, nullptr);
  size_t needed = 0;
  check(ferry_collective_workspace(&call, ranks, &needed));
  return needed;
}

ferry_collective_args Collective::args(const void* input, void* output,
                                       const ferry_tuning* tuning) const {
  return {.size = sizeof(ferry_collective_args),
          .operation = operation,
          .dtype = dtype,
          .count = count(),
          .input = input,
          .output = output,
          .tuning = tuning};
}

// Bus bandwidth is what each rank sends, or receives, in the least costly algorithm.
void Collective::report(benchmark::State& state, const Samples& times, int64_t wrong) const {
  if (wrong != 0) throw std::runtime_error(fmt::format("wrong result: {} values", wrong));
  const double gbps = static_cast<double>(count() * element_bytes()) / times.median() / 1e3;
  const double passes = operation == FERRY_ALL_REDUCE ? 2 : 1;
  state.counters.insert({{"algbw_gbps", gbps},
                         {"busbw_gbps", gbps * passes * (ranks - 1) / ranks},
                         {"spread_pct", times.spread()},
                         {"wrong", static_cast<double>(wrong)}});
}

CollectiveData::CollectiveData(const Collective& collective) : collective_(collective) {
  static uint64_t seed = 0;
  pool_ = random_values(collective.dtype, ++seed,
                        collective.count() + kShift * kVersions * collective.ranks);
  if (collective.operation == FERRY_ALL_REDUCE || collective.operation == FERRY_REDUCE_SCATTER) {
    for (int version = 0; version < kVersions; ++version) sums_[version] = sum(version);
  }
}

CollectiveData::Bytes CollectiveData::vector(int version, int rank) const {
  const size_t element = collective_.element_bytes();
  return Bytes(pool_).subspan(kShift * (version * collective_.ranks + rank) * element,
                              collective_.count() * element);
}

CollectiveData::Bytes CollectiveData::part(Bytes whole, int rank) const {
  int64_t first = 0;
  const int64_t count = ferry_split(collective_.count(), collective_.ranks, rank, &first);
  return whole.subspan(first * collective_.element_bytes(), count * collective_.element_bytes());
}

// In rank order in fp32, rounded once.
std::vector<std::byte> CollectiveData::sum(int version) const {
  const ferry_dtype dtype = collective_.dtype;
  std::vector<float> totals(collective_.count());
  for (int rank = 0; rank < collective_.ranks; ++rank) {
    const std::byte* const terms = vector(version, rank).data();
    if (dtype == FERRY_F32) {
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += load<float>(terms, i);
    } else {
      const auto values = half_values(dtype);
      for (size_t i = 0; i < totals.size(); ++i) totals[i] += values[load<uint16_t>(terms, i)];
    }
  }
  if (dtype == FERRY_F32) return bytes_of(totals);
  std::vector<uint16_t> rounded(totals.size());
  for (size_t i = 0; i < totals.size(); ++i) rounded[i] = to_half(dtype, totals[i]);
  return bytes_of(rounded);
}

std::span<const std::byte> CollectiveData::input(int version, int rank) const {
  const Bytes whole = vector(version, rank);
  return collective_.operation == FERRY_ALL_GATHER ? part(whole, rank) : whole;
}

std::vector<CollectiveData::Bytes> CollectiveData::output(int version, int rank) const {
  if (collective_.operation == FERRY_ALL_REDUCE) return {sums_[version]};
  if (collective_.operation == FERRY_REDUCE_SCATTER) return {part(sums_[version], rank)};
  std::vector<Bytes> pieces(collective_.ranks);
  for (int from = 0; from < collective_.ranks; ++from) {
    pieces[from] =
        part(vector(version, from), collective_.operation == FERRY_ALL_GATHER ? from : rank);
  }
  return pieces;
}

size_t CollectiveData::output_bytes(int rank) const {
  size_t bytes = 0;
  for (const Bytes piece : output(0, rank)) bytes += piece.size();
  return bytes;
}

int64_t CollectiveData::count_wrong(int version, int rank, const std::byte* found,
                                    bool any_order) const {
  const size_t element = collective_.element_bytes();
  const bool exact = !any_order || sums_[version].empty();
  const double slack = std::pow(collective_.ranks, 1.5) * (element == 4 ? 0x1p-22 : 0x1p-7);
  const auto value = [&](const std::byte* at) {
    return element == 4 ? load<float>(at, 0) : from_half(collective_.dtype, load<uint16_t>(at, 0));
  };
  int64_t wrong = 0;
  for (const Bytes piece : output(version, rank)) {
    if (std::memcmp(found, piece.data(), piece.size()) != 0) {
      for (size_t at = 0; at < piece.size(); at += element) {
        const bool right = exact ? std::memcmp(found + at, &piece[at], element) == 0
                                 : std::abs(value(found + at) - value(&piece[at])) <= slack;
        wrong += right ? 0 : 1;
      }
    }
    found += piece.size();
  }
  return wrong;
}

}  // namespace ferry::bench
