// The symmetric memory of a world. Every rank has the same layout:
//
//   device:  control | moves | users' signals | laps | probe scratch | heap | mailbox | workspace
//   host:    probe scratch | heap
//
// A workspace that has grown is a region of its own. A rank of another node has a stand-in: a
// device region up to its heap, in this rank's host memory.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/common/mailbox.hpp"
#include "kernels/common/signal_wait.hpp"
#include "runtime/world/allocator.hpp"
#include "runtime/world/sharing.hpp"

namespace ferry {

// A byte of the heap, on whichever rank.
struct Location {
  ferry_memory memory;
  size_t offset;
};

class Heap {
 public:
  static constexpr size_t kScratchBytes = 128 << 10;

  // Collective. On return this rank's control block is ready for round `first_round` + 1.
  Heap(Bootstrap& bootstrap, const Roster& roster, Device& device,
       const ferry_world_options& options, uint32_t first_round);

  // Collective. `own` is this rank's part of the new workspace.
  void grow_workspace(Bootstrap& bootstrap, const Roster& roster, Device& device,
                      const std::shared_ptr<DeviceMemory>& own, size_t bytes);

  // These give the device's addresses.
  Control* control(int rank) const { return reinterpret_cast<Control*>(base(rank)); }
  MoveTable* moves() const;
  uint32_t* signals(int rank) const;
  Laps* laps(int rank) const;
  std::byte* scratch(ferry_memory memory, int rank) const;
  Mailbox* mailbox(int rank) const;
  std::byte* workspace(int rank) const;
  std::byte* device_address(const Location& location, int rank) const;

  std::byte* user_address(const Location& location, int rank) const;
  // The host's address of a remote rank's control().
  Control* stand_in(int rank) const {
    return reinterpret_cast<Control*>(regions_[FERRY_MEMORY_DEVICE][rank].user);
  }
  // As the caller gave it. Across nodes a rank has multiples of it (runtime/plan/plan.hpp).
  size_t workspace_bytes() const { return workspace_bytes_; }

  // From the start of any rank's entry in Control::regions.
  static size_t region_offset(const Location& location);
  static size_t signal_offset(size_t word);

  // Where a caller's pointer lies, if in this rank's heap.
  std::optional<Location> locate(const void* pointer) const;

  Allocator& allocator(ferry_memory memory) { return allocators_[memory]; }
  const Allocator& allocator(ferry_memory memory) const { return allocators_[memory]; }

 private:
  std::byte* base(int rank) const { return regions_[FERRY_MEMORY_DEVICE][rank].device; }
  void initialise_control(const Roster& roster, Device& device, uint32_t first_round) const;

  int rank_;
  size_t workspace_bytes_;
  std::array<Allocator, 2> allocators_;          // by ferry_memory
  std::array<std::vector<Region>, 2> regions_;   // by ferry_memory, then by rank
  std::vector<std::vector<Region>> workspaces_;  // the latest last; graphs may still use the others
};

}  // namespace ferry
