// PyTorch as a contender: a child process that runs bench/torch_peer.py, and is idle between turns.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "bench/harness/case.hpp"

namespace ferry::bench {

class TorchPeer {
 public:
  // By the first python3 on PATH.
  explicit TorchPeer(const std::string& script);
  TorchPeer(const TorchPeer&) = delete;
  TorchPeer& operator=(const TorchPeer&) = delete;
  ~TorchPeer() { end(); }

  std::string version() { return ask("version").value_or(""); }
  // False if its kernel does not take this AG-GEMM.
  bool load(const Case& shape, int links);
  // Prepares this many FP8 GEMMs in one graph. False if PyTorch does not take them.
  bool load_alone(const Case& shape, int calls);
  // Of one replay. Throws if the result is wrong.
  double time(double rest_microseconds);

 private:
  std::optional<std::string> ask(const std::string& request);
  std::optional<std::string> read_line() const;
  void end();

  int socket_ = -1;
  pid_t child_ = 0;
  std::optional<std::pair<Case, int>> loaded_;
};

}  // namespace ferry::bench
