#include "bench/harness/results_file.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tools/common/failure.hpp"
#include "tools/ferry/io/atomic_file.hpp"

namespace ferry::bench {

void ResultsFile::divert(std::vector<std::string>& flags) {
  const std::string prefix = "--benchmark_out=";
  for (const std::string& flag : flags) {
    if (flag.starts_with(prefix)) path_ = flag.substr(prefix.size());
  }
  if (path_.empty()) return;
  require_writable(path_);
  const int descriptor = memfd_create("results", MFD_CLOEXEC);
  if (descriptor < 0) fail_run("cannot hold the results: {}", std::strerror(errno));
  draft_ = fmt::format("/proc/self/fd/{}", descriptor);
  flags.push_back(prefix + draft_);
}

void ResultsFile::save() const {
  if (path_.empty()) return;
  std::ostringstream text;
  // It is empty after --benchmark_list_tests.
  if (text << std::ifstream(draft_).rdbuf()) write_file(path_, text.str());
}

}  // namespace ferry::bench
