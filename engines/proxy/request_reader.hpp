// The proxy's end of a kernel queue's FIFO (ferry/detail/kernel_queue.hpp). It turns requests into
// commands, which the caller runs in order on one queue. Not thread-safe.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "engines/command.hpp"
#include "ferry/detail/kernel_queue.hpp"

namespace ferry {

using RequestSlots = std::array<Request, Request::kSlots>;

class RequestReader {
 public:
  // `kernel_queue` is the device's address, and is not read. `first` is the ticket to start from.
  RequestReader(const RequestSlots& slots, const KernelQueue* kernel_queue, uint32_t first = 0)
      : slots_(slots), finished_(kernel_queue->finished), taken_(first) {}

  // The next request's commands, perhaps none, if all of it has arrived. They last until the next
  // call.
  std::optional<std::span<const Command>> take();

 private:
  const RequestSlots& slots_;
  uint32_t* finished_;
  uint32_t taken_;
  std::array<Command, 3> commands_;
};

}  // namespace ferry
