// ferry topo: shows the GPUs, their links and the engine chosen for each peer.
#pragma once

#include <string>

namespace ferry {

// An empty string is an option that was not given.
struct TopoOptions {
  std::string xml;
  std::string kfd;
  std::string machine;
  std::string svg;
  std::string capture;
  bool json = false;
};

int run_topo(const TopoOptions& options);

}  // namespace ferry
