#include "runtime/world/bootstrap/local_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/digest.hpp"
#include "base/error.hpp"

namespace ferry {
namespace {

struct Address {
  explicit Address(const std::string& name) {
    const std::string path =
        fmt::format("ferry/{}/{:016x}/{:.64}", geteuid(), digest_of(name), name);
    const size_t used = std::min(path.size(), sizeof address.sun_path - 1);
    std::memcpy(&address.sun_path[1], path.data(), used);
    length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + used);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t length;
};

FileDescriptor new_socket() {
  FileDescriptor result(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!result) fail_errno("cannot create a local socket");
  return result;
}

bool is_own_user(const FileDescriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

// A message header with room for one descriptor.
struct SocketMessage {
  SocketMessage(void* data, size_t size) : part{data, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
  SocketMessage(const SocketMessage&) = delete;

  iovec part;
  msghdr header{};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
};

}  // namespace

FileDescriptor listen_on(const std::string& name) {
  FileDescriptor listener = new_socket();
  const Address address(name);
  if (bind(listener.get(), address.get(), address.length) != 0) {
    if (errno == EADDRINUSE) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "another rank 0 is waiting at rendezvous \"{}\"", name);
    }
    fail_errno("cannot bind the rendezvous socket");
  }
  if (listen(listener.get(), 2 * FERRY_MAX_RANKS) != 0) fail_errno("cannot listen for ranks");
  return listener;
}

FileDescriptor accept_own_user(const FileDescriptor& listener) {
  FileDescriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) fail_errno("cannot accept a rank");
  return socket && is_own_user(socket) ? std::move(socket) : FileDescriptor();
}

FileDescriptor connect_to(const std::string& name) {
  FileDescriptor socket = new_socket();
  const Address address(name);
  const bool connected = connect(socket.get(), address.get(), address.length) == 0;
  return connected && is_own_user(socket) ? std::move(socket) : FileDescriptor();
}

bool send_datagram(const FileDescriptor& socket, std::span<const std::byte> bytes,
                   const FileDescriptor& descriptor) {
  SocketMessage message(const_cast<std::byte*>(bytes.data()), bytes.size());
  if (descriptor) {
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    const int number = descriptor.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  } else {
    message.header.msg_control = nullptr;
    message.header.msg_controllen = 0;
  }
  // The two sides take turns, so the socket's buffer has room.
  if (TEMP_FAILURE_RETRY(sendmsg(socket.get(), &message.header, MSG_NOSIGNAL)) >= 0) return true;
  if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN) return false;
  fail_errno("cannot send to another rank");
}

std::optional<Datagram> receive_datagram(const FileDescriptor& socket) {
  Datagram datagram{std::vector<std::byte>(kLargestDatagram)};
  SocketMessage message(datagram.bytes.data(), datagram.bytes.size());
  const auto receive = [&] {
    return TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC));
  };
  ssize_t size = receive();
  // A side that closes with messages unread causes a reset, which is reported before its last
  // message.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (size <= 0) return std::nullopt;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  const bool has_rights = rights != nullptr && rights->cmsg_type == SCM_RIGHTS;
  const size_t descriptors = has_rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
  for (size_t i = 0; i < descriptors; ++i) {  // nothing may throw until each has an owner
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + i * sizeof number, sizeof number);
    datagram.descriptor = FileDescriptor(number);
  }
  if (descriptors > 1 || (message.header.msg_flags & MSG_TRUNC) != 0) return Datagram{};
  if ((message.header.msg_flags & MSG_CTRUNC) != 0) {
    fail(FERRY_ERROR_SYSTEM, "cannot receive a peer's memory: too many open files");
  }
  datagram.bytes.resize(static_cast<size_t>(size));
  return datagram;
}

std::vector<size_t> wait_readable(std::span<const FileDescriptor* const> sockets,
                                  std::chrono::milliseconds limit) {
  std::vector<pollfd> polled;
  polled.reserve(sockets.size());
  for (const FileDescriptor* socket : sockets) polled.push_back({socket->get(), POLLIN, 0});
  if (poll(polled.data(), polled.size(), static_cast<int>(limit.count())) < 0 && errno != EINTR) {
    fail_errno("cannot wait for other ranks");
  }
  std::vector<size_t> readable;
  for (size_t i = 0; i < polled.size(); ++i) {
    if (polled[i].revents != 0) readable.push_back(i);
  }
  return readable;
}

}  // namespace ferry
