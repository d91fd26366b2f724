#include "bench/cuda/torch_peer.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "tools/common/failure.hpp"

namespace ferry::bench {
namespace {

// PyTorch's kernel waits without a deadline, so a child that is silent for this long is killed.
constexpr int kPatienceMs = 60'000;

}  // namespace

TorchPeer::TorchPeer(const std::string& script) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::array<std::string, 3> words{"python3", "--", script};
  const std::array<char*, 4> argv{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const int error = posix_spawnp(&child_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "cannot start python3");
  }
  socket_ = ends[0];
}

void TorchPeer::end() {
  if (socket_ < 0) return;
  close(std::exchange(socket_, -1));
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

std::optional<std::string> TorchPeer::read_line() const {
  std::string line;
  while (!line.ends_with('\n')) {
    pollfd ready{socket_, POLLIN};
    std::array<char, 256> bytes{};
    if (poll(&ready, 1, kPatienceMs) != 1) return std::nullopt;
    const ssize_t count = read(socket_, bytes.data(), bytes.size());
    if (count <= 0) return std::nullopt;
    line.append(bytes.data(), count);
  }
  line.pop_back();
  return line;
}

// Returns nothing for a skip.
std::optional<std::string> TorchPeer::ask(const std::string& request) {
  const std::string line = request + '\n';
  const bool sent = send(socket_, line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  const std::optional<std::string> reply = sent ? read_line() : std::nullopt;
  if (!reply) {
    end();
    fail_run("PyTorch's process gave no answer to '{}'", request);
  }
  std::string value = reply->substr(reply->find(' ') + 1);
  if (reply->starts_with("ok ")) return value;
  if (reply->starts_with("skip ")) return std::nullopt;
  fail_run("PyTorch: {}", value);
}

bool TorchPeer::load(const Case& shape, int links) {
  if (loaded_ == std::pair(shape, links)) return true;
  loaded_.reset();
  if (!ask(fmt::format("load {} {} {} {} {}", shape.ranks, shape.m, shape.own_n(), shape.k,
                       links))) {
    return false;
  }
  loaded_ = {shape, links};
  return true;
}

bool TorchPeer::load_alone(const Case& shape, int calls) {
  loaded_.reset();
  return ask(fmt::format("alone {} {} {} {} {}", shape.m, shape.n, shape.k,
                         name_of(shape.precision), calls))
      .has_value();
}

double TorchPeer::time(double rest_microseconds) {
  return std::stod(ask(fmt::format("run {}", rest_microseconds)).value_or(""));
}

}  // namespace ferry::bench
