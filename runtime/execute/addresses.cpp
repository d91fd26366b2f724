#include "runtime/execute/addresses.hpp"

#include <algorithm>

namespace ferry {

Addresses::Addresses(const World& world, const Plan& plan, const Operand& input,
                     const Operand& output)
    : world_(world), plan_(plan), input_(input), output_(output) {
  auto needed = static_cast<size_t>(plan.workspace_bytes());
  if (plan.nodes.several()) {
    needed = greater(ceil_div(plan.workspace_bytes(), kWorkspaceFactor),
                     ceil_div(plan.bytes_in(Home::kStaging), kStagingFactor));
  }
  if (needed > world.heap.workspace_bytes()) {
    fail(FERRY_ERROR_OUT_OF_MEMORY,
         "the call needs a workspace of {} bytes, but the world's workspace_bytes is {}", needed,
         world.heap.workspace_bytes());
  }
  // A peer's part can be larger than this rank's own.
  for (Place place{0}; place.rank < std::ssize(plan.areas); ++place.rank) {
    for (place.area = 0; place.area < std::ssize(plan.areas[place.rank]); ++place.area) {
      const Area& area = plan.area(place);
      if (!area.in_heap || area.rect.area() == 0) continue;
      const Operand& used = operand(area.home);
      const int64_t bytes = area.end(ld(place)) * plan.element_bytes;
      const std::optional<Location>& location = used.location;
      if (!location || ld(place) < area.rect.columns ||
          !world.heap.allocator(location->memory).holds(location->offset, bytes)) {
        fail(FERRY_ERROR_INVALID_ARGUMENT,
             "the heap block of {} is too small for rank {}'s part, of {} x {}", used.name,
             place.rank, area.rect.rows, area.rect.columns);
      }
    }
  }
}

int64_t Addresses::ld(const Place& place) const {
  const Area& area = plan_.area(place);
  const int64_t given = area.is_callers() ? operand(area.home).ld : area.pitch;
  return given != 0 ? given : area.rect.columns;
}

std::byte* Addresses::at(const Place& place, const Rect& rect) const {
  const Area& area = plan_.area(place);
  const Operand& used = operand(area.home);
  auto* home = static_cast<std::byte*>(used.data);
  if (area.home == Home::kWorkspace) {
    home = world_.heap.workspace(place.rank);
  } else if (area.home == Home::kStaging) {
    home = world_.relay->staging();
  } else if (used.location) {
    home = world_.heap.device_address(*used.location, place.rank);
  }
  return home + plan_.element_bytes * (area.offset + (rect.row - area.rect.row) * ld(place) +
                                       rect.column - area.rect.column);
}

Copy Addresses::copy(const CopyStep& step) const {
  const auto bytes = [&](int64_t elements) {
    return static_cast<uint64_t>(elements * plan_.element_bytes);
  };
  const Rect& rect = step.rect;
  Copy copy{at(step.to, rect),   at(step.from, rect),
            bytes(rect.columns), static_cast<uint64_t>(rect.rows),
            bytes(ld(step.to)),  bytes(ld(step.from))};
  if (!copy.contiguous()) return copy;
  const uint64_t all = copy.width * copy.height;
  return {copy.to, copy.from, all, 1, all, all};
}

Footprint Addresses::footprint(const Place& place) const {
  const Rect& rect = plan_.area(place).rect;
  return {reinterpret_cast<uintptr_t>(at(place, rect)), static_cast<uint64_t>(rect.rows),
          static_cast<uint64_t>(rect.columns * plan_.element_bytes),
          static_cast<uint64_t>(ld(place) * plan_.element_bytes)};
}

ferry_memory Addresses::memory(const Place& place) const {
  const Home home = plan_.area(place).home;
  if (home == Home::kStaging) return FERRY_MEMORY_HOST;
  return home == Home::kWorkspace ? FERRY_MEMORY_DEVICE
                                  : operand(home).location.value_or(Location{}).memory;
}

void Addresses::add_to(Digest& digest) const {
  for (const Area& area : plan_.areas[world_.roster.rank]) {
    if (!area.in_heap) continue;
    const Operand& used = operand(area.home);
    const Location location = used.location.value_or(Location{});
    digest.add(area.home, location.memory, location.offset, used.ld);
  }
}

Call with_places(Call call, const Addresses& addresses) {
  Digest digest;
  digest.add(call.digest);
  addresses.add_to(digest);
  call.digest = digest.folded();
  return call;
}

}  // namespace ferry
