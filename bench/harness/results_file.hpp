// The file of --benchmark_out. Google Benchmark would empty it before it has matched a row, and
// ignores a write that fails. So it writes to memory, and the file is replaced whole at the end.
#pragma once

#include <string>
#include <vector>

namespace ferry::bench {

class ResultsFile {
 public:
  // Takes the path from Google Benchmark's flags, and adds one that overrides it.
  void divert(std::vector<std::string>& flags);
  void save() const;

 private:
  std::string path_, draft_;  // empty if no file is wanted
};

}  // namespace ferry::bench
