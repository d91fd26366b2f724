#include "runtime/execute/transfer.hpp"

#include "ferry/detail/footprint.hpp"

namespace ferry {
namespace {

// One side of a transfer.
struct Side {
  const void* pointer;
  size_t pitch;
  const char* name;
  bool remote;
};

void* resolve_side(const World& world, const Side& side, const Copy& shape, int peer) {
  size_t extent = 0;
  if (side.pitch < shape.width) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}_pitch is {}, less than the width of {}", side.name,
         side.pitch, shape.width);
  }
  if (__builtin_mul_overflow(shape.height - 1, side.pitch, &extent) ||
      __builtin_add_overflow(extent, shape.width, &extent)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the rows at {} exceed the address space", side.name);
  }
  const std::optional<Location> location = world.heap.locate(side.pointer);
  if (side.remote && !location) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} names the peer's side, so it must be in the heap",
         side.name);
  }
  void* local = world.resolve(side.pointer, extent, side.name);
  return side.remote ? world.heap.device_address(*location, peer) : local;
}

}  // namespace

bool is_needed(const Copy& copy) {
  if (copy.to == copy.from && (copy.height == 1 || copy.to_pitch == copy.from_pitch)) return false;
  if (overlap({reinterpret_cast<uintptr_t>(copy.to), copy.height, copy.width, copy.to_pitch},
              {reinterpret_cast<uintptr_t>(copy.from), copy.height, copy.width, copy.from_pitch})) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "to overlaps from, but they are not the same bytes");
  }
  return true;
}

std::optional<Copy> resolve_copy(const World& world, const Copy& given, int peer, bool put) {
  const bool pitched = given.to_pitch != 0 || given.from_pitch != 0;
  if (given.width == 0 || (given.height == 0 && pitched)) return std::nullopt;
  Copy copy = given;
  copy.height = greater<uint64_t>(given.height, 1);
  if (copy.to_pitch == 0) copy.to_pitch = copy.width;
  if (copy.from_pitch == 0) copy.from_pitch = copy.width;
  copy.to = resolve_side(world, {given.to, copy.to_pitch, "to", put}, copy, peer);
  copy.from = resolve_side(world, {given.from, copy.from_pitch, "from", !put}, copy, peer);
  return is_needed(copy) ? std::optional(copy) : std::nullopt;
}

}  // namespace ferry
