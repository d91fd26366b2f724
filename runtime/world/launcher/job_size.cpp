#include "runtime/world/launcher/job_size.hpp"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "base/shared_library.hpp"

namespace ferry {
namespace {

// Formats 1 to 5 of the file start alike, in the machine's own layout.
struct PalsHeader {
  struct Table {
    size_t entry_bytes;
    size_t offset;
    int entries;
  };
  int format;
  size_t file_bytes;
  Table profiles, commands, ranks, nodes;
};

// The PMIx standard fixes these layouts and numbers.
struct PmixProcess {
  std::array<char, 256> job;
  uint32_t rank;
};
struct PmixValue {
  uint16_t type;
  alignas(8) uint32_t number;
};
constexpr uint32_t kPmixWholeJob = UINT32_MAX - 1;
constexpr uint16_t kPmixUint32 = 14;

// The variable's name ends in a version of the protocol.
bool has_pmix_server() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("PMIX_SERVER_URI")) return true;
  }
  return false;
}

std::optional<JobSize> ask_pmix_server() {
  if (!has_pmix_server()) return std::nullopt;
  // The library's plug-ins need its symbols.
  const SharedLibrary pmix("libpmix.so.2", RTLD_GLOBAL);
  auto* init = pmix.find<int(PmixProcess*, void*, size_t)>("PMIx_Init");
  auto* get =
      pmix.find<int(const PmixProcess*, const char*, void*, size_t, PmixValue**)>("PMIx_Get");
  static auto* const kFinalize = pmix.find<int(void*, size_t)>("PMIx_Finalize");
  PmixProcess job{};
  if (!init || !get || !kFinalize || init(&job, nullptr, 0) != 0) return std::nullopt;

  // A server may serve a rank only once, so the connection stays for a later MPI_Init().
  static const pid_t kClient = getpid();
  std::atexit([] {
    if (getpid() == kClient) kFinalize(nullptr, 0);
  });

  job.rank = kPmixWholeJob;
  const auto count = [&](const char* key) {
    PmixValue* value = nullptr;
    if (get(&job, key, nullptr, 0, &value) != 0) return 0;
    const int number = value->type == kPmixUint32 ? static_cast<int>(value->number) : 0;
    std::free(value);
    return number;
  };
  const int ranks = count("pmix.job.size"), local_ranks = count("pmix.local.size");
  if (ranks < 1 || local_ranks < 1) return std::nullopt;
  return JobSize{ranks, local_ranks >= ranks};
}

}  // namespace

std::optional<JobSize> read_pals_size(const std::string& path) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  PalsHeader header{};
  if (error || !std::ifstream(path).read(reinterpret_cast<char*>(&header), sizeof header)) {
    return std::nullopt;
  }
  const bool sound = header.format >= 1 && header.format <= 5 && header.file_bytes <= bytes &&
                     header.ranks.entries > 0 && header.nodes.entries > 0;
  if (!sound) return std::nullopt;
  return JobSize{header.ranks.entries, header.nodes.entries == 1};
}

std::optional<JobSize> ask_pmix_size() {
  static const std::optional<JobSize> kSize = ask_pmix_server();
  return kSize;
}

}  // namespace ferry
