#include "tests/fuzz/parsers.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "base/file.hpp"
#include "base/settings.hpp"
#include "runtime/topology/hwloc_xml.hpp"
#include "runtime/topology/sources.hpp"
#include "runtime/topology/xml.hpp"
#include "runtime/tuning/table.hpp"
#include "runtime/world/bootstrap/message.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/safetensors.hpp"

namespace ferry::fuzz {
namespace {

void require(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "broken promise: {}\n", promise);
  std::abort();
}

// The path of a file in memory that holds these bytes, until the next call.
std::string as_file(std::string_view bytes) {
  static const FileDescriptor file(memfd_create("input", MFD_CLOEXEC));
  require(ftruncate(file.get(), 0) == 0 &&
              pwrite(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be stored");
  return fmt::format("/proc/self/fd/{}", file.get());
}

template <typename Body>
bool accepts(Body body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    require(error.status() == FERRY_ERROR_INVALID_ARGUMENT, error.what());
  }
  return false;
}

bool safetensors(std::string_view input) {
  const std::string path = as_file(input);
  const auto load = [&](const char* suffix, ferry_dtype dtype) {
    return accepts([&] {
      const cli::StoredMatrix stored = cli::find_matrix(path + suffix);
      require(stored.rows > 0 && stored.columns > 0 &&
                  stored.rows * stored.columns < std::ssize(input) && stored.offset < input.size(),
              "a matrix lies within its file");
      cli::load_matrix(stored, dtype);
    });
  };
  return load("", FERRY_F16) || load(":a", FERRY_BF16);
}

// Form feeds separate `properties` files. The first character of each says what it describes: an
// io_link, a p2p_link or a mem_bank of the latest node, or else a new node.
bool kfd(std::string_view input) {
  TopologySources sources;
  std::vector<KfdNode>& nodes = sources.kfd.emplace().nodes;
  for (std::string_view rest = input; !rest.empty() && nodes.size() < kMaxGpus;) {
    const char kind = nodes.empty() ? 'n' : rest[0];
    const std::string_view file = rest.substr(1, rest.find('\f', 1) - 1);
    rest.remove_prefix(std::min(rest.size(), file.size() + 2));
    const KfdProperties properties(std::string(file), "properties");
    if (kind == 'i') {
      nodes.back().io_links.push_back(properties);
    } else if (kind == 'p') {
      nodes.back().p2p_links.push_back(properties);
    } else if (kind == 'm') {
      nodes.back().mem_banks.push_back(properties);
    } else {
      nodes.push_back(
          {static_cast<int>(nodes.size()), static_cast<uint32_t>(kind & 15), properties});
    }
  }
  return accepts([&] {
    const Topology topology = merge_sources(sources);
    require(topology.links.size() == topology.gpus.size() * topology.gpus.size(),
            "each pair of GPUs has a link");
  });
}

// As far as the text that hwloc is given.
bool xml(std::string_view input) {
  std::string normal;
  if (!accepts([&] { normal = normalize_hwloc_xml(input, "input"); })) return false;
  require(accepts([&] { parse_xml(normal, "output"); }), "what hwloc is given is XML");
  return true;
}

bool tuning(std::string_view input) {
  std::vector<TableEntry> entries;
  try {
    entries = parse_table(input);
  } catch (const Error& error) {
    require(
        error.status() == FERRY_ERROR_INVALID_ARGUMENT || error.status() == FERRY_ERROR_UNSUPPORTED,
        error.what());
    return false;
  }
  require(parse_table(format_table(entries)) == entries, "a table is read as it was written");
  return true;
}

bool settings(std::string_view input) {
  return accepts([&] {
    Settings parsed(input);
    const uint64_t queues = parsed.take_number("queues", 1, 64).value_or(1);
    require(queues >= 1 && queues <= 64, "a number is within its range");
    const uint64_t bytes = parsed.take_ring_bytes().value_or(1);
    require(bytes != 0 && (bytes & (bytes - 1)) == 0, "a ring's size is a power of two");
    parsed.take("node");
    parsed.require_all_taken("host");
  });
}

// The input crosses a socket, and is read as a stranger's first message and as a rank's later one.
bool rendezvous(std::string_view input) {
  static const auto sockets = [] {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "there are sockets");
    return std::pair(FileDescriptor(ends[0]), FileDescriptor(ends[1]));
  }();
  send_datagram(sockets.first, std::as_bytes(std::span(input.substr(0, 2 * kLargestDatagram))));
  std::optional<Datagram> datagram = receive_datagram(sockets.second);
  if (const auto header = datagram ? read_introduction(*datagram) : std::nullopt) {
    require(header->rank > 0 && header->rank < FERRY_MAX_RANKS, "a guest has a possible rank");
    return true;
  }
  constexpr size_t kSize = 16;
  try {
    require(
        read_part(std::move(datagram), 1, 0, BootstrapStep::kAllocate, kSize).bytes.size() == kSize,
        "a part has the size that was asked for");
    return true;
  } catch (const RemoteError& error) {
    require(error.status() > FERRY_OK && error.status() <= FERRY_ERROR_INTERNAL,
            "an announced error has a status");
    return true;
  } catch (const Error& error) {
    require(error.status() == FERRY_ERROR_MISMATCH || error.status() == FERRY_ERROR_ABORTED,
            error.what());
    return false;
  }
}

}  // namespace

Parser find_parser(std::string_view name) {
  constexpr std::pair<std::string_view, Parser> kParsers[] = {
      {"kfd", kfd},           {"rendezvous", rendezvous}, {"safetensors", safetensors},
      {"settings", settings}, {"tuning", tuning},         {"xml", xml},
  };
  for (const auto& [candidate, parser] : kParsers) {
    if (candidate == name) return parser;
  }
  fmt::print(stderr, "there is no parser \"{}\"\n", name);
  std::exit(kExitUsage);
}

}  // namespace ferry::fuzz

// libFuzzer's entry. FERRY_FUZZ names the parser.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("FERRY_FUZZ");
  static const ferry::fuzz::Parser parser = ferry::fuzz::find_parser(name != nullptr ? name : "");
  parser({reinterpret_cast<const char*>(data), size});
  return 0;
}
