// A block's shared memory: a ring of stages, each one K step of A and B, from producer to
// consumers.
//
// The producer waits for a stage's `empty` barrier, writes the stage, and `full` publishes it. Each
// consumer warp arrives at `empty` when it has read the stage, in every block of the cluster, since
// either producer may write to both. The first stage of a subtile carries the subtile's place in C.
// A stage that carries kNoSubtile, and no data, ends the stream.
//
// In a call with output chunks each consumer warp counts in `stored` the subtiles that it has
// written to C, empty ones too. Unlike a barrier's phase, a count may run far ahead of its reader.
//
// These waits need no deadline: the only outside thing that anyone waits for is a chunk, and
// that wait has one.
#pragma once

#include <numeric>

#include "kernels/cuda/entries.hpp"
#include "kernels/cuda/ptx.cuh"

namespace ferry::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kWarpgroup = 128;
inline constexpr int kWarpRows = 16;  // of the left operand, whose sums a consumer warp holds
inline constexpr int kMaxSharedBytes = 227 * 1024;
inline constexpr int kSlotsAtOnce = 4, kMostGroups = 8;  // see scaling.cuh

// Where the 16-byte `group` of `row` lies under the 128-byte swizzle.
FERRY_DEVICE uint32_t swizzled(uint32_t row, uint32_t group) {
  return row * kRowBytes + (group ^ row % 8) * 16;
}

// The part of a tile that one block computes at once. It is empty if the tile ends before it.
struct alignas(16) Subtile {
  int32_t row, column;
  int32_t rows : 10, columns : 12;
  int32_t slot : 10;  // of the Partials, if the tile is split
  int32_t steps;      // along K; fewer than all if it is
};
inline constexpr int32_t kNoSubtile = -1;  // as `row`

// A block multiplies kM rows of wgmma's left operand by kN of its right. Those are A and B, unless
// it swaps them (shapes.hpp). With `kPromoted`, it promotes that many columns at a time
// (main_loops.cuh). The slow kernel has fewer registers, and cuts tiles of any shape.
template <int kM, int kN, int kClusterBlocks, typename Variant, int kPromoted = 0,
          bool kSlow = false>
struct Config : Variant {
  static constexpr int kBlockM = kM, kBlockN = kN;
  static constexpr int kBlocks = kClusterBlocks;
  static constexpr bool kRowsAlongN = Variant::kLayout == FERRY_LAYOUT_KN;
  static constexpr bool kScaled = is_fp8(Variant::kInput), kPromotes = kPromoted > 0;
  static constexpr int kPiece = kPromoted;
  static constexpr bool kMaySwap =
      !kRowsAlongN && !kScaled && !Variant::kSwiglu && Shape{kM, kN, kBlocks}.may_swap();
  static constexpr int kStepK = row_elements(Variant::kInput);

  static constexpr int kConsumerWarps = kBlockM / kWarpRows;
  static constexpr int kColumnsOfC = kBlockN / Variant::kProducts;
  // B as [K, N] comes in square boxes, side by side. As [N, K] it has one for each product of the
  // epilogue, so a thread's sums of one column of C lie kColumnsOfC / 2 apart.
  static constexpr int kBoxesOfB = kRowsAlongN ? kBlockN / kStepK : Variant::kProducts;
  static constexpr int kBoxBytes = (kRowsAlongN ? kStepK : kColumnsOfC) * kRowBytes;
  static constexpr int kLeftBytes = kBlockM * kRowBytes;
  static constexpr int kRightBytes = kBoxesOfB * kBoxBytes;
  static constexpr int kStageBytes = kLeftBytes + kRightBytes;
  static constexpr int kScratchBytes = kWarpRows * kRowBytes;  // of each consumer warp

  // Columns of a subtile that always lie in one block of B's scales.
  static constexpr int kGroupColumns =
      std::gcd((kSlow ? kFp8WidthUnit : kN) / Variant::kProducts, kScaleBlock);
  static constexpr int kGroups = kBlockN / kGroupColumns;
  static constexpr int kSlotBytes = kScaled ? (kBlockM + kMostGroups) * sizeof(float) : 0;
  static constexpr int kFixedBytes =
      kConsumerWarps * kScratchBytes + (kSlotsAtOnce - 1) * kSlotBytes +
      (kScaled ? 768 + kConsumerWarps * kBlockN * sizeof(float) : 1024);
  static constexpr int kStages =
      lesser((kMaxSharedBytes - kFixedBytes) / (kStageBytes + kSlotBytes), kScaled ? 14 : 18);
  static constexpr int kSlots = kStages + kSlotsAtOnce - 1;

  // A thread's registers for sums, and for the last subtile's part of C if it keeps that.
  static constexpr bool kDefersStores = !kSlow && defers_stores(kN, kPromoted, Variant::kProducts);
  static constexpr int kDataRegisters =
      (kN + kPromoted) / 2 + (kDefersStores ? kColumnsOfC / 4 : 0);

  static_assert(kBlocks <= 2 && kBlockM % 64 == 0 &&
                kColumnsOfC % (kRowsAlongN ? kStepK : 8) == 0 &&
                (!kRowsAlongN || Variant::kProducts == 1) &&
                (kScaled ? kScaleBlock == kStepK && kBlocks == 1 : kSliceAlignment % kStepK == 0));

  static FERRY_DEVICE bool swaps(const Schedule& schedule) {
    return kMaySwap && schedule.tile_n == kM;
  }
};

// K steps of one subtile whose input has arrived.
struct Segment {
  Subtile subtile;
  int32_t k_begin, k_end;
  int32_t map;          // of TensorMaps::a
  int32_t row, column;  // of A, where that map starts
  bool opens, closes;   // it is the subtile's first, or last
  bool acquired;        // its input includes a chunk that is new to this block
};

// From the thread that waits for chunks to those that load. `posted` publishes the segment, and
// `taken` lets it be overwritten. After a subtile's last, that also calls for the next item.
struct SegmentSlot {
  Segment segment;
  uint64_t posted, taken;
};

// Numbers of items, kNoItem too, from one thread to another of its cluster. Each word is a whole
// message, and is 0 while it holds none. Either end counts the messages that it has passed.
struct ItemQueue {
  static constexpr uint32_t kSlots = 8;
  volatile int32_t words[kSlots];

  FERRY_DEVICE void send(uint32_t count, int32_t item) {
    while (words[count % kSlots] != 0) __nanosleep(100);
    words[count % kSlots] = item + 1 - kNoItem;
  }

  FERRY_DEVICE int32_t receive(uint32_t count) {
    int32_t word = 0;
    while ((word = words[count % kSlots]) == 0) __nanosleep(100);
    words[count % kSlots] = 0;
    return word - 1 + kNoItem;
  }
};

// The scales of one K step. The slots that are filled at once start in different banks.
template <typename C>
struct ScaleSlot {
  float rows[C::kBlockM];
  float groups[kMostGroups];
};

template <typename C, bool kScaled = C::kScaled>
struct SharedScales {};
template <typename C>
struct alignas(16) SharedScales<C, true> {
  ScaleSlot<C> slots[C::kSlots];
  float columns[C::kConsumerWarps][C::kBlockN];
};

template <typename C>
struct alignas(1024) Shared {
  std::byte stages[C::kStages][C::kStageBytes];  // the left operand, then the right
  std::byte scratch[C::kConsumerWarps][C::kScratchBytes];
  Subtile subtiles[C::kStages];
  uint64_t full[C::kStages];
  uint64_t empty[C::kStages];
  SegmentSlot segment_slot;
  int32_t opening;  // the item whose one segment the slot holds from the start, or kNoItem
  ItemQueue from_partner, to_publisher;
  uint32_t stored[C::kConsumerWarps];
  Role role;  // only in a launch with movers
  SharedScales<C> scales;

  static FERRY_DEVICE Shared& get() {
    static_assert(sizeof(Shared) <= kMaxSharedBytes);
    extern __shared__ __align__(1024) std::byte memory[];
    return *reinterpret_cast<Shared*>(memory);
  }

  // Every thread of the block calls this. `producers` threads will arrive at each `full`.
  static FERRY_DEVICE Shared& set_up(const GemmArgs& args, int producers) {
    Shared& shared = get();
    if (threadIdx.x == 0) {
#pragma unroll
      for (uint64_t& barrier : shared.full) {
        ptx::barrier_init(ptx::shared_address(&barrier), producers);
      }
      ptx::fence_async_shared();
    } else if (threadIdx.x == kWarp) {
#pragma unroll
      for (uint64_t& barrier : shared.empty) {
        ptx::barrier_init(ptx::shared_address(&barrier), C::kConsumerWarps * C::kBlocks);
      }
      ptx::barrier_init(ptx::shared_address(&shared.segment_slot.posted), 1);
      ptx::barrier_init(ptx::shared_address(&shared.segment_slot.taken), 1);
    } else if (threadIdx.x == 2 * kWarp) {
      for (uint32_t& count : shared.stored) count = 0;
      if (has_movers(args)) shared.role = take_role(args, gridDim.x - args.movers.groups);
    } else if (threadIdx.x / ItemQueue::kSlots == 3 * kWarp / ItemQueue::kSlots) {
      const uint32_t slot = threadIdx.x % ItemQueue::kSlots;
      shared.from_partner.words[slot] = 0;
      shared.to_publisher.words[slot] = 0;
    }
    __syncthreads();
    if constexpr (C::kBlocks > 1) ptx::sync_cluster();
    return shared;
  }

  // Whole warps call this. The vote tells the compiler that they stay together.
  FERRY_DEVICE bool moves(const GemmArgs& args) const {
    return has_movers(args) && __any_sync(~0U, role.moves);
  }

  // The worker that this block is, or belongs to.
  FERRY_DEVICE int worker(const GemmArgs& args) const {
    if (has_movers(args)) return role.worker(static_cast<int>(gridDim.x) - args.movers.groups);
    return static_cast<int>(blockIdx.x / C::kBlocks);
  }

  // Returns once the block's first `count` subtiles are stored. The caller may then release them.
  FERRY_DEVICE void await_stored(uint32_t count) const {
#pragma unroll 1
    for (const uint32_t& counter : stored) {
      while (ptx::read_count(ptx::shared_address(&counter)) < count) __nanosleep(200);
    }
  }

 private:
  static FERRY_DEVICE bool has_movers(const GemmArgs& args) {
    return C::kBlocks == 1 && args.movers.groups > 0;
  }
};

// A thread's place in the ring.
template <typename C>
class Stage {
 public:
  FERRY_DEVICE explicit Stage(Shared<C>& shared) : shared_(&shared) {}

  FERRY_DEVICE std::byte* data() const { return shared_->stages[index_]; }
  FERRY_DEVICE uint32_t offset() const { return index_ * C::kStageBytes; }  // from the first
  FERRY_DEVICE Subtile& subtile() const { return shared_->subtiles[index_]; }
  FERRY_DEVICE uint32_t full() const { return ptx::shared_address(&shared_->full[index_]); }

  FERRY_DEVICE void await_room() const { ptx::barrier_wait(empty(), lap_ ^ 1); }
  FERRY_DEVICE void await_data() const { ptx::barrier_wait(full(), lap_); }
  FERRY_DEVICE void await_release() const { ptx::barrier_wait(empty(), lap_); }

  // Every lane of a consumer warp calls this.
  FERRY_DEVICE void release(int lane) const {
    if constexpr (C::kBlocks > 1) {  // the first lane at its own block
      if (lane < C::kBlocks) ptx::barrier_arrive_at(empty(), (blockIdx.x + lane) % C::kBlocks);
    } else {
      if (lane == 0) ptx::barrier_arrive(empty());
    }
  }

  FERRY_DEVICE void advance() {
    if (++index_ == C::kStages) {
      index_ = 0;
      lap_ ^= 1;
    }
  }

  FERRY_DEVICE Stage previous() const {
    Stage stage = *this;
    stage.index_ = (index_ == 0 ? C::kStages : index_) - 1;
    stage.lap_ ^= index_ == 0;
    return stage;
  }

 private:
  FERRY_DEVICE uint32_t empty() const { return ptx::shared_address(&shared_->empty[index_]); }

  Shared<C>* shared_;
  uint32_t index_ = 0;
  uint32_t lap_ = 0;  // its parity
};

// The first lane's value, in a form that the compiler knows to be the same in every lane.
template <typename T>
FERRY_DEVICE T of_first_lane(T value) {
  int32_t words[sizeof value / sizeof(int32_t)];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (int32_t& word : words) word = __shfl_sync(~0U, word, 0);
  memcpy(&value, words, sizeof value);
  return value;
}

FERRY_DEVICE int warp_index() { return of_first_lane(threadIdx.x / kWarp); }

}  // namespace ferry::cuda
