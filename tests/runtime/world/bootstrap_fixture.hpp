#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "base/shared_memory.hpp"
#include "runtime/world/bootstrap/bootstrap.hpp"

namespace ferry {

using namespace std::chrono_literals;

class BootstrapTest : public testing::Test {
 protected:
  Bootstrap join(int rank, int ranks, std::chrono::milliseconds timeout = 20s) const {
    return {{.rank = rank, .ranks = ranks, .rendezvous = name_.c_str()}, timeout};
  }

  // Runs `body` on a thread, and yields its error's message or "ok".
  template <typename Body>
  static std::future<std::string> start(Body body) {
    return std::async(std::launch::async, [body]() -> std::string {
      try {
        body();
        return "ok";
      } catch (const Error& error) {
        return error.what();
      }
    });
  }

  FileDescriptor connect_when_open() const {
    FileDescriptor socket;
    for (int tries = 0; tries < 20000 && !(socket = connect_to(name_)); ++tries) {
      std::this_thread::sleep_for(1ms);
    }
    return socket;
  }

  // Longer than a socket's address, which must not cut off what tells names apart.
  std::string name_ = std::string(200, 'x') + std::to_string(getpid());
};

}  // namespace ferry
