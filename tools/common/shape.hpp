// One operation with its sizes, and the part of it that falls to each rank. All that it knows of a
// fused GEMM, it has from the library.
#pragma once

#include <ferry/collective.h>

#include <optional>
#include <string>
#include <vector>

namespace ferry {

inline int64_t area(const ferry_block& block) { return block.rows * block.columns; }

struct Fp8Operand {
  ferry_dtype dtype = FERRY_E4M3FN;
  ferry_scaling scaling = FERRY_SCALING_ROWS;
};

struct Fp8Operands {
  Fp8Operand a, b;
  bool fast_accumulation = false;
};

// Within the library's limits, and with the defaults filled in.
struct Shape {
  int ranks = 2;
  // A collective's input on each rank has m x n elements, and k is unused.
  int64_t m = 1024;
  int64_t n = 1024;
  int64_t k = 1024;
  ferry_dtype dtype = FERRY_BF16;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  ferry_tuning tuning = {sizeof(ferry_tuning)};
  ferry_gemm_operation gemm = FERRY_AG_GEMM;
  std::optional<ferry_collective_operation> collective;  // if given, in place of `gemm`
  bool swiglu = false;                                   // B is the gate, and up has its shape
  std::optional<ferry_norm> norm;           // its options; its rows are the m of n elements
  std::optional<Fp8Operands> fp8;           // `dtype` is then that of C
  std::vector<int64_t> n_counts, k_counts;  // if the split is not the even one

  // Splits N and K only between blocks of scales, if there are any. Call it once the sizes are set.
  void keep_blocks_whole();

  // The command's spelling, in which the library's NAME-k is NAME with --shard k.
  std::string name() const;
  std::string title() const;  // "ag-gemm --shard k, M=1 N=2 K=3"

  // With no data. They point to this shape's tuning, counts and norm.
  ferry_gemm_args gemm_args() const;
  ferry_collective_args collective_args() const;
  size_t workspace_bytes() const;

  // A rank's call. A, B and a C that moves have rank 0's leading dimensions, as peers require.
  ferry_gemm_args gemm_args(int rank, const void* a, const void* b, void* c,
                            const ferry_tuning* own_tuning) const;

  ferry_gemm_operation_info info() const;  // of `gemm`
  bool moves_a() const { return !collective && info().moves_a != 0; }
  bool sums() const;
  ferry_dtype input_dtype() const { return fp8 ? fp8->a.dtype : dtype; }
  ferry_dtype output_dtype() const;
  std::string types() const;  // "bf16", or "e4m3fn by rows x e4m3fn by rows to bf16"
  bool replicated() const;    // every rank ends with the whole result

  // B is as it is stored. Rank 0's are the largest.
  ferry_gemm_blocks blocks(int rank) const;
  // What the GEMM of `multiplier` reads of the A of `owner`, or else makes of its C.
  ferry_block shared(int owner, int multiplier = 0) const;

  // Of a collective, in elements.
  int64_t input_length() const { return m * n; }
  int64_t result_length(int rank) const;  // rank 0's is the longest
  int64_t count() const;                  // as ferry_collective_args has it

  // Between all ranks together, for a call in this form.
  double bytes_moved(int32_t form) const;
};

// The default shape of each fused GEMM, by ferry_gemm_operation.
std::vector<Shape> every_gemm();

// By the library's name for it.
std::optional<ferry_gemm_operation> find_gemm(std::string_view name);

}  // namespace ferry
