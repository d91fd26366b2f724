// Messages, with descriptors, between processes of one user on one machine.
//
// Names lie in Linux's abstract namespace, so none outlives its process. That namespace has no
// permissions; each side checks the other's user instead.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.hpp"

namespace ferry {

struct Datagram {
  std::vector<std::byte> bytes;
  FileDescriptor descriptor;
};

inline constexpr size_t kLargestDatagram = 32768;

FileDescriptor listen_on(const std::string& name);

// Each of these returns at once. The result is empty if nobody is there, or another user is.
FileDescriptor accept_own_user(const FileDescriptor& listener);
FileDescriptor connect_to(const std::string& name);

// Returns false if the other side has gone.
bool send_datagram(const FileDescriptor& socket, std::span<const std::byte> bytes,
                   const FileDescriptor& descriptor = {});

// For a socket that is readable. Empty if the other side has gone. What exceeds kLargestDatagram or
// one descriptor arrives as a datagram of no bytes.
std::optional<Datagram> receive_datagram(const FileDescriptor& socket);

// Which of the sockets are readable, once one is or the time is up. Empty ones are passed over.
std::vector<size_t> wait_readable(std::span<const FileDescriptor* const> sockets,
                                  std::chrono::milliseconds limit);

}  // namespace ferry
