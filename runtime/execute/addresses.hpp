// Turns a plan's places into the device's addresses, for one call.
#pragma once

#include <optional>

#include "base/digest.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/world/world.hpp"

namespace ferry {

// The caller's memory behind Home::kInput or Home::kOutput.
struct Operand {
  void* data = nullptr;              // the device's address
  int64_t ld = 0;                    // in elements; 0 if every rank's rows are dense
  std::optional<Location> location;  // if it is in the heap
  const char* name = "";             // for messages
};

class Addresses {
 public:
  // Refuses a call for which the workspace, or the heap block that peers use, is too small.
  Addresses(const World& world, const Plan& plan, const Operand& input, const Operand& output);

  // Of the rectangle's first element.
  std::byte* at(const Place& place, const Rect& rect) const;
  int64_t ld(const Place& place) const;
  Copy copy(const CopyStep& step) const;
  Footprint footprint(const Place& place) const;
  ferry_memory memory(const Place& place) const;

  // Adds where the caller's operands lie, as far as peers reach them.
  void add_to(Digest& digest) const;

 private:
  const Operand& operand(Home home) const { return home == Home::kInput ? input_ : output_; }

  const World& world_;
  const Plan& plan_;
  Operand input_, output_;
};

// The call, with those places in its digest.
Call with_places(Call call, const Addresses& addresses);

}  // namespace ferry
