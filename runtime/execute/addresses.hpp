// Turns a plan's places into the device's addresses, for one call.
#pragma once

#include <optional>
#include <span>

#include "runtime/plan/plan.hpp"
#include "runtime/world/world.hpp"

namespace ferry {

// The caller's memory behind Space::kInput or Space::kOutput.
struct Buffer {
  void* data = nullptr;              // the device's address
  int64_t ld = 0;                    // in elements; 0 if every rank's rows are dense
  std::optional<Location> location;  // if it is in the heap
  const char* name = "";             // for messages
  bool is_checked = false;           // its heap block is known to hold every rank's part
};

struct TensorBuffers {
  Buffer input, output;
};

// Refuses a caller's pointer that is not aligned to elements of `size` bytes.
void require_aligned(const void* pointer, int64_t size, const char* name);

// Refuses an output that shares a byte with another of the caller's arrays. Each has a `name` and a
// `footprint`.
void require_apart(const auto& output, const auto& other, const char* remark = "") {
  if (overlap(output.footprint, other.footprint)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} overlaps {}{}", output.name, other.name, remark);
  }
}

class Addresses {
 public:
  // Refuses a call for which the workspace, or the heap block that peers use, is too small.
  // `buffers` is by tensor, and must outlive this.
  Addresses(const World& world, const Plan& plan, std::span<const TensorBuffers> buffers);

  // From this element of the tensor on.
  MatrixView view(const Place& place, int64_t row, int64_t column) const;
  MatrixView view(const Piece& piece) const {
    return view(piece.place, piece.rect.row, piece.rect.column);
  }
  // A's scales there, from this row of A on.
  Scales scales(const Place& place, int64_t row) const;
  Copy copy(const CopyStep& step) const;
  Footprint footprint(const Place& place) const;
  ferry_memory memory(const Place& place) const;

  const Area& area(const Place& place) const { return plan_.area(place); }

  // The call, with where the caller's buffers lie in its digest, as far as peers reach them.
  Call with_places(Call call) const;

 private:
  const Buffer& buffer(const Area& area) const {
    return area.space == Space::kInput ? buffers_[area.tensor].input : buffers_[area.tensor].output;
  }
  int64_t ld(const Area& area) const;
  void require_heap_blocks() const;

  const World& world_;
  const Plan& plan_;
  std::span<const TensorBuffers> buffers_;
};

}  // namespace ferry
