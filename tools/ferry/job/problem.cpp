#include "tools/ferry/job/problem.hpp"

#include <filesystem>

#include "kernels/common/scales.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/failure.hpp"
#include "tools/common/norm_arrays.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/job/fp8_inputs.hpp"
#include "tools/ferry/job/memory_limit.hpp"

namespace ferry::cli {
namespace {

int64_t agree(char option, std::optional<int64_t> given, const StoredMatrix& file, int64_t found) {
  if (given && *given != found) {
    fail_usage("-{} is {}, but tensor '{}' is [{}, {}], which makes it {}", option, *given,
               file.name, file.rows, file.columns, found);
  }
  return found;
}

void settle_gemm(const ShapeOptions& options, Problem& problem) {
  Shape& shape = problem.shape;
  const auto& a = problem.a_file;
  const auto& up = problem.up_file;
  const auto& b = problem.b_file ? problem.b_file : up;
  if (up && b && (up->rows != b->rows || up->columns != b->columns)) {
    fail_usage("the gate, which is B, is [{}, {}], but up is [{}, {}]", b->rows, b->columns,
               up->rows, up->columns);
  }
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

void settle_collective(const ShapeOptions& options, std::optional<int> launched_ranks,
                       Problem& problem) {
  Shape& shape = problem.shape;
  if (options.n && options.k) {
    problem.notes.emplace_back("-k was not used: a rank's input to a collective is M x N.");
  }
  if (!problem.a_file) return;
  const StoredMatrix& a = *problem.a_file;
  const std::string rows = fmt::format("tensor '{}' is [{}, {}], and each row is one rank's input",
                                       a.name, a.rows, a.columns);
  if (a.rows > FERRY_MAX_RANKS) fail_usage("{}; the limit is {} ranks", rows, FERRY_MAX_RANKS);
  if ((launched_ranks || options.ranks) && shape.ranks != a.rows) {
    fail_usage("{} {}, but {}", launched_ranks ? "the launcher's count of ranks is" : "--ranks is",
               shape.ranks, rows);
  }
  if ((options.m || options.n || options.k) && shape.input_length() != a.columns) {
    fail_usage("the sizes give each rank {} x {} elements, but {}", shape.m, shape.n, rows);
  }
  shape.ranks = static_cast<int>(a.rows);
  if (shape.norm && (options.m || options.n || options.k)) return;
  shape.m = 1;
  shape.n = a.columns;
}

void find_norm_inputs(const RunOptions& options, Problem& problem) {
  const Shape& shape = problem.shape;
  const auto find = [&](const char* option, const std::string& spec, int64_t rows) {
    if (spec.empty()) return std::optional<StoredMatrix>();
    if (!shape.norm) fail_usage("{} is for a norm; add --norm rms", option);
    const StoredMatrix file = find_matrix(spec, true);
    if (file.rows != rows || file.columns != shape.n) {
      fail_usage("{} must be [{}, {}], but tensor '{}' is [{}, {}]", option, rows, shape.n,
                 file.name, file.rows, file.columns);
    }
    return std::optional(file);
  };
  problem.residual_file = find("--residual", options.residual, shape.m);
  problem.weight_file = find("--weight", options.weight, 1);
}

void settle_dtype(const ShapeOptions& options, Problem& problem) {
  std::vector<ferry_dtype> stored;
  for (const auto& file : {problem.a_file, problem.b_file ? problem.b_file : problem.up_file}) {
    if (!file || file->is_fp8()) continue;
    const ferry_dtype type = file->dtype().value_or(FERRY_F32);
    if (type != FERRY_F32 || problem.shape.collective) stored.push_back(type);
  }
  ferry_dtype& dtype = problem.shape.dtype;
  if (options.dtype.empty() && !stored.empty()) {
    dtype = stored.front();
    if (stored.back() != dtype) {
      fail_usage("A is {} and B is {}; choose one with --dtype", dtype_name(dtype),
                 dtype_name(stored.back()));
    }
  }
  const auto note = [&](const char* operand, const std::optional<StoredMatrix>& file) {
    if (!file || file->dtype() == dtype) return;
    const bool widened = dtype == FERRY_F32 && file->dtype();
    problem.notes.push_back(fmt::format("{} is stored as {} and was {} to {}{}.", operand,
                                        file->type_name(), widened ? "widened" : "rounded",
                                        dtype_name(dtype),
                                        options.dtype.empty() ? "; --dtype chooses the type" : ""));
  };
  if (!problem.shape.fp8) {
    note("A", problem.a_file);
    note("B", problem.b_file);
    note("Up", problem.up_file);
  }
  note("The residual", problem.residual_file);
  note("The weight", problem.weight_file);
}

Matrix load(const std::optional<StoredMatrix>& file, ferry_dtype dtype, int64_t rows,
            int64_t columns, uint64_t seed) {
  if (file) return load_matrix(*file, dtype);
  return Matrix::random(dtype, rows, columns, seed);
}

bool may_use_gpu(const std::string& backend) {
  if (backend != "auto") return backend != "host";
  std::error_code error;
  return std::filesystem::exists("/dev/kfd", error) ||
         std::filesystem::exists("/dev/nvidiactl", error) ||
         std::filesystem::exists("/dev/dxg", error);
}

}  // namespace

int64_t fp8_scales_offset(const ferry_block& block) { return round_up<int64_t>(area(block), 256); }

int64_t fp8_bytes(const ferry_block& block) {
  const int64_t scales = block.rows * ceil_div<int64_t>(block.columns, kScaleBlock);
  return fp8_scales_offset(block) + round_up<int64_t>(scales * int64_t{sizeof(float)}, 256);
}

Footprint footprint_of(const Shape& shape) {
  const auto bytes = [&](int64_t count) {
    return static_cast<double>(count * Elements::width_of(shape.dtype));
  };
  if (shape.norm) {
    Shape plain = shape;
    plain.norm.reset();
    const Footprint rest = footprint_of(plain);
    const double rows = bytes(shape.m * shape.n);
    const auto arrays =
        static_cast<double>(NormArrays::heap_bytes(shape.dtype, shape.m * shape.n, shape.n));
    return {rest.operands + rows, rest.heap + arrays, rows};
  }
  if (shape.collective) {
    const double input = bytes(shape.input_length());
    const double result = bytes(shape.result_length(0));
    return {input * shape.ranks, input + result, result * shape.ranks};
  }
  const ferry_gemm_blocks largest = shape.blocks(0);
  const int64_t bs = shape.swiglu ? 2 : 1;
  const auto operand = [&](const ferry_block& block) {
    return shape.fp8 ? static_cast<double>(fp8_bytes(block)) : bytes(area(block));
  };
  const auto bs_of = [&](const ferry_block& block) {
    return static_cast<double>(bs) * operand(block);
  };
  return {operand({0, shape.m, 0, shape.k}) + bs_of({0, shape.n, 0, shape.k}),
          operand(largest.a) + bs_of(largest.b) + bytes(area(largest.c)), bytes(shape.m * shape.n)};
}

// A GPU's memory is left to the library, which knows how much there is.
void require_memory(const Shape& shape, const LaunchOptions& launch, bool joined, bool saves,
                    size_t workspace_bytes) {
  const Footprint bytes = footprint_of(shape);
  // Beside the operands, a rank holds its result, and for a while a shard or a second result.
  double needed = bytes.operands * (joined ? shape.ranks : 1) + 2 * bytes.heap * shape.ranks;
  if (saves) needed += 2 * bytes.saved;
  if (!may_use_gpu(launch.backend)) {
    needed += (bytes.heap + static_cast<double>(workspace_bytes)) * shape.ranks;
  }
  const double limit = memory_limit();
  if (needed > limit) {
    fail_usage("{}, on {} ranks, is too large: it needs at least {} of memory, and there is {}",
               shape.title(), shape.ranks, format_bytes(needed), format_bytes(limit));
  }
}

Problem define_problem(const RunOptions& options, std::optional<int> launched_ranks) {
  Problem problem{resolve_shape(options.shape)};
  Shape& shape = problem.shape;
  shape.ranks = launched_ranks.value_or(shape.ranks);
  if (shape.collective && !options.b.empty()) {
    fail_usage("--b is for a GEMM, and {} has none", shape.name());
  }
  if (!options.a.empty()) problem.a_file = find_matrix(options.a);
  if (!options.b.empty()) problem.b_file = find_matrix(options.b);
  if (!options.up.empty()) {
    if (!shape.swiglu) fail_usage("--up needs --swiglu");
    problem.up_file = find_matrix(options.up);
  }
  if (shape.collective) {
    settle_collective(options.shape, launched_ranks, problem);
  } else {
    settle_gemm(options.shape, problem);
  }
  find_norm_inputs(options, problem);
  settle_fp8(options, problem);
  settle_dtype(options.shape, problem);
  if (shape.collective && !options.out.empty() &&
      shape.result_length(0) != shape.result_length(shape.ranks - 1)) {
    problem.notes.push_back(fmt::format(
        "From row {} on, the results have {} elements, and the rows of c are filled up with zeros.",
        shape.count() % shape.ranks, shape.result_length(shape.ranks - 1)));
  }
  return problem;
}

void load_operands(Problem& problem, uint64_t seed, bool passive_peers) {
  const Shape& shape = problem.shape;
  if (shape.norm) {
    problem.norm = {load(problem.residual_file, shape.dtype, shape.m, shape.n, ~(2 * seed)).values,
                    load(problem.weight_file, shape.dtype, 1, shape.n, ~(2 * seed + 1)).values};
  }
  if (shape.collective) {
    problem.a = load(problem.a_file, shape.dtype, shape.ranks, shape.input_length(), 2 * seed);
    return;
  }
  const bool nk = shape.b_layout == FERRY_LAYOUT_NK;
  const int64_t n = passive_peers ? shape.blocks(0).product.columns : shape.n;
  if (shape.fp8) return load_fp8_operands(problem, n, seed);
  problem.a = load(problem.a_file, shape.dtype, shape.m, shape.k, 2 * seed);
  problem.b = load(problem.b_file, shape.dtype, nk ? n : shape.k, nk ? shape.k : n, 2 * seed + 1);
  if (shape.swiglu) problem.up = load(problem.up_file, shape.dtype, n, shape.k, ~(2 * seed));
}

}  // namespace ferry::cli
