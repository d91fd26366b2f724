#include "tests/conformance/harness/scaled_gemm.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/half.hpp"

namespace ferry::conformance {
namespace {

constexpr int64_t kSideOfBlock = 128;
constexpr uint8_t kGuardByte = 0x5A;
constexpr float kNoScale = std::numeric_limits<float>::quiet_NaN();

uint8_t nan_in(ferry_dtype dtype) { return dtype == FERRY_E4M3FNUZ ? 0x80 : 0xFF; }

// The suite's own account of the types.
double value_of_fp8(ferry_dtype dtype, uint8_t bits) {
  const int width = dtype == FERRY_E5M2 ? 2 : 3;
  const int bias = dtype == FERRY_E5M2 ? 15 : dtype == FERRY_E4M3FN ? 7 : 8;
  const int exponent = (bits & 0x7F) >> width, mantissa = bits & ((1 << width) - 1);
  const bool finite = dtype == FERRY_E5M2     ? exponent < 31
                      : dtype == FERRY_E4M3FN ? (bits & 0x7F) != 0x7F
                                              : bits != 0x80;
  if (!finite) return kNoScale;
  const int significand = mantissa + (exponent > 0 ? 1 << width : 0);
  return std::ldexp(bits < 0x80 ? significand : -significand, std::max(exponent, 1) - bias - width);
}

// From -2 to 2.
uint8_t small_fp8(ferry_dtype dtype, int value) {
  if (value == 0) return 0;
  const int one = dtype == FERRY_E5M2 ? 0x3C : dtype == FERRY_E4M3FN ? 0x38 : 0x40;
  const int two = one + (dtype == FERRY_E5M2 ? 4 : 8);
  return static_cast<uint8_t>((value < 0 ? 0x80 : 0) | (std::abs(value) == 1 ? one : two));
}

int64_t blocks_in(int64_t length) { return (length + kSideOfBlock - 1) / kSideOfBlock; }

// What a number may be, given the roundings that made it.
struct Bounds {
  double low = 0, high = 0;

  static Bounds around(double value, double error) { return {value - error, value + error}; }
  double middle() const { return (low + high) / 2; }
  double error() const { return (high - low) / 2; }

  Bounds plus(const Bounds& other) const {
    const double slack = 0x1p-23 * (std::abs(middle()) + std::abs(other.middle()));
    return {low + other.low - slack, high + other.high + slack};
  }
  Bounds rounded(ferry_dtype dtype) const {
    return {from_half(dtype, to_half(dtype, low)), from_half(dtype, to_half(dtype, high))};
  }
  bool hold(double value) const {
    return std::isnan(low) ? std::isnan(value) : low <= value && value <= high;
  }
};

Bounds bounds_of_product(const double* a, const double* b, const Part& depth) {
  double sum = 0, size = 0;
  for (int64_t k = depth.first; k < depth.first + depth.count; ++k) {
    sum += a[k] * b[k];
    size += std::abs(a[k] * b[k]);
  }
  return Bounds::around(sum, 0x1p-20 * size);
}

// The slope of silu is at most 1.1. The GPUs' exponentials are approximate, and flush to zero.
Bounds bounds_of_swiglu(const Bounds& gate, const Bounds& up) {
  const double silu = gate.middle() / (1 + std::exp(-gate.middle())), exact = silu * up.middle();
  const double carried =
      1.1 * gate.error() * (std::abs(up.middle()) + up.error()) + std::abs(silu) * up.error();
  return Bounds::around(exact, carried + 0x1p-15 * std::abs(exact) + 0x1p-100);
}

float bias_at(uint64_t seed, size_t pair, int64_t column) {
  return static_cast<float>(static_cast<int>(mix(seed + pair, column) % 9) - 4) / 4;
}

}  // namespace

std::vector<ferry_dtype> fp8_types(World& world) {
  std::vector<ferry_dtype> types;
  for (const ferry_dtype type : {FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2}) {
    const Place a = world.has_passive_peers() ? Place::kDeviceHeap : Place::kOrdinary;
    const ScaledGemm gemm(
        world, {.m = 1, .n = 1, .k = 1, .a = a, .tuning = {.gemm = FERRY_MULTIPLIER_FERRY}},
        {type, type});
    const ferry_status status = gemm.explain();
    if (status == FERRY_ERROR_UNSUPPORTED && !world.owner().is_on_host()) continue;
    require(status);
    types.push_back(type);
  }
  if (types.empty()) skip(ferry_last_error());
  return types;
}

ScaledGemm::ScaledGemm(World& world, Problem problem, Fp8 fp8)
    : world_(world),
      problem_(std::move(problem)),
      fp8_(std::move(fp8)),
      gathered_frame_(output_frame(problem_, problem_.gathered ? problem_.m : 0, problem_.k)),
      gathered_(world, gathered_frame_.elements()) {
  note();
  problem_.tuning.size = sizeof(ferry_tuning);
  if (!problem_.any_mover)
    problem_.tuning.mover = std::max<int32_t>(problem_.tuning.mover, FERRY_MOVER_ENGINE);
  for (int i = 0; i < (problem_.swiglu ? 3 : 2); ++i) add_operand(problem_);
  for (const int64_t n : fp8_.more_n) {
    Problem other = problem_;
    other.n = n;
    other.n_counts.clear();
    add_operand(other);
  }
  for (size_t pair = 0; pair <= fp8_.more_n.size(); ++pair) {
    const Operand& b = operands_[pair + 1];
    const Block c = block_of_c(b.problem, world.ranks(), world.rank());
    const Frame frame = output_frame(problem_, c.rows.count, c.columns.count);
    const int64_t n = block_of(b, world.rank()).rows.count;
    const Output& output =
        outputs_.emplace_back(Output{frame, Buffer(world, n * sizeof(uint16_t)),
                                     Buffer(world, frame.elements() * sizeof(uint16_t))});
    more_pairs_.push_back({.size = sizeof(ferry_gemm_pair),
                           .n = b.problem.n,
                           .b = elements_of(b),
                           .ldb = frame_of(b, world.rank()).ld,
                           .bias = problem_.bias && n > 0 ? output.bias.at() : nullptr,
                           .c = output.c.at(frame.before * sizeof(uint16_t)),
                           .ldc = frame.ld,
                           .b_scales = scales_of(b)});
  }
}

void ScaledGemm::note() const {
  world_.owner().note(fmt::format(
      "{} of types {} and {}, scaled by {} and {}, fast={} order={} data={} pairs={}",
      describe(problem_), +fp8_.a_dtype, +fp8_.b_dtype, +fp8_.a_scaling, +fp8_.b_scaling, fp8_.fast,
      static_cast<int>(fp8_.order), static_cast<int>(fp8_.data), fp8_.more_n.size() + 1));
}

// Outside the heap a buffer ends with its last element, so that a memory checker sees any read past
// it.
void ScaledGemm::add_operand(const Problem& problem) {
  const auto number = static_cast<int>(operands_.size());
  const Place place = number == 0 ? problem.a : Place::kOrdinary;
  Operand& operand = operands_.emplace_back(Operand{number, problem, {world_, 0}, {world_, 0}});
  size_t elements = 0, scales = 0;
  for (int rank = 0; rank < world_.ranks(); ++rank) {
    if (place == Place::kOrdinary && rank != world_.rank()) continue;
    elements = std::max(elements, frame_of(operand, rank).elements());
    scales = std::max(scales, framed_scales(0, operand, rank).size());
  }
  operand.elements = Buffer(world_, elements, place);
  operand.scales = Buffer(world_, scales * sizeof(float), place);
}

ferry_dtype ScaledGemm::dtype_of(const Operand& operand) const {
  return operand.number == 0 ? fp8_.a_dtype : fp8_.b_dtype;
}

ferry_scaling ScaledGemm::scaling_of(const Operand& operand) const {
  return operand.number == 0 ? fp8_.a_scaling : fp8_.b_scaling;
}

Block ScaledGemm::block_of(const Operand& operand, int rank) const {
  return (operand.number == 0 ? block_of_a : block_of_b)(operand.problem, world_.ranks(), rank);
}

// In the heap, a leading dimension must be equal on every rank.
Frame ScaledGemm::frame_of(const Operand& operand, int rank) const {
  const auto [rows, columns] = block_of(operand, rank);
  const bool shared = operand.number == 0 && problem_.a != Place::kOrdinary;
  return {rows.count, columns.count, (shared ? problem_.k : columns.count) + problem_.padding,
          problem_.offset, 0};
}

ferry_scales ScaledGemm::strides_of(const Operand& operand) const {
  ferry_scales scales{.scaling = scaling_of(operand)};
  if (fp8_.order == Fp8::Order::kByColumns) {
    scales.row_stride = 1;
    scales.block_stride =
        ((operand.number == 0 ? problem_.m : blocks_in(operand.problem.n)) + 3) / 4 * 4;
  } else if (fp8_.order == Fp8::Order::kWithGaps) {
    scales.row_stride = 2 * blocks_in(problem_.k) + 1;
    scales.block_stride = 2;
  }
  return scales;
}

ferry_scales ScaledGemm::scales_of(const Operand& operand) const {
  ferry_scales scales = strides_of(operand);
  if (operand.scales.size() > 0) scales.data = reinterpret_cast<const float*>(operand.scales.at());
  return scales;
}

const void* ScaledGemm::elements_of(const Operand& operand) const {
  return operand.elements.size() > static_cast<size_t>(problem_.offset)
             ? operand.elements.at(problem_.offset)
             : nullptr;
}

// Every seventh row of A is zero.
uint8_t ScaledGemm::element(uint64_t seed, const Operand& operand, int64_t row, int64_t k) const {
  const ferry_dtype dtype = dtype_of(operand);
  const bool is_a = operand.number == 0;
  if (fp8_.data == (is_a ? Fp8::Data::kEveryValueInA : Fp8::Data::kEveryValueInB)) {
    const auto bits = static_cast<uint8_t>(row * 37 + k + static_cast<int64_t>(seed));
    return std::isfinite(value_of_fp8(dtype, bits)) ? bits : 0;
  }
  if (fp8_.data >= Fp8::Data::kEveryValueInA)
    return small_fp8(dtype, row % problem_.k == k ? 1 : 0);
  if (fp8_.data == Fp8::Data::kWithNans && row == (is_a ? 1 : 5) && k == problem_.k - 1)
    return nan_in(dtype);
  if (is_a && row % 7 == 3) return 0;
  return small_fp8(dtype,
                   static_cast<int>(mix(8 * seed + operand.number, row * problem_.k + k) % 5) - 2);
}

// Rows differ by many powers of two, as far as C has the range. The spans of one row differ by few,
// or the largest would hide the others' faults.
float ScaledGemm::scale(uint64_t seed, const Operand& operand, int owner, int64_t row,
                        int64_t k) const {
  const ferry_scaling scaling = scaling_of(operand);
  const bool is_a = operand.number == 0;
  if (is_a && scaling != FERRY_SCALING_TENSOR) {
    if (row % 14 == 3) return 0;
    if (fp8_.data == Fp8::Data::kWithNans && row == problem_.m - 1) return kNoScale;
  }
  if (scaling == FERRY_SCALING_TENSOR) row = 0;
  if (scaling == FERRY_SCALING_BLOCKS && !is_a) row /= kSideOfBlock;
  const bool is_wide = problem_.dtype == FERRY_BF16 && !problem_.swiglu && !problem_.bias;
  const int spread = is_wide ? 24 : 1;
  const uint64_t of_row = mix(~(8 * seed + operand.number), row);
  const uint64_t own = mix(of_row, scaling == FERRY_SCALING_BLOCKS ? k / kSideOfBlock : owner);
  const int exponent = static_cast<int>(of_row % (2 * spread + 1) + own % 4) - spread - 4;
  return std::ldexp(1 + static_cast<float>(own >> 41) * 0x1p-23F, exponent);
}

Bytes ScaledGemm::framed_elements(uint64_t seed, const Operand& operand, const Block& block,
                                  const Frame& frame) const {
  Bytes bytes(frame.elements(), frame.after > 0 ? kGuardByte : nan_in(dtype_of(operand)));
  for (int64_t row = 0; row < frame.rows; ++row) {
    for (int64_t k = 0; k < frame.columns; ++k) {
      bytes[frame.index(row, k)] =
          element(seed, operand, block.rows.first + row, block.columns.first + k);
    }
  }
  return bytes;
}

std::vector<float> ScaledGemm::framed_scales(uint64_t seed, const Operand& operand,
                                             int rank) const {
  const auto [rows, columns] = block_of(operand, rank);
  if (rows.count * columns.count == 0) return {};
  const bool is_split =
      operand.number == 0 || sums(problem_.operation) || problem_.operation == FERRY_AG_GEMM;
  const int owner = is_split ? rank : 0;
  ferry_scales strides = strides_of(operand);
  if (strides.scaling == FERRY_SCALING_TENSOR) return {scale(seed, operand, owner, 0, 0)};
  const bool in_blocks = strides.scaling == FERRY_SCALING_BLOCKS;
  const int64_t height = in_blocks && operand.number > 0 ? kSideOfBlock : 1;
  const int64_t blocks = in_blocks ? blocks_in(columns.count) : 1;
  if (strides.row_stride == 0) strides = {.row_stride = blocks, .block_stride = 1};
  std::vector<float> scales;
  for (int64_t i = 0; i * height < rows.count; ++i) {
    for (int64_t j = 0; j < blocks; ++j) {
      const size_t at = i * strides.row_stride + j * strides.block_stride;
      scales.resize(std::max(scales.size(), at + 1), kNoScale);
      scales[at] =
          scale(seed, operand, owner, rows.first + i * height, columns.first + j * kSideOfBlock);
    }
  }
  return scales;
}

std::vector<double> ScaledGemm::dequantised(uint64_t seed, const Operand& operand,
                                            const Part& rows) const {
  std::array<double, 256> table{};
  for (int bits = 0; bits < 256; ++bits)
    table[bits] = value_of_fp8(dtype_of(operand), static_cast<uint8_t>(bits));
  std::vector<double> values(rows.count * problem_.k);
  // Where every rank has all of the matrix, rank 0's scales count.
  for (int owner = world_.ranks() - 1; owner >= 0; --owner) {
    const Block block = block_of(operand, owner);
    const int64_t end = std::min(rows.first + rows.count, block.rows.first + block.rows.count);
    for (int64_t row = std::max(rows.first, block.rows.first); row < end; ++row) {
      double factor = 0;
      for (int64_t k = block.columns.first; k < block.columns.first + block.columns.count; ++k) {
        if (k == block.columns.first || k % kSideOfBlock == 0)
          factor = scale(seed, operand, owner, row, k);
        values[(row - rows.first) * problem_.k + k] =
            table[element(seed, operand, row, k)] * factor;
      }
    }
  }
  return values;
}

ferry_gemm_args ScaledGemm::args() const {
  const Problem& p = problem_;
  const Operand& a = operands_.front();
  const ferry_gemm_pair& first = more_pairs_.front();
  ferry_gemm_args args = args_without_operands(p);
  args.a = elements_of(a);
  args.lda = frame_of(a, world_.rank()).ld;
  args.b = first.b;
  args.ldb = first.ldb;
  args.bias = first.bias;
  args.c = first.c;
  args.ldc = first.ldc;
  args.gathered_a = p.gathered ? gathered_.at(gathered_frame_.before) : nullptr;
  args.ld_gathered = p.gathered ? gathered_frame_.ld : 0;
  args.more_pairs = more_pairs_.data() + 1;
  args.more_pair_count = std::ssize(fp8_.more_n);
  args.a_dtype = fp8_.a_dtype;
  args.b_dtype = fp8_.b_dtype;
  args.a_scales = scales_of(a);
  args.b_scales = first.b_scales;
  args.fast_accumulation = fp8_.fast ? 1 : 0;
  if (!p.swiglu) return args;
  args.up = elements_of(operands_.back());
  args.ld_up = first.ldb;
  args.up_scales = scales_of(operands_.back());
  return args;
}

ferry_status ScaledGemm::explain(ferry_plan_info* plan) const {
  const ferry_gemm_args arguments = args();
  ferry_plan_info unused{sizeof unused};
  return ferry_gemm_explain(world_.get(), &arguments, plan != nullptr ? plan : &unused);
}

void ScaledGemm::load(uint64_t seed) const {
  note();
  for (const Operand& operand : operands_) {
    for (int rank = 0; rank < world_.ranks(); ++rank) {
      const bool own = rank == world_.rank();
      if (!own && (operand.number > 0 || !world_.has_passive_peers())) continue;
      const auto write = [&](const Buffer& buffer, const auto& values) {
        if (values.empty()) return;
        world_.copy(own ? buffer.at() : world_.peer_pointer(buffer.at(), rank), values.data(),
                    std::span(values).size_bytes());
        world_.synchronize();
      };
      write(operand.elements,
            framed_elements(seed, operand, block_of(operand, rank), frame_of(operand, rank)));
      write(operand.scales, framed_scales(seed, operand, rank));
    }
  }
  for (size_t pair = 0; pair < outputs_.size(); ++pair) {
    const Part rows = block_of(operands_[pair + 1], world_.rank()).rows;
    Elements bias(rows.count);
    for (int64_t j = 0; j < rows.count; ++j)
      bias[j] = to_half(problem_.dtype, bias_at(seed, pair, rows.first + j));
    outputs_[pair].bias.write(bias);
    outputs_[pair].c.write(outputs_[pair].frame.blank());
  }
  gathered_.write(Bytes(gathered_.size(), kGuardByte));
}

ferry_status ScaledGemm::call() const {
  const ferry_gemm_args arguments = args();
  return ferry_gemm(world_.get(), &arguments, world_.stream());
}

std::string ScaledGemm::first_wrong_element(uint64_t seed, size_t pair,
                                            const Elements& found) const {
  const Problem& p = problem_;
  const auto [rows, columns] =
      block_of_c(operands_[pair + 1].problem, world_.ranks(), world_.rank());
  const std::vector<double> a = dequantised(seed, operands_.front(), rows);
  const std::vector<double> b = dequantised(seed, operands_[pair + 1], columns);
  const std::vector<double> up = dequantised(seed, operands_.back(), p.swiglu ? columns : Part{});
  std::vector<Part> terms;
  for (int rank = 0; sums(p.operation) && world_.ranks() > 1 && rank < world_.ranks(); ++rank) {
    terms.push_back(block_of(operands_.front(), rank).columns);
  }
  for (int64_t i = 0; i < rows.count; ++i) {
    for (int64_t j = 0; j < columns.count; ++j) {
      const double *left = &a[i * p.k], *right = &b[j * p.k];
      Bounds sum = terms.empty() ? bounds_of_product(left, right, {0, p.k}) : Bounds{};
      for (const Part& term : terms)
        sum = sum.plus(bounds_of_product(left, right, term).rounded(p.dtype));
      if (p.bias) sum = sum.plus(Bounds::around(bias_at(seed, pair, columns.first + j), 0));
      if (p.swiglu) sum = bounds_of_swiglu(sum, bounds_of_product(left, &up[j * p.k], {0, p.k}));
      const float got = from_half(p.dtype, found[outputs_[pair].frame.index(i, j)]);
      if (sum.rounded(p.dtype).hold(got)) continue;
      return fmt::format("with seed {}, C[{}, {}] of pair {} is {}, not {}", seed, rows.first + i,
                         columns.first + j, pair, got, sum.middle());
    }
  }
  return "";
}

void ScaledGemm::verify(uint64_t seed) const {
  note();
  for (size_t pair = 0; pair < outputs_.size(); ++pair) {
    const Elements found = outputs_[pair].c.read<uint16_t>();
    EXPECT_EQ(first_wrong_element(seed, pair, found), "");
    guards_hold("C", outputs_[pair].frame, found);
  }
  const Block all{{0, problem_.m}, {0, problem_.k}};
  EXPECT_TRUE(
      same(gathered_.read(), framed_elements(seed, operands_.front(), all, gathered_frame_)))
      << "in the gathered A, or beside it";
}

void ScaledGemm::verify_spoiled() const {
  const auto spoiled = [](const Frame& frame, auto elements, auto nan) {
    for (int64_t row = 0; row < frame.rows && frame.columns > 0; ++row) {
      std::fill_n(&elements[frame.index(row, 0)], frame.columns, nan);
    }
    return elements;
  };
  for (const Output& output : outputs_) {
    EXPECT_TRUE(output.c.read<uint16_t>() ==
                spoiled(output.frame, output.frame.blank(), uint16_t{0xFFFF}));
  }
  EXPECT_TRUE(same(gathered_.read(), spoiled(gathered_frame_, Bytes(gathered_.size(), kGuardByte),
                                             nan_in(fp8_.a_dtype))));
}

void ScaledGemm::run(uint64_t seed) const {
  load(seed);
  world_.run([&] { enqueue(); });
  verify(seed);
}

}  // namespace ferry::conformance
