// Tells nodes apart, and connects them.
#pragma once

#include <functional>

#include "engines/network.hpp"
#include "runtime/nodes.hpp"

namespace ferry {

// Equal for processes under one running kernel.
uint64_t machine_identity();

// Equal for processes that can reach each other's local sockets: those of one machine and one
// network namespace. The setting `node` divides them further.
uint64_t node_identity(const ferry_world_options& options);

// Collective. Each rank runs `prepare` first. If that throws or any rank cannot use the network,
// every rank throws the reason.
std::shared_ptr<Network> connect_nodes(const ferry_world_options& options, const Nodes& nodes,
                                       const std::function<void()>& prepare);

}  // namespace ferry
