// The operands of a run, from files or drawn at random.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/common/norm_reference.hpp"
#include "tools/ferry/io/safetensors.hpp"
#include "tools/ferry/options.hpp"

namespace ferry::cli {

// Of an operand that is stored as FP8.
struct StoredScales {
  StoredMatrix matrix;  // that they are for
  ferry_scaling scaling;
  std::optional<StoredMatrix> file;
  float number = 1;  // without a file
};

struct Problem {
  Shape shape;
  std::optional<StoredMatrix> a_file;
  std::optional<StoredMatrix> b_file;
  std::optional<StoredMatrix> up_file;
  std::optional<StoredScales> a_scales, b_scales, up_scales;
  std::vector<std::string> notes;  // what was decided for the user
  // Once loaded. A collective has a row of A for each rank, and no B.
  Matrix a;
  Matrix b;
  Matrix up;  // of SwiGLU
  // Of a norm.
  std::optional<StoredMatrix> residual_file, weight_file;
  NormInputs norm;
};

// In bytes.
struct Footprint {
  double operands;  // whole
  double heap;      // of a rank: its operands and its result
  double saved;     // what --out writes
};

// On the device, a rank's block of an FP8 operand is followed by its scales. These give where they
// start and where both end, for any scaling.
int64_t fp8_scales_offset(const ferry_block& block);
int64_t fp8_bytes(const ferry_block& block);

Footprint footprint_of(const Shape& shape);

// Refuses a run that the host's memory cannot hold. `joined`: under a launcher; `saves`: with
// --out.
void require_memory(const Shape& shape, const LaunchOptions& launch, bool joined, bool saves,
                    size_t workspace_bytes);

// Settles shape and type from the options and the files' headers. It allocates nothing large.
// A launcher's count of ranks overrides the options'.
Problem define_problem(const RunOptions& options, std::optional<int> launched_ranks);

// With passive peers, B has only the part of rank 0.
void load_operands(Problem& problem, uint64_t seed, bool passive_peers = false);

}  // namespace ferry::cli
