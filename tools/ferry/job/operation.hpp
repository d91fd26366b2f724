// One rank's part of an operation: its data on the device, the calls, and the check of its result.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tools/common/norm_arrays.hpp"
#include "tools/ferry/job/job.hpp"
#include "tools/ferry/job/problem.hpp"

namespace ferry::cli {

// Public methods are collective unless they are const.
class Operation {
 public:
  // How the mismatch of a verdict starts.
  static constexpr std::string_view kWrongResult = "wrong result";

  // Adds what the shape needs of the world.
  static void reserve(const Shape& shape, Job& job);

  static std::unique_ptr<Operation> create(Rank& rank, const Problem& problem);

  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  const Shape& shape() const { return problem_.shape; }

  // Later calls take this tuning, in place of the shape's.
  void retune(const ferry_tuning& tuning) { tuning_ = tuning; }

  ferry_plan_info explain() const;
  // Empty if the library would refuse the call.
  std::optional<ferry_plan_info> explain_if_possible() const;

  // The first call with the real input. The calls before it leave other values in every buffer, so
  // that a chunk read too early, or a tile never written, gives a wrong result. Returns its time.
  double run_fresh();

  // Returns this rank's mean time for a call, in seconds. The result is cleared before overlapped
  // ones.
  double time(ferry_phases phases, int calls);
  // The same, and nothing is cleared.
  double repeat(ferry_phases phases, int calls);

  void run_traced();

  // Checks the result of the latest call. Every rank gets the verdict on all ranks' results.
  Verdict verify();

  // This rank's, as last verified. With a norm, the first is the sum that goes into it.
  const Elements& result() const { return result_; }
  const NormOutputs& norm_outputs() const { return norm_outputs_; }

  // What --out saves of the results last verified, on rank 0.
  virtual Matrix gather_result() = 0;

 protected:
  // Collective. `input` and `output` are counts of elements on the rank that has the most.
  Operation(Rank& rank, const Problem& problem, int64_t input, int64_t output, int64_t own_output);

  // With tuning().
  virtual ferry_status call() const = 0;
  virtual ferry_status explain_into(ferry_plan_info& info) const = 0;

  // What a rank holds at input().
  virtual Elements input_of(int rank) const = 0;

  // Checks part `part` of `parts` of result().
  virtual Verdict check_result(int part, int parts) const = 0;

  Rank& rank() const { return rank_; }
  const Problem& problem() const { return problem_; }
  const ferry_tuning& tuning() const { return tuning_; }
  void* input() const { return input_; }
  void* output() const { return norm_ ? norm_->normed() : output_; }
  const ferry_norm* norm() const { return norm_ ? &norm_args_ : nullptr; }

 private:
  void call_in(ferry_phases phases, bool trace = false);
  void write_input(bool negated) const;
  void clear_result() const;
  Verdict verify_result();
  Verdict verify_norm(const NormArrays& arrays);
  Verdict combine(const Verdict& own, bool disjoint);

  Rank& rank_;
  const Problem& problem_;
  ferry_tuning tuning_;
  char* input_;
  char* output_;
  Elements result_;
  std::vector<size_t> digests_;  // of each rank's result
  Verdict verdict_;              // on those
  std::optional<NormArrays> norm_;
  ferry_norm norm_args_{};
  NormOutputs norm_outputs_;
};

std::unique_ptr<Operation> create_gemm(Rank& rank, const Problem& problem);
// Row r of the problem's A is rank r's input.
std::unique_ptr<Operation> create_collective(Rank& rank, const Problem& problem);

}  // namespace ferry::cli
