// One plain collective, with its buffers and its expected result.
//
// A rank's data repeats after a prime number of elements, so that the largest cases cost little
// more than a copy. It has every kind of value, and sums whose bits depend on their order. A
// `shift` moves it along, which gives each call new inputs.
#pragma once

#include <ferry/collective.h>

#include "tests/conformance/harness/own_gather.hpp"

namespace ferry::conformance {

struct Variant {
  ferry_collective_operation operation;
  ferry_tuning tuning{};
};

bool by_units(const Variant& variant);

// Across nodes, these two give only what works there.
std::vector<ferry_collective_operation> every_operation();
// Every operation with every form, or with every mover and direction.
std::vector<Variant> every_variant();

struct Case {
  Variant variant;
  int64_t count;  // unless there are `counts`
  ferry_dtype dtype = FERRY_BF16;
  Place place = Place::kOrdinary;
  bool in_place = false;
  int64_t skew = 0;  // elements by which the buffers miss their alignment
  std::vector<int64_t> counts;
  int64_t row_length = 0;
  Way way = Way::kCall;  // another is for an all-gather on the world's stream
  std::chrono::microseconds late{};
};

// `length` elements of a rank's data, from element `first` on.
Bytes data_of(ferry_dtype dtype, int rank, int64_t first, int64_t length);

class Collective {
 public:
  // Collective, outside World::run(), as are load() and verify().
  Collective(World& world, Case problem);
  Collective(const Collective&) = delete;

  const ferry_collective_args& args() const { return args_; }
  ferry_status call(ferry_stream stream) const;
  void enqueue() const { require(call(world_.stream())); }

  void load(int64_t shift) const;
  // The output, and that nothing else has changed.
  void verify(int64_t shift) const;
  // After a call that failed: the bytes on either side of the output.
  void verify_guards() const;
  // Those, and that every bit of the output is set.
  void verify_spoiled() const;
  void run(int64_t shift) const;

  // Of any rank, with `extra` more elements.
  Bytes input(int rank, int64_t shift, int64_t extra = 0) const;
  Bytes output(int64_t shift) const;
  size_t element_bytes() const { return size_; }
  std::string describe() const;

 private:
  int64_t part(int from, int to) const;
  int64_t first(int from, int to) const;
  int64_t input_length(int rank) const;
  int64_t output_length(int rank) const;
  size_t input_offset(int rank) const;
  size_t output_offset() const;
  size_t buffer_bytes() const;
  Bytes input_image(int rank, int64_t shift) const;
  const Buffer& output_buffer() const { return case_.in_place ? input_ : output_; }

  World& world_;
  Case case_;
  size_t size_;
  std::vector<int64_t> parts_;
  Buffer input_, output_;
  ferry_collective_args args_;
  std::optional<OwnGather> own_;
};

// Runs each case once, with a different rank late now and then.
void check_cases(World& world, const std::vector<Case>& cases);

// Calls of one collective, with no wait on the host between them. Each takes a new input, which
// unless in place is spoilt as soon as the call has finished on the stream, and keeps its output
// for verify().
class Repeats {
 public:
  // `capacity`: the most steps between two calls of verify(). `captured`: each replays one graph.
  Repeats(World& world, const Case& problem, int capacity, bool captured);

  void step(bool eager = false) { step_on(world_.stream(), eager); }
  void step_on(ferry_stream stream, bool eager = false);
  void verify();

 private:
  void refill() const;

  World& world_;
  Collective call_;
  int capacity_;
  bool in_place_;
  size_t input_bytes_, output_bytes_;
  Buffer inputs_, rubbish_, outputs_;
  Graph graph_;
  int verified_ = 0, steps_ = 0;
};

}  // namespace ferry::conformance
