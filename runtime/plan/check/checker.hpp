// Proves a plan safe before it runs.
#pragma once

#include <optional>
#include <string>

#include "runtime/plan/plan.hpp"

namespace ferry {

// The first flaw, or nothing if all of these hold:
//  - every awaited signal is raised, once, and no wait is in a cycle, however few workgroups
//    run the queues that are theirs;
//  - every element of an area is written at most once, and before a copy or a kernel reads it;
//  - a GEMM whose FP8 A arrives reads its scales, each behind a signal that proves it;
//  - in an open call, each chunk's signal rises only after the chunk has landed;
//  - every element of an output is written, and not while an input in its place may still be read;
//  - every sum takes each rank's term once, in rank order, and a norm takes whole rows;
//  - no copy or signal touches a rank before that rank has entered the round or after it has left,
//    but for its mailbox and reads of its host buffer; and, where the ranks start early, for its
//    workspace and signals;
//  - without peer access, ranks use only each other's mailboxes, host buffers and host signals;
//  - no GEMM fills its device while it waits for a rank that may not have called;
//  - only network copies cross between nodes, each is sent and received once, and no element of a
//    tensor or of a term comes to a node twice;
//  - every element of a product belongs to one tile;
//  - a plan that runs in slices suits its kernel (slices.hpp).
std::optional<std::string> find_flaw(const Plan& plan);

}  // namespace ferry
