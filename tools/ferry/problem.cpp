#include "tools/ferry/problem.hpp"

#include "tools/common/half.hpp"
#include "tools/ferry/failure.hpp"

namespace ferry::cli {
namespace {

int64_t agree(char option, std::optional<int64_t> given, const StoredMatrix& file, int64_t found) {
  if (given && *given != found) {
    fail_usage("-{} is {}, but tensor '{}' is [{}, {}], which makes it {}", option, *given,
               file.name, file.rows, file.columns, found);
  }
  return found;
}

void settle_dimensions(const ShapeOptions& options, Problem& problem) {
  Shape& shape = problem.shape;
  const auto& a = problem.a_file;
  const auto& b = problem.b_file;
  if (a) {
    shape.m = agree('m', options.m, *a, a->rows);
    shape.k = agree('k', options.k, *a, a->columns);
  }
  if (!b) return;
  const bool nk = shape.b_layout == FERRY_LAYOUT_NK;
  const int64_t n = nk ? b->rows : b->columns;
  const int64_t k = nk ? b->columns : b->rows;
  if (a && k != shape.k) {
    fail_usage("the operands' K differ: A is [M={}, K={}], and B is [{}={}, {}={}]{}", shape.m,
               shape.k, nk ? 'N' : 'K', b->rows, nk ? 'K' : 'N', b->columns,
               n == shape.k ? fmt::format("; try --b-layout {}", nk ? "kn" : "nk") : "");
  }
  shape.n = agree('n', options.n, *b, n);
  shape.k = agree('k', options.k, *b, k);
}

void settle_dtype(const ShapeOptions& options, Problem& problem) {
  std::vector<ferry_dtype> stored;
  for (const auto& file : {problem.a_file, problem.b_file}) {
    if (!file) continue;
    if (const auto type = file->dtype()) stored.push_back(*type);
  }
  ferry_dtype& dtype = problem.shape.dtype;
  if (options.dtype.empty() && !stored.empty()) {
    dtype = stored.front();
    if (stored.back() != dtype) {
      fail_usage("A is {} and B is {}; choose one with --dtype", dtype_name(dtype),
                 dtype_name(stored.back()));
    }
  }
  const auto note = [&](char operand, const std::optional<StoredMatrix>& file) {
    if (!file || file->dtype() == dtype) return;
    problem.notes.push_back(fmt::format("{} is stored as {} and was rounded to {}{}.", operand,
                                        file->type_name(), dtype_name(dtype),
                                        options.dtype.empty() ? "; --dtype chooses the type" : ""));
  };
  note('A', problem.a_file);
  note('B', problem.b_file);
}

std::vector<uint16_t> load(const std::optional<StoredMatrix>& file, ferry_dtype dtype,
                           int64_t count, uint64_t seed) {
  if (file) return load_matrix(*file, dtype);
  std::vector<uint16_t> values(count);
  fill_random(dtype, seed, values);
  return values;
}

}  // namespace

Problem define_problem(const RunOptions& options) {
  Problem problem{resolve_shape(options.shape)};
  if (!options.a.empty()) problem.a_file = find_matrix(options.a);
  if (!options.b.empty()) problem.b_file = find_matrix(options.b);
  settle_dimensions(options.shape, problem);
  settle_dtype(options.shape, problem);
  return problem;
}

void load_operands(Problem& problem, uint64_t seed) {
  const Shape& shape = problem.shape;
  problem.a = load(problem.a_file, shape.dtype, shape.m * shape.k, 2 * seed);
  problem.b = load(problem.b_file, shape.dtype, shape.n * shape.k, 2 * seed + 1);
}

}  // namespace ferry::cli
