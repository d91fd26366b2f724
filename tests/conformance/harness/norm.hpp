// One all-reduce or GEMM-AR with a norm, with its arrays and the check of its results.
//
// The rows differ widely in scale. Some are zero, some cancel with their residual, and some have a
// NaN or an infinity. A GEMM's operands are such that its products are exact in fp32.
#pragma once

#include <ferry/collective.h>

#include "tests/conformance/harness/world.hpp"
#include "tools/common/norm_reference.hpp"

namespace ferry::conformance {

struct NormCase {
  int64_t rows, columns;
  int64_t k = 0;  // 0 for an all-reduce
  ferry_tuning tuning{};
  ferry_dtype dtype = FERRY_BF16;
  int64_t quantize = 0;
  bool unit_offset = false;
  bool in_place = false;  // the total; and the output, where it can be
  bool bias = false, average = false;
  int64_t gap = 0;   // elements between the rows of a GEMM's output
  int64_t skew = 0;  // elements by which the arrays miss their alignment
  Place place = Place::kOrdinary;
  int64_t operands = 0;  // an e4m3 type for a GEMM's A and B; each row of A then has a scale
};

// Every form of the all-reduce, and every method of the GEMM-AR, with no rows yet. Some need
// Config::kernel_queues.
std::vector<NormCase> every_norm_method();

class NormCall {
 public:
  // Collective, outside World::run(), as are all but call().
  NormCall(World& world, const NormCase& problem);
  NormCall(const NormCall&) = delete;

  // A test may change these.
  ferry_norm norm{sizeof norm};
  ferry_collective_args collective{sizeof collective};
  ferry_gemm_args gemm{sizeof gemm};

  void load(int seed);
  ferry_status call() const;
  ferry_plan_info explain() const;
  // The results, that all ranks have the same bits, and that nothing else has changed.
  NormOutputs verify() const;
  // That every result is NaN, and nothing else has changed.
  void verify_spoiled() const;
  NormOutputs run(int seed);

 private:
  // In the one buffer that holds all.
  struct Array {
    size_t offset = 0, rows = 0, width = 0, pitch = 0;
  };

  Array add(int64_t rows, int64_t columns, int64_t element_bytes, int64_t gap = 0);
  void put(const Array& array, const ferry::Elements& values);
  void put_operands(const ferry::Elements& a, const ferry::Elements& b, int seed);
  ferry::Elements draw_term(int rank, int seed) const;
  ferry::Elements multiply(int rank, int seed);
  NormOutputs read() const;

  World& world_;
  NormCase case_;
  size_t bytes_ = 0;
  Array input_, b_, bias_, residual_, weight_, total_, normed_, scales_, operand_scales_;
  std::unique_ptr<Buffer> buffer_;
  Bytes image_;  // as loaded
  ferry::Elements sums_;
  NormInputs inputs_;
};

}  // namespace ferry::conformance
