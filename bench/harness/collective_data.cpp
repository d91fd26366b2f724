#include "bench/harness/collective_data.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ferry::bench {
namespace {

constexpr int64_t kShift = 61;  // elements between two vectors of the pool

}  // namespace

int64_t Collective::batch(int64_t longest) const {
  return std::clamp<int64_t>((32 << 20) / bytes, kVersions, longest);
}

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
  if (wrong != 0) fail_run("wrong result: {} values", wrong);
  const double gbps = static_cast<double>(count() * element_bytes()) / times.median() / 1e3;
  const double passes = operation == FERRY_ALL_REDUCE ? 2 : 1;
  state.counters.insert({{"algbw_gbps", gbps},
                         {"busbw_gbps", gbps * passes * (ranks - 1) / ranks},
                         {"spread_pct", times.spread()},
                         {"wrong", static_cast<double>(wrong)}});
}

CollectiveData::CollectiveData(const Collective& collective) : collective_(collective) {
  static uint64_t seed = 0;
  pool_ = Elements::random(collective.dtype, collective.count() + start(kVersions, 0), ++seed);
  if (collective.operation == FERRY_ALL_REDUCE || collective.operation == FERRY_REDUCE_SCATTER) {
    for (int version = 0; version < kVersions; ++version) sums_[version] = sum(version);
  }
}

int64_t CollectiveData::start(int version, int rank) const {
  return kShift * (version * collective_.ranks + rank);
}

CollectiveData::Bytes CollectiveData::vector(int version, int rank) const {
  return {pool_.at(start(version, rank)), collective_.count() * collective_.element_bytes()};
}

CollectiveData::Bytes CollectiveData::part(Bytes whole, int rank) const {
  int64_t first = 0;
  const int64_t count = ferry_split(collective_.count(), collective_.ranks, rank, &first);
  return whole.substr(first * collective_.element_bytes(), count * collective_.element_bytes());
}

// In rank order in fp32, rounded once.
Elements CollectiveData::sum(int version) const {
  Elements totals(collective_.dtype, collective_.count());
  for (int64_t i = 0, count = totals.size(); i < count; ++i) {
    float total = 0;
    for (int rank = 0; rank < collective_.ranks; ++rank)
      total += pool_.get(start(version, rank) + i);
    totals.set(i, total);
  }
  return totals;
}

std::string_view CollectiveData::input(int version, int rank) const {
  const Bytes whole = vector(version, rank);
  return collective_.operation == FERRY_ALL_GATHER ? part(whole, rank) : whole;
}

std::vector<CollectiveData::Bytes> CollectiveData::output(int version, int rank) const {
  if (collective_.operation == FERRY_ALL_REDUCE) return {sums_[version].bytes()};
  if (collective_.operation == FERRY_REDUCE_SCATTER) return {part(sums_[version].bytes(), rank)};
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

int64_t CollectiveData::count_wrong(int version, int rank, const char* found,
                                    bool any_order) const {
  const size_t element = collective_.element_bytes();
  const bool exact = !any_order || sums_[version].size() == 0;
  const double slack = std::pow(collective_.ranks, 1.5) * (element == 4 ? 0x1p-22 : 0x1p-7);
  const auto value = [&](const char* at) { return read_element(collective_.dtype, at); };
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
