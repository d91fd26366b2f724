// One rank's GEMM among peers that the test plays, for any back end whose kernels can reach host
// memory. The result to expect is, bit for bit, that of the same kernel working alone.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <future>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "base/half.hpp"
#include "kernels/common/gemm_peers.hpp"

namespace ferry::test {

struct Subject {
  int32_t tile, other_tile;  // the side of this kernel's, and of another of the back end
  ferry_dtype dtype;
  ferry_layout layout;
  bool aligned;  // whether every row of every matrix starts on 16 bytes
  uint64_t ticks_per_ms;
  std::function<std::shared_ptr<void>(size_t)> allocate;  // one address for host and kernel
  std::function<void(const GemmArgs&)> run;               // returns when the kernel has ended
};

// A matrix, or a rectangle of one.
struct View {
  uint16_t* data;
  int64_t ld;
  int32_t rows, columns;

  uint16_t& at(int64_t row, int64_t column) const { return data[row * ld + column]; }
  View row_range(int32_t begin, int32_t end) const {
    return {data + begin * ld, ld, end - begin, columns};
  }
  View column_range(int32_t begin, int32_t end) const {
    return {data + begin, ld, rows, end - begin};
  }
  void assign(const View& from) const {
    for (int y = 0; y < rows; ++y) std::copy_n(from.data + y * from.ld, columns, data + y * ld);
  }
};

inline testing::AssertionResult same(const View& found, const View& expected) {
  for (int y = 0; y < expected.rows; ++y) {
    for (int x = 0; x < expected.columns; ++x) {
      if (found.at(y, x) == expected.at(y, x)) continue;
      return testing::AssertionFailure()
             << "[" << y << ", " << x << "] is " << found.at(y, x) << ", not " << expected.at(y, x);
    }
  }
  return testing::AssertionSuccess();
}

class PeerScene {
 public:
  // `rows` are the bounds of the strips. Until a test changes `args`, A is all in `input`.
  PeerScene(const Subject& subject, const std::vector<int32_t>& rows, int32_t n, int32_t k)
      : subject_(subject), a(matrix(rows.back(), k)), c(matrix(rows.back(), n)) {
    const bool nk = subject.layout == FERRY_LAYOUT_NK;
    const View b = nk ? matrix(n, k) : matrix(k, n), bias = matrix(1, n);
    draw_operands(b, bias);
    set_timeout_ms(120'000);
    std::fill_n(control.peers, kMaxRanks, &control);
    args = {.input = {a.data, a.ld, subject.dtype},
            .pairs = {Pair::of({b.data, b.ld}, {expected.data, c.ld}, bias.data)},
            .b_dtype = subject.dtype,
            .c_dtype = subject.dtype,
            .b_layout = subject.layout,
            .workers = 2,
            .watch = {&control, &fault_page, 0, 100'000},
            .schedule = {.m = a.rows,
                         .n = n,
                         .k = k,
                         .tile_m = subject.tile,
                         .tile_n = subject.tile,
                         .group_m = 2,
                         .input_end = a.rows},
            .movers = {.table = create<MoveTable>()}};
    set_strips(rows);
    run();
    args.pairs[0].c = c.data;
  }

  template <typename T>
  T* create(size_t count = 1) {
    auto* const objects =
        static_cast<T*>(owned_.emplace_back(subject_.allocate(count * sizeof(T))).get());
    std::uninitialized_value_construct_n(objects, count);
    return objects;
  }

  // Full of NaNs, as is its padding.
  View matrix(int32_t rows, int32_t columns) {
    const int64_t ld = round_up(columns, 8) + (subject_.aligned ? 8 : 3);
    const View view{create<uint16_t>(rows * ld + 1), ld, rows, columns};
    std::fill_n(view.data, rows * ld + 1, kHalfNan);
    return view;
  }

  void set_timeout_ms(uint64_t ms) {
    fault_page.ranks[0].timeout_ticks = ms * subject_.ticks_per_ms;
  }

  void set_strips(const std::vector<int32_t>& rows) {
    args.schedule.strip_count = static_cast<int32_t>(rows.size() - 1);
    for (size_t i = 1; i < rows.size(); ++i) args.schedule.strips[i - 1] = {rows[i - 1], rows[i]};
  }

  void set_reach(Reach reach, const std::vector<int32_t>& edges) {
    args.reach = reach;
    args.ranks = static_cast<int32_t>(edges.size() - 1);
    std::ranges::copy(edges, args.schedule.edges);
    if (reach == Reach::kReadsRows || reach == Reach::kReadsColumns) {
      args.input.data = nullptr;
      args.input.ld = args.schedule.input_end = 0;
    }
  }

  // A gathered copy that has yet to arrive, from this row on.
  View gather_from(int32_t row) {
    const View gathered = matrix(a.rows, a.columns);
    args.gathered = {gathered.data, gathered.ld, subject_.dtype};
    args.schedule.input_end = row;
    return gathered;
  }

  int16_t add_chunk(const Arrival& chunk) {
    args.schedule.chunks[args.schedule.chunk_count] = chunk;
    return static_cast<int16_t>(args.schedule.chunk_count++);
  }

  // Each of the first strips becomes an output chunk.
  void send_strips(int count) {
    Schedule& schedule = args.schedule;
    schedule.output_chunk_count = count;
    for (int d = 0, tiles = 0; d < count; ++d) {
      schedule.output_chunk_ends[d] = tiles += tiles_in(schedule, schedule.strips[d]);
    }
  }

  // A list of one move.
  void add_list(const View& to, const View& from, int awaited, int signal) {
    const int list = args.movers.lists++;
    args.movers.table->starts[list + 1] = list + 1;
    args.movers.table->moves[list] = {.to = reinterpret_cast<std::byte*>(to.data),
                                      .from = reinterpret_cast<const std::byte*>(from.data),
                                      .width = from.columns * sizeof(uint16_t),
                                      .height = static_cast<uint64_t>(from.rows),
                                      .to_pitch = to.ld * sizeof(uint16_t),
                                      .from_pitch = from.ld * sizeof(uint16_t),
                                      .awaited = static_cast<int16_t>(awaited),
                                      .signal = static_cast<int16_t>(signal)};
  }

  // A new kernel queue for every move. Returns the memory that posting writes.
  std::span<const char> open_kernel_queue(bool is_ring) {
    KernelQueue* const kernel_queue = create<KernelQueue>();
    control.kernel_queues[0] = kernel_queue;
    if (!is_ring) {
      kernel_queue->requests = create<Request>(Request::kSlots);
      return {reinterpret_cast<char*>(kernel_queue->requests), sizeof(Request) * Request::kSlots};
    }
    struct Queue {
      uint32_t words[kLeastRingBytes / sizeof(uint32_t)];
      uint64_t rptr, wptr, doorbell, reserved, committed, rptr_seen;
    };
    Queue& q = *create<Queue>();
    kernel_queue->ring = {q.words,     sizeof q.words, &q.rptr,      &q.wptr,
                          &q.doorbell, &q.reserved,    &q.committed, &q.rptr_seen};
    return {reinterpret_cast<char*>(&q), sizeof q};
  }

  void run() const { subject_.run(args); }
  [[nodiscard]] std::future<void> start() const {
    return std::async(std::launch::async, [this] { run(); });
  }

  void raise(int signal) { store_relaxed(&control.signals[signal], kRaised); }
  bool is_raised(int signal) const { return load_relaxed(&control.signals[signal]) == kRaised; }
  bool rises(int signal) const {
    for (int ms = 0; ms < 100'000 && !is_raised(signal); ++ms) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return is_raised(signal);
  }

 private:
  // In every other column of C the halves of K cancel, which leaves only the rounding errors: the
  // same terms in any other order then give other bits.
  void draw_operands(const View& b, const View& bias) const {
    std::mt19937 random(a.columns);
    const auto draw = [&] {
      return to_half(subject_.dtype, std::normal_distribution(0., 4.)(random));
    };
    const auto weight = [&](int x, int k) -> uint16_t& {
      return subject_.layout == FERRY_LAYOUT_NK ? b.at(x, k) : b.at(k, x);
    };
    for (int x = 0; x < c.columns; ++x) bias.at(0, x) = x % 2 == 0 ? 0 : draw();
    for (int k = 0, half = a.columns / 2; k < a.columns; ++k) {
      for (int y = 0; y < a.rows; ++y) a.at(y, k) = k < half ? draw() : a.at(y, k - half);
      for (int x = 0; x < c.columns; ++x) {
        weight(x, k) = k < half || x % 2 != 0 ? draw() : weight(x, k - half) ^ 0x8000;
      }
    }
  }

  const Subject& subject_;
  std::vector<std::shared_ptr<void>> owned_;

 public:
  const View a, c, expected = matrix(c.rows, c.columns);
  Control& control = *create<Control>();
  FaultPage& fault_page = *create<FaultPage>();
  GemmArgs args{};
};

}  // namespace ferry::test
