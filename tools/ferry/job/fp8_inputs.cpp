#include "tools/ferry/job/fp8_inputs.hpp"

#include <charconv>
#include <cmath>

#include "kernels/common/scales.hpp"
#include "runtime/plan/names.hpp"
#include "tools/common/failure.hpp"
#include "tools/common/quantise.hpp"
#include "tools/ferry/io/text.hpp"

namespace ferry::cli {
namespace {

ferry_scaling scaling_of(const StoredMatrix& matrix, const StoredMatrix& scales, int64_t height) {
  const auto has = [&](int64_t rows, int64_t columns) {
    return scales.rows == rows && scales.columns == columns;
  };
  const int64_t down = ceil_div(matrix.rows, height),
                across = ceil_div<int64_t>(matrix.columns, kScaleBlock);
  if (has(1, 1)) return FERRY_SCALING_TENSOR;
  if (has(matrix.rows, 1)) return FERRY_SCALING_ROWS;
  if (has(down, across)) return FERRY_SCALING_BLOCKS;
  fail_usage(
      "tensor '{}' is [{}, {}], so its scales must be one, or [{}, 1] for rows, or [{}, {}] for "
      "blocks of {} x {}; but '{}' is [{}, {}]",
      matrix.name, matrix.rows, matrix.columns, matrix.rows, down, across, height, kScaleBlock,
      scales.name, scales.rows, scales.columns);
}

// `given` is the value of `option`. An operand that is not stored as FP8 has no stored scales.
std::optional<StoredScales> find_scales_of(const std::optional<StoredMatrix>& file,
                                           const char* option, const std::string& given,
                                           int64_t height) {
  if (!file || !file->is_fp8()) {
    if (!given.empty()) fail_usage("{} is for a matrix that is stored as FP8", option);
    return std::nullopt;
  }
  double number = 0;
  const char* const end = given.data() + given.size();
  if (const auto read = std::from_chars(given.data(), end, number);
      read.ec == std::errc() && read.ptr == end) {
    const auto scale = static_cast<float>(number);
    if (!std::isfinite(scale)) fail_usage("{} is {}; it must be finite in fp32", option, given);
    return StoredScales{*file, FERRY_SCALING_TENSOR, std::nullopt, scale};
  }
  const StoredMatrix scales =
      given.empty() ? find_scales_beside(*file, option) : find_scales(given);
  return StoredScales{*file, scaling_of(*file, scales, height), scales};
}

// What a stored operand decides, or must agree with.
void adopt(const char* operand, const StoredScales& scales, bool type_is_set, bool scaling_is_set,
           Fp8Operand& own, Problem& problem) {
  const ferry_dtype stored = scales.matrix.dtype().value_or(FERRY_F32);
  if (!type_is_set) own.dtype = stored;
  if (stored == FERRY_E4M3FN && own.dtype == FERRY_E4M3FNUZ) {
    problem.notes.push_back(fmt::format(
        "{} is stored as e4m3fn. It keeps its values as e4m3fnuz, with doubled scales.", operand));
  } else if (stored != own.dtype) {
    fail_usage("{} is stored as {}, which cannot become {} without rounding it again", operand,
               dtype_name(stored), dtype_name(own.dtype));
  }
  if (scaling_is_set && own.scaling != scales.scaling) {
    fail_usage("the scaling of {} must be {}, but its stored scales have {}", operand,
               kScalingNames.at(own.scaling), kScalingNames.at(scales.scaling));
  }
  own.scaling = scales.scaling;
  if (scales.file) {
    problem.notes.push_back(
        fmt::format("{} has the scales '{}'.", operand, one_line(scales.file->name)));
  }
}

Matrix load_fp8(const std::optional<StoredMatrix>& file, const std::optional<StoredScales>& stored,
                const Fp8Operand& own, std::array<int64_t, 3> size, uint64_t seed) {
  const auto [rows, columns, height] = size;
  MatrixScales scales = scales_for(rows, columns, own.scaling, height);
  if (!file) return random_fp8(own.dtype, rows, columns, std::move(scales), seed);
  if (!stored) return quantise(load_matrix(*file, FERRY_F32), own.dtype, std::move(scales));

  Matrix matrix = load_matrix(*file, file->dtype().value_or(FERRY_F32));
  scales.values[0] = stored->number;
  if (stored->file) {
    const Elements values = load_matrix(*stored->file, FERRY_F32).values;
    for (int64_t i = 0; i < values.size(); ++i) scales.values.at(i) = values.get(i);
  }
  matrix.scales = std::move(scales);
  if (matrix.values.dtype() != own.dtype) make_fnuz(matrix);
  return matrix;
}

}  // namespace

void settle_fp8(const RunOptions& options, Problem& problem) {
  Shape& shape = problem.shape;
  const ShapeOptions& given = options.shape;
  for (const auto& file : {problem.residual_file, problem.weight_file,
                           shape.collective ? problem.a_file : std::nullopt}) {
    if (!file || !file->is_fp8()) continue;
    fail_usage("tensor '{}' is {}, and only a GEMM's operands may be FP8", file->name,
               file->type_name());
  }
  const auto& a = problem.a_scales =
      find_scales_of(problem.a_file, "--a-scale", options.a_scale, 1);
  const auto& b = problem.b_scales =
      find_scales_of(problem.b_file, "--b-scale", options.b_scale, kScaleBlock);
  const auto& up = problem.up_scales =
      find_scales_of(problem.up_file, "--up-scale", options.up_scale, kScaleBlock);
  if (!shape.fp8 && !a && !b && !up) return require_no_fp8_options(given);

  // One word for both operands gives way to what is stored. A second word does not.
  Fp8Operands& fp8 = shape.fp8.emplace(read_fp8_options(given, shape));
  const bool typed = !given.fp8.empty(), scaled = !given.scaling.empty();
  const bool both_scaled = given.scaling.find(',') != std::string::npos;
  if (a) adopt("A", *a, typed, both_scaled, fp8.a, problem);
  if (b) adopt("B", *b, typed, both_scaled, fp8.b, problem);
  if (up) adopt("Up", *up, typed || b, both_scaled || b, fp8.b, problem);
  // An operand that nothing has decided follows the other.
  if (a.has_value() != (b || up)) {
    const Fp8Operand& stored = a ? fp8.a : fp8.b;
    Fp8Operand& other = a ? fp8.b : fp8.a;
    if (!typed) other.dtype = stored.dtype == FERRY_E5M2 ? FERRY_E4M3FN : stored.dtype;
    if (!scaled) other.scaling = stored.scaling;
  }
  const auto note = [&](const char* operand, const auto& file, const Fp8Operand& own) {
    if (!file || file->is_fp8()) return;
    problem.notes.push_back(fmt::format("{} is stored as {} and was quantised to {}.", operand,
                                        file->type_name(), dtype_name(own.dtype)));
  };
  note("A", problem.a_file, fp8.a);
  note("B", problem.b_file, fp8.b);
  note("Up", problem.up_file, fp8.b);
  shape.keep_blocks_whole();
}

void load_fp8_operands(Problem& problem, int64_t n, uint64_t seed) {
  const Shape& shape = problem.shape;
  const Fp8Operands fp8 = shape.fp8.value_or(Fp8Operands{});
  const std::array<int64_t, 3> of_b{n, shape.k, kScaleBlock};
  problem.a = load_fp8(problem.a_file, problem.a_scales, fp8.a, {shape.m, shape.k, 1}, 2 * seed);
  problem.b = load_fp8(problem.b_file, problem.b_scales, fp8.b, of_b, 2 * seed + 1);
  if (shape.swiglu) {
    problem.up = load_fp8(problem.up_file, problem.up_scales, fp8.b, of_b, ~(2 * seed));
  }
}

}  // namespace ferry::cli
