// The threads of one host kernel.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

namespace ferry::host {

// Runs work(0) on this thread, and work(1) up to work(count - 1) on new ones. They may wait for
// each other, so none begins until all exist; if one cannot be made, this throws and none has run.
template <typename Work>
void run_threads(int count, const Work& work) {
  if (count == 1) return work(0);
  enum Start { kHeld, kGo, kCancelled };
  std::atomic<Start> start = kHeld;
  const auto release = [&](Start how) {
    start = how;
    start.notify_all();
  };
  std::vector<std::jthread> threads(count - 1);
  try {
    for (int index = 1; index < count; ++index) {
      threads[index - 1] = std::jthread([&, index] {
        start.wait(kHeld);
        if (start == kGo) work(index);
      });
    }
  } catch (...) {
    release(kCancelled);
    throw;
  }
  release(kGo);
  work(0);
}

}  // namespace ferry::host
