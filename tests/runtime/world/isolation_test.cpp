// Who can reach a world: no other user, no other job, and nothing that is not a rank.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <barrier>

#include "tests/runtime/world/bootstrap_fixture.hpp"

namespace ferry {
namespace {

using Bytes = std::vector<std::byte>;

// What the other side says next, or nothing if it hangs up.
std::optional<Datagram> await_answer(const FileDescriptor& socket) {
  const FileDescriptor* watched = &socket;
  EXPECT_FALSE(wait_readable({&watched, 1}, 20s).empty());
  return receive_datagram(socket);
}

TEST_F(BootstrapTest, MalformedMessagesAreRefusedAndTheWorldStillForms) {
  const Bytes good = pack({.rank = 1, .ranks = 2}, {});
  const SharedMemory memory(1);
  auto root = start([&] { join(0, 2).barrier(); });
  const auto expect_refusal = [&](const Bytes& message, const FileDescriptor& descriptor = {}) {
    const FileDescriptor socket = connect_when_open();
    send_datagram(socket, message, descriptor);
    const auto hear = [&] { read_part(await_answer(socket), 0, 1, BootstrapStep::kJoin, 0); };
    EXPECT_EQ(start(hear).get(), "the rendezvous refused a malformed message");
  };
  expect_refusal(Bytes(good.begin(), good.end() - 1));
  expect_refusal(pack({.rank = 1, .ranks = 2}, Bytes(1)));
  expect_refusal(pack({.rank = 1, .ranks = 2}, Bytes(2 * kLargestDatagram)));
  expect_refusal(good, memory.descriptor());
  for (const BootstrapHeader& header : {BootstrapHeader{.magic = 0, .rank = 1, .ranks = 2},
                                        {.step = BootstrapStep::kAllocate, .rank = 1, .ranks = 2},
                                        {.status = FERRY_ERROR_ABORTED, .rank = 1, .ranks = 2},
                                        {.status = -1, .rank = 1, .ranks = 2},
                                        {.rank = -1, .ranks = 2},
                                        {.rank = 0, .ranks = 2},
                                        {.rank = 2, .ranks = 2},
                                        {.rank = 1, .ranks = INT32_MAX}}) {
    expect_refusal(pack(header, {}));
  }
  join(1, 2).barrier();
  EXPECT_EQ(root.get(), "ok");
}

TEST_F(BootstrapTest, AMalformedMessageFromAMemberIsAnError) {
  auto root = start([&] { join(0, 2).barrier(); });
  const FileDescriptor socket = connect_when_open();
  send_datagram(socket, pack({.rank = 1, .ranks = 2}, {}));
  ASSERT_TRUE(await_answer(socket));
  send_datagram(socket, Bytes(3));
  EXPECT_EQ(root.get(), "rank 1 sent a malformed message");
}

TEST_F(BootstrapTest, SilentClientsNeitherDelayAWorldNorUseUpItsDescriptors) {
  auto root = start([&] { join(0, 2).barrier(); });
  std::vector<FileDescriptor> silent(3 * FERRY_MAX_RANKS);
  for (FileDescriptor& socket : silent) socket = connect_when_open();
  EXPECT_FALSE(await_answer(silent.front()));
  connect_when_open();  // and one that hangs up at once
  join(1, 2).barrier();
  EXPECT_EQ(root.get(), "ok");
}

TEST_F(BootstrapTest, TwoJobsAtOnceNeverMeet) {
  // Of each job, an all-gather for two ranks that is used once.
  struct Job {
    std::barrier<> barrier{2};
    std::array<Bytes, 2> parts;
  } jobs[2];
  struct Caller {
    Job& job;
    int rank;
  };
  const auto all_gather = [](void* context, const void* mine, void* all, size_t bytes) {
    auto& [job, rank] = *static_cast<Caller*>(context);
    const auto* first = static_cast<const std::byte*>(mine);
    job.parts[rank].assign(first, first + bytes);
    job.barrier.arrive_and_wait();
    std::ranges::copy(job.parts[1],
                      std::ranges::copy(job.parts[0], static_cast<std::byte*>(all)).out);
    return 0;
  };
  for (const bool named : {true, false}) {
    std::vector<std::future<std::string>> ranks;
    // In an order that would pair the wrong ranks.
    for (const auto& [number, rank] : {std::pair{0, 0}, {1, 1}, {1, 0}, {0, 1}}) {
      ranks.push_back(start([&, number = number, rank = rank] {
        const std::string name = name_ + std::to_string(number);
        Caller caller{jobs[number], rank};
        ferry_world_options options{.rank = rank, .ranks = 2, .all_gather_context = &caller};
        if (named) options.rendezvous = name.c_str();
        if (!named) options.all_gather = all_gather;
        EXPECT_EQ(Bootstrap(options, 20s).all_gather(BootstrapStep::kAllocate, number),
                  std::vector(2, number));
      }));
    }
    for (auto& outcome : ranks) EXPECT_EQ(outcome.get(), "ok");
  }
}

// Each test plays another user, in a child process, against sockets and memory of its own.
class OtherUser : public BootstrapTest {
 protected:
  void SetUp() override {
    if (geteuid() == kNobody || as_other_user([] { return true; }).get() != 0) {
      GTEST_SKIP() << "only root can act as another user";
    }
    // Another user's library would derive another address from the name.
    const FileDescriptor listener = listen_on(name_);
    ASSERT_EQ(getsockname(listener.get(), address(), &length_), 0);
  }

  // Yields 0 if `body` returned true. It may make only system calls.
  template <typename Body>
  static std::future<int> as_other_user(Body body) {
    const pid_t child = fork();
    if (child == 0) _exit(setuid(kNobody) == 0 && body() ? 0 : 1);
    return std::async(std::launch::deferred, [child] {
      int status = -1;
      waitpid(child, &status, 0);
      return status;
    });
  }

  static bool hears_nothing(int socket) {
    char byte = 0;
    return recv(socket, &byte, 1, 0) == 0 || errno == ECONNRESET;
  }

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  static constexpr uid_t kNobody = 65534;
  sockaddr_un address_{};
  socklen_t length_ = sizeof address_;
};

TEST_F(OtherUser, CannotJoin) {
  const Bytes introduction = pack({.rank = 1, .ranks = 2}, {});
  auto stranger = as_other_user([&] {
    const int guest = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    alarm(20);
    while (connect(guest, address(), length_) != 0) usleep(1000);
    send(guest, introduction.data(), introduction.size(), MSG_NOSIGNAL);
    return hears_nothing(guest);
  });
  auto root = start([&] { join(0, 2).barrier(); });
  EXPECT_EQ(stranger.get(), 0);
  join(1, 2).barrier();
  EXPECT_EQ(root.get(), "ok");
}

TEST_F(OtherUser, CannotPoseAsRankZero) {
  auto stranger = as_other_user([&] {
    const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    alarm(20);
    return bind(listener, address(), length_) == 0 && listen(listener, 1) == 0 &&
           hears_nothing(accept(listener, nullptr, nullptr));
  });
  auto ended = std::async(std::launch::async, [&] { return stranger.get(); });
  while (ended.wait_for(0s) != std::future_status::ready) {
    EXPECT_TRUE(start([&] { join(1, 2, 10ms); }).get().starts_with("rank 0 did not open"));
  }
  EXPECT_EQ(ended.get(), 0);
}

// Descriptors pass only between members, so /proc is the one way that is left to a heap.
TEST_F(OtherUser, CannotOpenAHeap) {
  const SharedMemory heap(1);
  const int descriptor = heap.descriptor().get();
  struct stat status {};
  ASSERT_EQ(fstat(descriptor, &status), 0);
  EXPECT_EQ(status.st_nlink, 0U);
  EXPECT_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), descriptor);
  EXPECT_TRUE(FileDescriptor(open(path.c_str(), O_RDONLY)));
  const auto is_refused = [&] { return open(path.c_str(), O_RDONLY) < 0 && errno == EACCES; };
  EXPECT_EQ(as_other_user(is_refused).get(), 0);
}

}  // namespace
}  // namespace ferry
