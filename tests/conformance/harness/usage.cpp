#include "tests/conformance/harness/usage.hpp"

#include <malloc.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/conformance/harness/gemm.hpp"

namespace ferry::conformance {
namespace {

constexpr const char* kDeviceBytes = "bytes of device memory";
constexpr const char* kMallocBytes = "bytes from malloc";

int64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

int64_t shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("/memfd:ferry") != std::string::npos ? 1 : 0;
  }
  return count;
}

int64_t children() {
  siginfo_t child{};
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 ? 1 : 0;
}

// A world takes more than 8 MiB of device memory. GPU drivers have caches of their own.
int64_t noise_of(const std::string& name, const Team& team) {
  if (name == kMallocBytes) return team.target.backend == "host" ? kMiB / 2 : 16 * kMiB;
  return name == kDeviceBytes ? 6 * kMiB : 0;
}

}  // namespace

Usage::Usage(Rank& rank) : rank_(rank) {
  use_a_world();
  rank.in_turns([&] { first_ = measure(); });  // looking opens a descriptor
}

void Usage::use_a_world() const {
  World world(rank_, {.kernel_queues = true});
  // The second is the vendor's, whose library keeps what it loads.
  check_all(world, {{24, 24, 64}, {24, 24, 63}});
}

Usage::Amounts Usage::measure() const {
  const struct mallinfo2 heap = mallinfo2();
  return {{"descriptors", entries_in("/proc/self/fd")},
          {"threads", entries_in("/proc/self/task")},
          {"child processes", children()},
          {"shared mappings", shared_mappings()},
          {kDeviceBytes, rank_.device().used_bytes()},
          {kMallocBytes, heap.uordblks + heap.hblkhd}};
}

void Usage::expect_flat(Line at) const {
  use_a_world();
  rank_.note("looking for leaks");
  rank_.in_turns([&] {
    // A joined thread stays listed for a moment, and a driver frees a dead process's memory late.
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    for (;; std::this_thread::sleep_for(10ms)) {
      std::string grown;
      for (const auto& [name, now] : measure()) {
        if (now <= first_.at(name) + noise_of(name, rank_.team())) continue;
        grown += fmt::format("{} {} became {}. ", first_.at(name), name, now);
      }
      if (grown.empty()) return;
      if (std::chrono::steady_clock::now() < deadline) continue;
      ADD_FAILURE_AT(at.file, at.number) << grown;
      return;
    }
  });
}

}  // namespace ferry::conformance
