// The shapes that `ferry tune` is asked for.
#pragma once

#include <vector>

#include "tools/ferry/options.hpp"

namespace ferry::cli {

struct Case {
  std::string name;  // optional
  Shape shape;
};

struct Cases {
  std::vector<Case> chosen;  // never empty; no shape comes twice
  int passed_over = 0;       // as they are for another number of ranks
};

// `ranks`, if given, is the only number of ranks that can run.
Cases read_cases(const TuneOptions& options, std::optional<int64_t> ranks);

}  // namespace ferry::cli
