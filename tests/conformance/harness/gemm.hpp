// Fused GEMM calls with their data and their reference.
#pragma once

#include <deque>

#include "tests/conformance/harness/world.hpp"

namespace ferry::conformance {

struct Problem {
  int64_t m, n, k;
  ferry_dtype dtype = FERRY_BF16;
  ferry_layout layout = FERRY_LAYOUT_NK;
  int64_t padding = 0;  // elements between the rows of every matrix
  int64_t offset = 0;   // of every pointer from an aligned address, in elements
  bool bias = false;
  bool gathered = false;
  bool real = false;  // random real values; else small integers, whose product is exact
  Place a = Place::kOrdinary;
  std::vector<int64_t> m_counts, n_counts;
  ferry_tuning tuning{};  // its size is filled in
  ferry_gemm_operation operation = FERRY_AG_GEMM;
  Place c = Place::kOrdinary;
  std::vector<int64_t> k_counts;
  bool any_mover = false;  // else a tuning that names none means engines, however small the call
  uint64_t weights = 0;    // picks the values of B and the bias
  bool swiglu = false;     // B is the gate
};

bool moves_a(ferry_gemm_operation operation);
bool gathers_a(ferry_gemm_operation operation);
bool sums(ferry_gemm_operation operation);
bool splits_m(ferry_gemm_operation operation);
bool splits_n(ferry_gemm_operation operation);
bool splits_k(ferry_gemm_operation operation);

std::string describe(const Problem& problem);

using Elements = std::vector<uint16_t>;

// Where a matrix lies in its buffer. Every other element is a guard, which is NaN in both types.
struct Frame {
  int64_t rows, columns, ld, before, after;

  size_t index(int64_t row, int64_t column) const { return before + row * ld + column; }
  size_t elements() const {
    return rows * columns == 0 ? before + after : index(rows - 1, columns) + after;
  }
  Elements blank() const;
};

// Some rows or columns of a whole matrix.
struct Part {
  int64_t first, count;
};

struct Block {
  Part rows, columns;
};

// A rank's parts of the whole matrices, with B as [n, k].
Block block_of_a(const Problem& problem, int ranks, int rank);
Block block_of_b(const Problem& problem, int ranks, int rank);
Block block_of_c(const Problem& problem, int ranks, int rank);

Frame output_frame(const Problem& problem, int64_t rows, int64_t columns);
// Fails the test if they do not.
bool guards_hold(const char* name, const Frame& frame, std::span<const uint16_t> found);

// One rank's operands. B and the bias are fixed; A depends on a seed.
class Gemm {
 public:
  Gemm(World& world, Problem problem);
  Gemm(const Gemm&) = delete;
  Gemm& operator=(const Gemm&) = delete;

  ferry_gemm_args args() const;
  const Problem& problem() const { return problem_; }
  ferry_tuning& tuning() { return problem_.tuning; }
  ferry_plan_info explain() const;
  const Buffer& a() const { return a_; }
  const Buffer& c() const { return c_; }

  // What a rank's buffer of A should hold.
  Elements input(uint64_t seed, int rank) const;
  // Writes A and blanks the outputs, passive peers' too.
  void load(uint64_t seed) const;
  ferry_status call(ferry_stream stream) const;
  void enqueue() const { require(call(world_.stream())); }
  // Compares the outputs and their guards with the reference.
  void verify(uint64_t seed) const;
  // After a fault: every bit of the outputs is set, and their guards are whole.
  void verify_spoiled() const;
  bool verify_c(uint64_t seed, std::span<const uint16_t> found) const;
  // All three steps.
  void run(uint64_t seed) const;

 private:
  // The part of C that a call writes at some rank, and where that lies in the rank's buffer.
  // Passive peers contribute nothing.
  struct Written {
    Block block;
    Frame frame;
  };

  Block a_block(int rank) const { return block_of_a(problem_, world_.ranks(), rank); }
  Block c_block(int rank) const { return block_of_c(problem_, world_.ranks(), rank); }
  Frame c_frame(int rank) const;
  Written written_at(int rank) const;
  bool verify_c(uint64_t seed, std::span<const uint16_t> found, const Written& written) const;
  Frame a_frame(int rank) const;
  float value(uint64_t seed, int64_t index) const;
  std::vector<float> values(uint64_t seed, const Block& block) const;
  Elements framed(const Frame& frame, const std::vector<float>& dense) const;
  // The first element of C that is not the exact product, or not near it; else nothing.
  std::string inexact_element(uint64_t seed, std::span<const uint16_t> found,
                              const Written& written) const;
  std::string distant_element(uint64_t seed, std::span<const uint16_t> found,
                              const Written& written) const;

  World& world_;
  Problem problem_;
  std::vector<int64_t> k_counts_;  // whether or not the operation splits it
  Block b_block_;                  // of B as [n, k]
  Frame a_frame_, b_frame_, up_frame_, bias_frame_, c_frame_, gathered_frame_;
  Buffer a_, b_, up_, bias_, c_, gathered_;
  std::vector<float> b_values_, up_values_, bias_values_;  // B as [k, the rank's n]
};

// Calls of one Gemm that follow each other on a stream, with nothing that waits for the device.
// Each gets new data in the same buffer, which is overwritten with NaN as soon as the call ends.
class Series {
 public:
  Series(World& world, const Problem& problem, int most_calls);

  const Gemm& gemm() const { return gemm_; }
  // Enqueues one call: eagerly, or by launching a graph of Gemm::enqueue().
  void step(const Graph& graph = {});
  void step_on(ferry_stream stream, const Graph& graph = {});
  // Checks every call's result, once the stream has finished.
  void verify() const;

 private:
  World& world_;
  Gemm gemm_;
  std::string name_;
  Buffer inputs_, results_;  // after the last call's input comes one of NaN
  int most_calls_;
  int calls_ = 0;
};

// The events of the latest traced call.
std::vector<ferry_event> read_trace(World& world);

// Small problems that differ in M, in their plan and in the place of A.
std::vector<Problem> mixed_problems(int64_t ranks);

// It points into the problem.
ferry_gemm_args args_without_operands(const Problem& p);

// Runs each problem once.
void check_all(World& world, const std::vector<Problem>& problems);

// Calls the problems in turn, back to back, with a rank that is sometimes late.
void check_series(World& world, const std::vector<Problem>& problems, int calls);

// Likewise, but captures a graph of each before anything runs, and mixes replays with eager calls.
void check_replay(World& world, const std::vector<Problem>& problems, int calls);

}  // namespace ferry::conformance
