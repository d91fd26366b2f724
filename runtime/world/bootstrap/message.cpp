#include "runtime/world/bootstrap/message.hpp"

#include <algorithm>
#include <cstring>

namespace ferry {
namespace {

std::optional<BootstrapHeader> header_of(const Datagram& datagram) {
  BootstrapHeader header;
  if (datagram.bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, datagram.bytes.data(), sizeof header);
  const bool valid = header.magic == BootstrapHeader::kMagic && header.status >= 0 &&
                     header.status <= FERRY_ERROR_INTERNAL;
  return valid ? std::optional(header) : std::nullopt;
}

}  // namespace

std::string_view describe(BootstrapStep step) {
  switch (step) {
    case BootstrapStep::kAllocate:
      return "ferry_alloc";
    case BootstrapStep::kCreateSignals:
      return "ferry_signals_create";
    case BootstrapStep::kCreateTriggered:
      return "ferry_triggered_create";
    case BootstrapStep::kGrowWorkspace:
      return "ferry_grow_workspace";
    default:
      return "ferry_world_create";
  }
}

std::vector<std::byte> pack(const BootstrapHeader& header, std::span<const std::byte> payload) {
  std::vector<std::byte> bytes(sizeof header + payload.size());
  std::memcpy(bytes.data(), &header, sizeof header);
  std::ranges::copy(payload, bytes.begin() + sizeof header);
  return bytes;
}

std::optional<BootstrapHeader> read_introduction(const Datagram& datagram) {
  const std::optional<BootstrapHeader> header = header_of(datagram);
  const bool valid = header && datagram.bytes.size() == sizeof *header && !datagram.descriptor &&
                     header->step == BootstrapStep::kJoin && header->status == FERRY_OK &&
                     header->rank > 0 && header->rank < header->ranks &&
                     header->ranks <= FERRY_MAX_RANKS;
  return valid ? header : std::nullopt;
}

Datagram read_part(std::optional<Datagram> datagram, int rank, int receiver, BootstrapStep step,
                   size_t size) {
  if (!datagram) {
    fail(FERRY_ERROR_ABORTED, "rank {} left the world before {}", rank, describe(step));
  }
  std::vector<std::byte>& bytes = datagram->bytes;
  const std::optional<BootstrapHeader> header = header_of(*datagram);
  if (!header) fail(FERRY_ERROR_MISMATCH, "rank {} sent a malformed message", rank);
  bytes.erase(bytes.begin(), bytes.begin() + sizeof *header);
  if (header->status != FERRY_OK) {
    throw RemoteError(static_cast<ferry_status>(header->status),
                      std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  if (header->step != step) {
    fail(FERRY_ERROR_MISMATCH, "ranks disagree: rank {} called {} where rank {} called {}", rank,
         describe(header->step), receiver, describe(step));
  }
  if (bytes.size() != size) {
    fail(FERRY_ERROR_MISMATCH, "ranks disagree: rank {} sent {} bytes in {}, and rank {} takes {}",
         rank, bytes.size(), describe(step), receiver, size);
  }
  return std::move(*datagram);
}

}  // namespace ferry
