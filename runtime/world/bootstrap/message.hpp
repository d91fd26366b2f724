// What ranks say to each other through the bootstrap: a header, then a payload.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "runtime/world/bootstrap/local_socket.hpp"

namespace ferry {

// Ranks that are at different steps get an error, not each other's bytes.
enum class BootstrapStep : uint32_t {
  kJoin,
  kCreateWorld,
  kAllocate,
  kCreateSignals,
  kCreateTriggered,
  kGrowWorkspace
};

// The function of the C API that takes the step.
std::string_view describe(BootstrapStep step);

struct BootstrapHeader {
  static constexpr uint32_t kMagic = 0x31595246;  // "FRY1"
  uint32_t magic = kMagic;
  BootstrapStep step{};
  int32_t status = FERRY_OK;  // if it is an error, the payload is the message
  int32_t rank = 0;           // the sender
  int32_t ranks = 0;          // in an introduction
};

// An error that another rank announced.
class RemoteError : public Error {
 public:
  using Error::Error;
};

std::vector<std::byte> pack(const BootstrapHeader& header, std::span<const std::byte> payload);

// The first message of a connection, or nothing if no rank of any world would have sent it.
std::optional<BootstrapHeader> read_introduction(const Datagram& datagram);

// The payload of what came from `rank`, for a `receiver` that expects `size` bytes at this step.
// `datagram` is empty if the rank has gone. Throws the error that it carries, if any.
Datagram read_part(std::optional<Datagram> datagram, int rank, int receiver, BootstrapStep step,
                   size_t size);

}  // namespace ferry
