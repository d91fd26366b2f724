#include "runtime/execute/addresses.hpp"

#include "base/digest.hpp"

namespace ferry {

void require_aligned(const void* pointer, int64_t size, const char* name) {
  if (reinterpret_cast<uintptr_t>(pointer) % size != 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is not aligned to its {}-byte elements", name, size);
  }
}

Addresses::Addresses(const World& world, const Plan& plan, std::span<const TensorBuffers> buffers)
    : world_(world), plan_(plan), buffers_(buffers) {
  auto needed = static_cast<size_t>(plan.workspace_bytes());
  if (plan.nodes.several()) {
    needed = greater(ceil_div(plan.workspace_bytes(), kWorkspaceFactor),
                     ceil_div(plan.bytes_in(Space::kStaging), kStagingFactor));
  }
  if (needed > world.heap.workspace_bytes()) {
    fail(FERRY_ERROR_OUT_OF_MEMORY,
         "the call needs a workspace of {} bytes, but the world's workspace_bytes is {}", needed,
         world.heap.workspace_bytes());
  }
  if (plan.lends_buffers()) require_heap_blocks();
}

// A peer's part can be larger than this rank's own.
void Addresses::require_heap_blocks() const {
  for (int rank = 0; rank < std::ssize(plan_.areas); ++rank) {
    for (const Area& area : plan_.areas[rank]) {
      if (!plan_.in_heap(area) || area.rect.area() == 0 || buffer(area).is_checked) continue;
      const std::optional<Location>& location = buffer(area).location;
      if (!location || ld(area) < area.rect.columns ||
          !world_.heap.allocator(location->memory)
               .holds(location->offset, area.offset + plan_.extent(area, ld(area)))) {
        fail(FERRY_ERROR_INVALID_ARGUMENT,
             "the heap block of {} is too small for rank {}'s part, of {} x {}", buffer(area).name,
             rank, area.rect.rows, area.rect.columns);
      }
    }
  }
}

int64_t Addresses::ld(const Area& area) const {
  const int64_t given = area.is_callers() ? buffer(area).ld : area.pitch;
  return given != 0 ? given : area.rect.columns;
}

MatrixView Addresses::view(const Place& place, int64_t row, int64_t column) const {
  const Area& area = plan_.area(place);
  // A simulated peer has no workspace, so what is sent there lands in its output.
  if (area.space == Space::kWorkspace && world_.roster.is_passive(place.rank)) {
    return view(plan_.output_of(place.rank, area.tensor), row, column);
  }
  auto* base = static_cast<std::byte*>(buffer(area).data);
  if (area.space == Space::kWorkspace) {
    base = world_.heap.workspace(place.rank);
  } else if (area.space == Space::kStaging) {
    base = world_.relay->staging();
  } else if (area.space == Space::kHostBuffer) {
    base = world_.heap.host_buffer(place.rank);
  } else if (const std::optional<Location>& location = buffer(area).location) {
    base = world_.heap.device_address(*location, place.rank);
  }
  return MatrixView{base + area.offset, ld(area), plan_.tensors[area.tensor].dtype}.from(
      row - area.rect.row, column - area.rect.column);
}

Scales Addresses::scales(const Place& place, int64_t row) const {
  const ScaleLayout& layout = *plan_.a_scales;
  return layout.in(view({place, layout.of({row, 1, 0, 1})}));
}

Copy Addresses::copy(const CopyStep& step) const {
  const MatrixView to = view({step.to, step.rect}), from = view({step.from, step.rect});
  const Copy copy{to.data,
                  from.data,
                  static_cast<uint64_t>(step.rect.columns * element_bytes(to.dtype)),
                  static_cast<uint64_t>(step.rect.rows),
                  static_cast<uint64_t>(to.pitch()),
                  static_cast<uint64_t>(from.pitch())};
  if (!copy.contiguous()) return copy;
  const uint64_t all = copy.width * copy.height;
  return {copy.to, copy.from, all, 1, all, all};
}

Footprint Addresses::footprint(const Place& place) const {
  const Rect& rect = plan_.area(place).rect;
  return footprint_of(view({place, rect}), rect.rows, rect.columns);
}

ferry_memory Addresses::memory(const Place& place) const {
  const Area& area = plan_.area(place);
  if (area.is_callers()) return buffer(area).location.value_or(Location{}).memory;
  return area.space == Space::kStaging || area.space == Space::kHostBuffer ? FERRY_MEMORY_HOST
                                                                           : FERRY_MEMORY_DEVICE;
}

Call Addresses::with_places(Call call) const {
  if (!plan_.lends_buffers()) return call;
  Digest digest;
  digest.add(call.digest);
  for (int tensor = 0; tensor < std::ssize(plan_.tensors); ++tensor) {
    for (const Area& area : {Area{tensor, Space::kInput}, Area{tensor, Space::kOutput}}) {
      if (!plan_.in_heap(area)) continue;
      const Location location = buffer(area).location.value_or(Location{});
      digest.add(tensor, area.space, location.memory, location.offset, buffer(area).ld);
    }
  }
  call.digest = digest.folded();
  return call;
}

}  // namespace ferry
