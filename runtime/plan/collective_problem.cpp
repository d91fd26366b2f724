#include "runtime/plan/collective_problem.hpp"

#include "base/in_range.hpp"

namespace ferry {
namespace {

// The even split of `count` in whole `unit`s, of which only the last may be short.
std::vector<int64_t> split_in_units(int64_t count, int ranks, int64_t unit) {
  std::vector<int64_t> counts(ranks);
  int64_t left = count;
  for (int rank = 0; rank < ranks; ++rank) {
    counts[rank] = lesser(even_share(ceil_div(count, unit), ranks, rank) * unit, left);
    left -= counts[rank];
  }
  return counts;
}

void require_whole_rows(int64_t count, int64_t row_length, const std::string& name) {
  if (count % row_length == 0) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}, which is no multiple of row_length, {}", name,
       count, row_length);
}

std::vector<int64_t> read_counts(const int64_t* given, int length,
                                 const CollectiveProblem& problem) {
  std::vector<int64_t> counts(given, given + length);
  for (int i = 0; i < length; ++i) {
    if (counts[i] >= 0 && counts[i] <= problem.count && counts[i] % problem.row_length == 0)
      continue;
    const std::string name = fmt::format("counts[{}]", i);
    require_whole_rows(in_range<int64_t>(counts[i], 0, problem.count, name.c_str()),
                       problem.row_length, name);
  }
  if (const int64_t sum = std::reduce(counts.begin(), counts.end()); sum != problem.count) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "counts add up to {}, but count is {}", sum, problem.count);
  }
  return counts;
}

std::vector<int64_t> parts_of(const CollectiveProblem& problem, const int64_t* given) {
  const int ranks = problem.ranks;
  if (problem.operation == FERRY_ALL_REDUCE) {
    if (given != nullptr) fail(FERRY_ERROR_INVALID_ARGUMENT, "an all-reduce takes no counts");
    constexpr int64_t kLineBytes = 128;
    return split_in_units(
        problem.count, ranks,
        problem.normed ? problem.row_length : kLineBytes / element_bytes(problem.dtype));
  }
  const int senders = problem.operation == FERRY_ALL_TO_ALL ? ranks : 1;
  if (given != nullptr) return read_counts(given, senders * ranks, problem);
  const std::vector<int64_t> parts = split_in_units(problem.count, ranks, problem.row_length);
  std::vector<int64_t> counts;
  for (int i = 0; i < senders; ++i) counts.insert(counts.end(), parts.begin(), parts.end());
  return counts;
}

}  // namespace

int64_t CollectiveProblem::input_length() const {
  if (operation == FERRY_ALL_TO_ALL) return first((rank + 1) * ranks) - first(rank * ranks);
  return operation == FERRY_ALL_GATHER ? counts[rank] : count;
}

int64_t CollectiveProblem::output_length() const {
  if (operation != FERRY_ALL_TO_ALL)
    return operation == FERRY_REDUCE_SCATTER ? counts[rank] : count;
  int64_t length = 0;
  for (int from = 0; from < ranks; ++from) length += sent(from, rank);
  return length;
}

CollectiveProblem read_collective(const ferry_collective_args& args, int ranks) {
  CollectiveProblem problem;
  problem.operation = checked_enum(args.operation, FERRY_REDUCE_SCATTER, "operation");
  if (args.dtype >= FERRY_E4M3FN && args.dtype <= FERRY_E5M2) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "dtype is an FP8 type, which {} does not take; FERRY_BYTE moves such data, and "
         "norm->quantize makes it",
         name_of(problem.operation));
  }
  problem.dtype = checked_enum(args.dtype, FERRY_BYTE, "dtype");
  problem.ranks = in_range<int>(ranks, 1, FERRY_MAX_RANKS, "ranks");
  problem.count = in_range<int64_t>(args.count, 0, FERRY_MAX_COUNT, "count");
  problem.row_length =
      greater<int64_t>(in_range<int64_t>(args.row_length, 0, FERRY_MAX_COUNT, "row_length"), 1);
  if (problem.sums() && problem.dtype == FERRY_BYTE) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} cannot sum bytes; dtype must be f32, f16 or bf16",
         name_of(problem.operation));
  }
  if (args.norm != nullptr) {
    if (problem.operation != FERRY_ALL_REDUCE) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{} takes no norm; only all-reduce does",
           name_of(problem.operation));
    }
    if (problem.count > 0) {
      in_range<int64_t>(args.row_length, 1, FERRY_MAX_DIMENSION, "with a norm, row_length");
      problem.normed = problem.dtype;
    }
  } else if (problem.row_length != 1 && problem.operation != FERRY_ALL_GATHER) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} takes no row_length", name_of(problem.operation));
  }
  require_whole_rows(problem.count, problem.row_length, "count");
  problem.counts = parts_of(problem, args.counts);
  return problem;
}

}  // namespace ferry
