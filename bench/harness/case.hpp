// A fused GEMM as rank 0 sees it, when its peers are passive.
#pragma once

#include <ferry/ferry.h>

#include <string>
#include <vector>

namespace ferry::bench {

// A rank's part of A.
struct Shard {
  int64_t first;  // its first element, in the whole matrix
  int64_t rows, columns;
};

struct Case {
  std::string name;
  int ranks;
  int64_t m, n, k;  // global
  ferry_gemm_operation operation = FERRY_AG_GEMM;

  bool operator==(const Case&) const = default;

  Case with_m(int64_t rows) const { return {name, ranks, rows, n, k, operation}; }
  ferry_dtype dtype() const { return operation == FERRY_AG_GEMM ? FERRY_BF16 : FERRY_F16; }
  bool sends_c() const { return operation == FERRY_GEMM_AG; }  // or else it fetches A

  // Rank 0 multiplies own_m() x k by k x own_n().
  int64_t own_m() const { return sends_c() ? ferry_split(m, ranks, 0, nullptr) : m; }
  int64_t own_n() const {
    return operation == FERRY_AG_GEMM ? ferry_split(n, ranks, 0, nullptr) : n;
  }

  Shard shard_of(int rank) const {
    int64_t first = 0;
    if (operation == FERRY_AG_GEMM_K) {
      const int64_t columns = ferry_split(k, ranks, rank, &first);
      return {first, m, columns};
    }
    const int64_t rows = ferry_split(m, ranks, rank, &first);
    return {first * k, rows, k};
  }
  int64_t lda() const { return shard_of(0).columns; }  // on every rank
};

std::vector<Case> link_cases();
std::vector<Case> other_gemm_cases();  // more layers, and M from 256 to 32768
std::vector<Case> auto_cases();        // a few layers at each power of two up to M = 8192

}  // namespace ferry::bench
