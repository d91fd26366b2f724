// The operands of a run, from files or drawn at random.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/ferry/run_command.hpp"
#include "tools/ferry/safetensors.hpp"

namespace ferry::cli {

struct Problem {
  Shape shape;
  std::optional<StoredMatrix> a_file;
  std::optional<StoredMatrix> b_file;
  std::vector<std::string> notes;  // what was decided for the user
  // Whole and dense, once loaded.
  std::vector<uint16_t> a;
  std::vector<uint16_t> b;
};

// Settles shape and type from the options and the files' headers. It allocates nothing large.
Problem define_problem(const RunOptions& options);

void load_operands(Problem& problem, uint64_t seed);

}  // namespace ferry::cli
