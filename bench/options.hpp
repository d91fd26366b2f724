// What ferry-bench is asked to run.
#pragma once

#include <ferry/ferry.h>

#include <string>
#include <vector>

namespace ferry::bench {

// An AG-GEMM in bf16. m, n and k are global; rank 0 computes, and its peers are passive.
struct Case {
  std::string name;
  int ranks;
  int64_t m, n, k;

  int64_t rows_of(int rank, int64_t* first = nullptr) const {
    return ferry_split(m, ranks, rank, first);
  }
  int64_t own_n() const { return ferry_split(n, ranks, 0, nullptr); }
};

// One point of a sweep.
struct Variant {
  std::string suffix;  // of its rows' names; empty for Ferry's own choices
  std::string settings;
  ferry_tuning tuning{sizeof tuning};
};

struct Options {
  std::vector<Case> cases;
  std::vector<Variant> variants;  // those with equal settings are adjacent
  std::string backend;
  int samples = 15;
};

// Also initialises Google Benchmark. Exits after --help, and with status 2 on bad usage.
Options parse_options(int argc, char** argv);

}  // namespace ferry::bench
