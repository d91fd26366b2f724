// The memory of a plan: where each rank holds which rectangle of which tensor.
#pragma once

#include <ferry/ferry.h>

#include "kernels/common/matrix_view.hpp"
#include "runtime/plan/rect.hpp"

namespace ferry {

struct Tensor {
  ferry_dtype dtype;
  // Peers reach the caller's buffer, which lies at the same place of every rank's heap.
  bool input_in_heap = false, output_in_heap = false;
  int lies_over = -1;  // the tensor whose input its output may lie over, if that is not its own
};

// The memory that an area lies in.
enum class Space {
  kInput,      // the caller's; it is filled, and only read
  kOutput,     // the caller's; the plan fills it
  kWorkspace,  // the peers on its node can always reach it
  kStaging,    // pinned host memory, where network copies start and end
  // Of a plan that runs in slices. Rounds take turns at its halves, so peers may use it before the
  // handshake, and after its owner has left.
  kMailbox,
  // Pinned host memory that its rank fills for peers that have no access to its device. They may
  // read it after its owner has left, which starts no queue until they have left too.
  kHostBuffer,
};
inline constexpr int kSpaces = 6;

// The host buffer is as large as the workspace, with this much more for aligning its areas.
inline constexpr int64_t kHostBufferAlignment = 256, kHostBufferSlack = 64 << 10;

// Across nodes a rank has these multiples of the world's workspace_bytes, so that the size which
// serves a call on one node serves it there too.
inline constexpr int64_t kWorkspaceFactor = 2, kStagingFactor = 3;

inline constexpr int kWhole = -1;

// Memory that holds a rectangle of a tensor. No two areas of a rank share a byte, but for what
// Plan::aliasing allows.
struct Area {
  int tensor;  // among Plan::tensors
  Space space;
  Rect rect;
  int64_t offset = 0;   // in bytes from the start of its space; or the number of its slot
  int64_t pitch = 0;    // in elements; the caller's matrices bring their own
  int addend = kWhole;  // or the rank whose term of a sum it holds

  bool is_callers() const { return space == Space::kInput || space == Space::kOutput; }
};

struct Place {
  int rank = -1;
  int area = -1;  // among Plan::areas[rank]

  explicit operator bool() const { return area >= 0; }
  bool operator==(const Place&) const = default;
};

// Some or all of an area.
struct Piece {
  Place place;
  Rect rect;
};

// How a rank's output may lie over its input.
enum class Aliasing {
  kNone,
  kSameElements,  // where both hold an element of the tensor, it may be one piece of memory
  kAnyElements,
};

// The leading dimension of a matrix in the workspace. Rows start on cache lines unless that would
// more than double them. FP8 rows grow by half at most, which leaves room for their scales.
int64_t workspace_pitch(int64_t columns, ferry_dtype dtype);

// The bytes that such a matrix takes.
int64_t workspace_for(int64_t rows, int64_t columns, ferry_dtype dtype);

}  // namespace ferry
