#include "tools/common/shape.hpp"

#include <algorithm>

#include "kernels/common/scales.hpp"
#include "runtime/plan/names.hpp"
#include "tools/common/failure.hpp"
#include "tools/common/norm_reference.hpp"

namespace ferry {

std::vector<Shape> every_gemm() {
  std::vector<Shape> shapes(ferry_gemm_operation_count());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i].gemm = static_cast<ferry_gemm_operation>(i);
  return shapes;
}

std::optional<ferry_gemm_operation> find_gemm(std::string_view name) {
  for (const Shape& shape : every_gemm()) {
    if (shape.info().name == name) return shape.gemm;
  }
  return std::nullopt;
}

ferry_gemm_operation_info Shape::info() const {
  ferry_gemm_operation_info found{sizeof found};
  check(ferry_gemm_operation_get_info(gemm, &found));
  return found;
}

std::string Shape::name() const {
  const std::string full = collective ? kCollectiveNames.at(*collective) : info().name;
  return full.ends_with("-k") ? full.substr(0, full.size() - 2) : full;
}

std::string Shape::title() const {
  if (norm) {
    return fmt::format("{} with {}{}{}, M={} N={}{}", name(),
                       norm->unit_offset != 0 ? "Gemma's RMSNorm" : "RMSNorm",
                       norm->quantize != 0 ? " to " : "",
                       norm->quantize != 0 ? dtype_name(output_dtype()) : "", m, n,
                       collective ? "" : fmt::format(" K={}", k));
  }
  if (collective) {
    return fmt::format("{}, {} element{} from each rank", name(), input_length(),
                       input_length() == 1 ? "" : "s");
  }
  return fmt::format("{}{}{}, M={} N={} K={}", name(), name() == info().name ? "" : " --shard k",
                     swiglu ? " --swiglu" : "", m, n, k);
}

std::string Shape::types() const {
  if (!fp8) return dtype_name(dtype);
  const auto describe = [](const Fp8Operand& operand) {
    return fmt::format("{} by {}", dtype_name(operand.dtype), kScalingNames.at(operand.scaling));
  };
  return fmt::format("{} x {} to {}{}", describe(fp8->a), describe(fp8->b), dtype_name(dtype),
                     fp8->fast_accumulation ? " with fast accumulation" : "");
}

void Shape::keep_blocks_whole() {
  const auto counts_of = [&](int64_t total, bool in_blocks) {
    std::vector<int64_t> counts(in_blocks ? ranks : 0);
    const int64_t blocks = ceil_div<int64_t>(total, kScaleBlock);
    for (int rank = 0; rank < std::ssize(counts); ++rank) {
      counts[rank] = std::min(total, ferry_split(blocks, ranks, rank, nullptr) * kScaleBlock);
      total -= counts[rank];
    }
    return counts;
  };
  const bool of_a = fp8 && fp8->a.scaling == FERRY_SCALING_BLOCKS;
  const bool of_b = fp8 && fp8->b.scaling == FERRY_SCALING_BLOCKS;
  n_counts = counts_of(n, of_b && info().b_split == FERRY_DIMENSION_N);
  k_counts = counts_of(k, (of_a && info().a_split == FERRY_DIMENSION_K) || (of_b && sums()));
}

ferry_gemm_args Shape::gemm_args() const {
  const Fp8Operands own = fp8.value_or(Fp8Operands{{FERRY_BF16, {}}, {FERRY_BF16, {}}});
  return {.size = sizeof(ferry_gemm_args),
          .operation = gemm,
          .m = m,
          .n = n,
          .k = k,
          .n_counts = n_counts.empty() ? nullptr : n_counts.data(),
          .k_counts = k_counts.empty() ? nullptr : k_counts.data(),
          .dtype = dtype,
          .b_layout = b_layout,
          .tuning = &tuning,
          .activation = swiglu ? FERRY_ACTIVATION_SWIGLU : FERRY_ACTIVATION_NONE,
          .a_dtype = own.a.dtype,
          .b_dtype = own.b.dtype,
          .a_scales = {.scaling = own.a.scaling},
          .b_scales = {.scaling = own.b.scaling},
          .up_scales = {.scaling = swiglu ? own.b.scaling : FERRY_SCALING_TENSOR},
          .fast_accumulation = own.fast_accumulation ? 1 : 0,
          .norm = norm ? &*norm : nullptr};
}

ferry_gemm_args Shape::gemm_args(int rank, const void* a, const void* b, void* c,
                                 const ferry_tuning* own_tuning) const {
  ferry_gemm_args args = gemm_args();
  args.a = a;
  args.lda = blocks(0).a.columns;
  args.b = b;
  args.ldb = blocks(0).b.columns;
  args.c = c;
  args.ldc = blocks(moves_a() ? rank : 0).c.columns;
  args.tuning = own_tuning;
  return args;
}

ferry_collective_args Shape::collective_args() const {
  return {.size = sizeof(ferry_collective_args),
          .operation = collective.value_or(FERRY_ALL_GATHER),
          .dtype = dtype,
          .count = count(),
          .row_length = norm ? n : 0,
          .tuning = &tuning,
          .norm = norm ? &*norm : nullptr};
}

size_t Shape::workspace_bytes() const {
  const ferry_collective_args plain = collective_args();
  const ferry_gemm_args fused = gemm_args();
  size_t bytes = 0;
  check(collective ? ferry_collective_workspace(&plain, ranks, &bytes)
                   : ferry_gemm_workspace(&fused, ranks, &bytes));
  return bytes;
}

bool Shape::sums() const {
  if (collective) return collective == FERRY_ALL_REDUCE || collective == FERRY_REDUCE_SCATTER;
  return info().sums != 0;
}

ferry_dtype Shape::output_dtype() const {
  return norm && norm->quantize != 0 ? static_cast<ferry_dtype>(norm->quantize) : dtype;
}

bool Shape::replicated() const {
  if (collective) return collective == FERRY_ALL_GATHER || collective == FERRY_ALL_REDUCE;
  return info().c_split == FERRY_DIMENSION_NONE;
}

ferry_gemm_blocks Shape::blocks(int rank) const {
  const ferry_gemm_args args = gemm_args();
  ferry_gemm_blocks own{sizeof own};
  check(ferry_gemm_get_blocks(&args, ranks, rank, &own));
  if (b_layout == FERRY_LAYOUT_KN) own.b = {own.b.column, own.b.columns, own.b.row, own.b.rows};
  return own;
}

ferry_block Shape::shared(int owner, int multiplier) const {
  const ferry_block held = moves_a() ? blocks(owner).a : blocks(owner).c;
  ferry_block used = blocks(multiplier).product;
  if (moves_a()) used = {used.row, used.rows, 0, k};
  const int64_t row = std::max(held.row, used.row);
  const int64_t column = std::max(held.column, used.column);
  const int64_t rows = std::min(held.row + held.rows, used.row + used.rows) - row;
  const int64_t columns = std::min(held.column + held.columns, used.column + used.columns) - column;
  return {row, std::max<int64_t>(rows, 0), column, std::max<int64_t>(columns, 0)};
}

int64_t Shape::result_length(int rank) const {
  if (replicated()) return count();
  const int64_t own = ferry_split(count(), ranks, rank, nullptr);
  return collective == FERRY_ALL_TO_ALL ? ranks * own : own;
}

int64_t Shape::count() const {
  return input_length() * (collective == FERRY_ALL_GATHER ? ranks : 1);
}

double Shape::bytes_moved(int32_t form) const {
  const auto width = static_cast<double>(Elements::width_of(dtype));
  if (collective || sums()) {
    int times = 1;
    if (sums() && replicated()) times = form == FERRY_FORM_ONE_STAGE ? ranks : 2;
    double bytes = width * static_cast<double>(collective ? count() : m * n) * times;
    // Where each rank normalises its own rows, they are gathered beside the total.
    if (norm && form == (collective ? FERRY_FORM_ENGINE : FERRY_FORM_TWO_STAGE)) {
      bytes += norm->quantize != 0 ? static_cast<double>(m * (n + sizeof(float)))
                                   : width * static_cast<double>(m * n);
    }
    return bytes * (ranks - 1);
  }
  double elements = 0, scales = 0;
  for (int owner = 0; owner < ranks; ++owner) {
    for (int peer = 0; peer < ranks; ++peer) {
      const ferry_block block = shared(owner, peer);
      if (peer == owner || area(block) == 0) continue;
      elements += static_cast<double>(area(block));
      if (!fp8 || !moves_a()) continue;
      const bool in_blocks = fp8->a.scaling == FERRY_SCALING_BLOCKS;
      scales += static_cast<double>(
          block.rows * (in_blocks ? ceil_div<int64_t>(block.columns, kScaleBlock) : 1));
    }
  }
  return (fp8 && moves_a() ? 1 : width) * elements + sizeof(float) * scales;
}

}  // namespace ferry
