// Runs scripts (kernels.hpp) on a world's stream, and reads what they report.
#pragma once

#include "tests/conformance/harness/kernels.hpp"
#include "tests/conformance/harness/world.hpp"

namespace ferry::conformance {

using Ops = std::vector<Op>;

inline constexpr int kGroups = 3;  // for a script that several workgroups share

// Rows, as a fill or a check takes them.
inline device::Shape rows(uint64_t width, uint64_t height = 1, uint64_t pitch = 0) {
  return {width, height, greater(pitch, width), greater(pitch, width)};
}
inline Op fill(std::byte* at, const device::Shape& shape, uint32_t tag) {
  return {.code = Op::kFill, .value = tag, .local = at, .shape = shape};
}
inline Op inspect(std::byte* at, const device::Shape& shape, uint32_t tag) {
  return {.code = Op::kCheck, .value = tag, .local = at, .shape = shape};
}
inline Op numbered(Op::Code code, int index) { return {.code = code, .index = index}; }

// Writes the pattern into `bytes`, as a fill would.
inline void paint(std::span<uint8_t> bytes, const device::Shape& shape, uint32_t round,
                  uint32_t tag) {
  for (uint64_t i = 0; i < shape.width * shape.height; ++i) {
    bytes[i / shape.width * shape.to_pitch + i % shape.width] = pattern(round, tag, i);
  }
}

class Scripts {
 public:
  explicit Scripts(World& world, const void* block = nullptr, const Signals& signals = {})
      : world_(world), tally_(world, sizeof(Tally)) {
    require(
        ferry_world_get_handle(world.get(), FERRY_HANDLE_LAYOUT, block, signals.get(), &handle));
    tally_.write(std::vector<Tally>(1));
  }

  Tally* device_tally() const { return reinterpret_cast<Tally*>(tally_.at()); }

  void launch(const Kernel& kernel) const {
    world_.owner().device().launch(kernel, world_.stream());
  }
  void launch(const Ops& ops, int groups = 1) const {
    if (ops.size() > Tally::kOps) give_up("the script is too long");
    Script script{handle, device_tally(), static_cast<int>(ops.size())};
    std::ranges::copy(ops, script.ops);
    launch(Kernel{script, groups});
  }

  // It blocks, and works after a fault too.
  Tally tally() const {
    Tally tally{};
    world_.copy(&tally, tally_.at(), sizeof tally);
    static_cast<void>(ferry_synchronize(world_.get(), world_.stream()));
    return tally;
  }

  device::Handle handle{};

 private:
  World& world_;
  Buffer tally_;
};

}  // namespace ferry::conformance
