#include "tools/ferry/job/operation.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>

#include "tools/common/samples.hpp"

namespace ferry::cli {
namespace {

// A Verdict in a form that can cross between ranks.
struct PlainVerdict {
  std::array<char, 200> mismatch;
  bool projected;
  int64_t non_finite;
  double squared_error;
  double squared_reference;
};

}  // namespace

void Operation::reserve(const Shape& shape, Job& job) {
  job.workspace_bytes = std::max(job.workspace_bytes, shape.workspace_bytes());
  job.heap_bytes += static_cast<size_t>(footprint_of(shape).heap) + 3 * heap_for(0);  // A, B and C
  job.kernel_queues |= shape.tuning.issuer == FERRY_ISSUER_KERNEL;
  if (shape.tuning.gemm == FERRY_MULTIPLIER_VENDOR) {
    job.launch.settings.emplace(job.launch.settings.begin(),
                                "vendor_gemm=1");  // --set overrides it
  }
}

std::unique_ptr<Operation> Operation::create(Rank& rank, const Problem& problem) {
  return problem.shape.collective ? create_collective(rank, problem) : create_gemm(rank, problem);
}

Operation::Operation(Rank& rank, const Problem& problem, int64_t input, int64_t output,
                     int64_t own_output)
    : rank_(rank),
      problem_(problem),
      tuning_(problem.shape.tuning),
      input_(rank.allocate_operand(input * Elements::width_of(problem.shape.input_dtype()))),
      output_(rank.allocate_operand(output * Elements::width_of(problem.shape.dtype))),
      result_(problem.shape.dtype, own_output) {
  if (problem.shape.norm)
    norm_args_ = norm_.emplace(rank, *problem.shape.norm, problem.norm).args();
}

ferry_plan_info Operation::explain() const {
  ferry_plan_info info = {sizeof info};
  check(explain_into(info));
  return info;
}

std::optional<ferry_plan_info> Operation::explain_if_possible() const {
  ferry_plan_info info = {sizeof info};
  const ferry_status status = explain_into(info);
  if (status == FERRY_ERROR_INVALID_ARGUMENT || status == FERRY_ERROR_UNSUPPORTED ||
      status == FERRY_ERROR_OUT_OF_MEMORY) {
    return std::nullopt;
  }
  check(status);
  return info;
}

void Operation::call_in(ferry_phases phases, bool trace) {
  tuning_.phases = phases;
  tuning_.trace = trace;
  check(call());
  tuning_.phases = FERRY_PHASES_OVERLAPPED;
  tuning_.trace = 0;
}

void Operation::clear_result() const {
  const std::string nans(result_.bytes().size(), '\xff');
  rank_.copy(output_, nans.data(), nans.size());
  if (norm_) norm_->clear_outputs();
}

void Operation::write_input(bool negated) const {
  for (int owner = 0; owner < rank_.ranks(); ++owner) {
    if (owner != rank_.rank() && !rank_.passive()) continue;
    Elements values = input_of(owner);
    if (negated) values.negate();
    char* const to = owner == rank_.rank() ? input_ : rank_.on_rank(owner, input_);
    rank_.copy(to, values.at(0), values.bytes().size());
  }
}

double Operation::run_fresh() {
  write_input(true);
  const bool copies_a = shape().moves_a() && explain().mover == FERRY_MOVER_ENGINE;
  for (int half = 0; half < 2; ++half) {  // of the workspace
    call_in(copies_a ? FERRY_PHASES_TRANSFER_ONLY : FERRY_PHASES_OVERLAPPED);
  }

  write_input(false);
  return time(FERRY_PHASES_OVERLAPPED, 1);
}

double Operation::time(ferry_phases phases, int calls) {
  if (phases == FERRY_PHASES_OVERLAPPED) clear_result();
  return repeat(phases, calls);
}

double Operation::repeat(ferry_phases phases, int calls) {
  rank_.barrier();
  const double seconds = seconds_of([&] {
    for (int i = 0; i < calls; ++i) call_in(phases);
    rank_.synchronize();
  });
  return seconds / calls;
}

void Operation::run_traced() {
  clear_result();
  rank_.barrier();
  call_in(FERRY_PHASES_OVERLAPPED, /*trace=*/true);
  rank_.synchronize();
}

Verdict Operation::combine(const Verdict& own, bool disjoint) {
  PlainVerdict plain{{}, own.projected, own.non_finite, own.squared_error, own.squared_reference};
  std::snprintf(plain.mismatch.data(), plain.mismatch.size(), "%s", own.mismatch.c_str());

  Verdict all;
  const std::vector<PlainVerdict> parts = rank_.all_gather(plain);
  for (size_t rank = 0; rank < parts.size(); ++rank) {
    const PlainVerdict& part = parts[rank];
    if (all.ok() && part.mismatch[0] != '\0') {
      all.mismatch = fmt::format("{} on rank {}: {}", kWrongResult, rank, part.mismatch.data());
    }
    all.projected |= part.projected;
    if (disjoint || rank == 0) all.non_finite += part.non_finite;
    all.squared_error += part.squared_error;
    all.squared_reference += part.squared_reference;
  }
  return all;
}

Verdict Operation::verify() { return norm_ ? verify_norm(*norm_) : verify_result(); }

// One more call, with a residual of -0, has the sum itself as its total.
Verdict Operation::verify_norm(const NormArrays& arrays) {
  norm_outputs_ = arrays.read_outputs();
  Elements zeros(result_.dtype(), result_.size());
  zeros.negate();
  rank_.copy(output_, zeros.at(0), zeros.bytes().size());
  norm_args_.residual = norm_args_.total = output_;
  repeat(FERRY_PHASES_OVERLAPPED, 1);
  norm_args_ = arrays.args();
  Verdict sums = verify_result();
  if (!sums.ok()) return sums;

  const auto& [total, normed, scales] = norm_outputs_;
  const std::hash<std::string> hash;
  const auto digests = rank_.all_gather(std::array{hash(total), hash(normed), hash(scales)});
  const bool differs = digests[rank_.rank()] != digests[0];
  Verdict own;
  if (rank_.rank() == 0 || differs)
    own = check_norm(norm_args_, result_, problem_.norm, norm_outputs_);
  if (differs && own.ok()) own.mismatch = "the norm's bits differ from those on rank 0";
  own.projected = sums.projected;
  return combine(own, false);
}

Verdict Operation::verify_result() {
  rank_.copy(result_.at(0), output_, result_.bytes().size());
  std::vector<size_t> digests = rank_.all_gather(std::hash<std::string_view>()(result_.bytes()));
  if (digests == digests_) return verdict_;
  digests_ = std::move(digests);

  if (!shape().replicated()) return verdict_ = combine(check_result(0, 1), true);

  // Ranks that hold the same bits share the work of checking them.
  const auto odd = std::ranges::adjacent_find(digests_, std::not_equal_to());
  if (odd == digests_.end()) {
    return verdict_ = combine(check_result(rank_.rank(), rank_.running()), true);
  }
  verdict_ = combine(check_result(0, 1), false);
  // Ranks that each multiply all of A may sum along K in orders of their own.
  if (verdict_.ok() && !shape().moves_a()) {
    verdict_.mismatch = fmt::format("{}: the bits on rank {} differ from those on rank 0",
                                    kWrongResult, odd - digests_.begin() + 1);
  }
  return verdict_;
}

}  // namespace ferry::cli
