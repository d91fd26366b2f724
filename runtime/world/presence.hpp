// Whether a rank of this node is still there, for the message of a timeout.
//
// It lies beside the board, where only its own rank writes it. The store to `state` publishes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ferry {

struct Presence {
  enum State : uint32_t {
    kUnknown,  // it is passive or remote
    kHere,
    kLeft,      // it destroyed a world that had no fault
    kInformed,  // it has met the fault, so whatever it does now is no cause
  };

  uint32_t state;
  int32_t pid;
  uint64_t pid_namespace;

  void enter();
  // Why the rank will not answer, if that can be told from here.
  std::optional<std::string> absence(int rank) const;
};

}  // namespace ferry
