// Fused GEMM calls on FP8 operands, with a float64 reference of the dequantised values.
//
// A GPU's matrix unit may keep only about 14 bits of a sum. So the data is such that the sums of
// unscaled products are exact even there: small integers, or one term each. The scales are real
// numbers of many sizes, and C may differ from the reference only by fp32's roundings.
#pragma once

#include "tests/conformance/harness/gemm.hpp"

namespace ferry::conformance {

struct Fp8 {
  enum class Order { kDense, kByColumns, kWithGaps };
  // With every finite value in one matrix, each row of the other has a single 1.
  enum class Data { kIntegers, kWithNans, kEveryValueInA, kEveryValueInB };

  ferry_dtype a_dtype, b_dtype;
  ferry_scaling a_scaling = FERRY_SCALING_ROWS, b_scaling = FERRY_SCALING_ROWS;
  bool fast = false;
  Order order = Order::kDense;  // of the scales in memory
  Data data = Data::kIntegers;
  std::vector<int64_t> more_n;  // of further pairs
};

// Those that Ferry multiplies in this world. The scenario is skipped if there are none.
std::vector<ferry_dtype> fp8_types(World& world);

// One rank's operands. All of them depend on the seed, and each rank's scales are its own.
class ScaledGemm {
 public:
  ScaledGemm(World& world, Problem problem, Fp8 fp8);
  ScaledGemm(const ScaledGemm&) = delete;
  ScaledGemm& operator=(const ScaledGemm&) = delete;

  ferry_gemm_args args() const;
  ferry_tuning& tuning() { return problem_.tuning; }
  ferry_status explain(ferry_plan_info* plan = nullptr) const;

  // As in Gemm.
  void load(uint64_t seed) const;
  ferry_status call() const;
  void enqueue() const { require(call()); }
  void verify(uint64_t seed) const;
  void verify_spoiled() const;
  void run(uint64_t seed) const;

 private:
  // A, a B or up.
  struct Operand {
    int number;       // 0 for A
    Problem problem;  // with its own n
    Buffer elements, scales;
  };
  struct Output {
    Frame frame;
    Buffer bias, c;
  };

  void note() const;
  void add_operand(const Problem& problem);
  ferry_dtype dtype_of(const Operand& operand) const;
  ferry_scaling scaling_of(const Operand& operand) const;
  Block block_of(const Operand& operand, int rank) const;
  Frame frame_of(const Operand& operand, int rank) const;
  ferry_scales strides_of(const Operand& operand) const;
  ferry_scales scales_of(const Operand& operand) const;
  const void* elements_of(const Operand& operand) const;

  // These take places in the whole matrix.
  uint8_t element(uint64_t seed, const Operand& operand, int64_t row, int64_t k) const;
  float scale(uint64_t seed, const Operand& operand, int owner, int64_t row, int64_t k) const;
  Bytes framed_elements(uint64_t seed, const Operand& operand, const Block& block,
                        const Frame& frame) const;
  std::vector<float> framed_scales(uint64_t seed, const Operand& operand, int rank) const;
  // Whole rows.
  std::vector<double> dequantised(uint64_t seed, const Operand& operand, const Part& rows) const;
  std::string first_wrong_element(uint64_t seed, size_t pair, const Elements& found) const;

  World& world_;
  Problem problem_;
  Fp8 fp8_;
  std::deque<Operand> operands_;
  std::deque<Output> outputs_;
  std::vector<ferry_gemm_pair> more_pairs_;
  Frame gathered_frame_;
  Buffer gathered_;
};

}  // namespace ferry::conformance
