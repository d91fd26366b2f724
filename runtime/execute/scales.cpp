#include "runtime/execute/scales.hpp"

#include "base/error.hpp"

namespace ferry {
namespace {

constexpr int64_t kBytesOfAScale = sizeof(float);

struct ScaleCounts {
  int64_t rows, blocks;

  int64_t bytes(const Scales& strides) const {
    if (rows * blocks == 0) return 0;
    return ((rows - 1) * strides.row_stride + (blocks - 1) * strides.span_stride + 1) *
           kBytesOfAScale;
  }
};

ScaleCounts counts_of(int64_t scaling, const Rect& block, int64_t rows_per_scale) {
  if (block.area() == 0) return {0, 0};
  if (scaling == FERRY_SCALING_TENSOR) return {1, 1};
  if (scaling == FERRY_SCALING_ROWS) return {block.rows, 1};
  return {ceil_div(block.rows, rows_per_scale), ceil_div<int64_t>(block.columns, kScaleBlock)};
}

bool is_dense(const ferry_scales& given) {
  return given.scaling != FERRY_SCALING_TENSOR && given.row_stride == 0 && given.block_stride == 0;
}

Scales strides_of(const ferry_scales& given, const ScaleCounts& counts) {
  const bool in_blocks = given.scaling == FERRY_SCALING_BLOCKS;
  if (given.scaling == FERRY_SCALING_TENSOR) return {};
  if (is_dense(given)) {
    return {nullptr, static_cast<int32_t>(in_blocks ? counts.blocks : 1), in_blocks ? 1 : 0};
  }
  return {nullptr, static_cast<int32_t>(given.row_stride),
          static_cast<int32_t>(in_blocks ? given.block_stride : 0)};
}

// Runs along the shorter stride, where the longer keeps them apart.
Footprint footprint_of_scales(const Scales& scales, const ScaleCounts& counts) {
  const auto start = reinterpret_cast<uintptr_t>(scales.data);
  const bool by_rows = counts.blocks == 1 || scales.row_stride > scales.span_stride;
  const ScaleCounts run = by_rows ? ScaleCounts{1, counts.blocks} : ScaleCounts{counts.rows, 1};
  const auto width = static_cast<uint64_t>(run.bytes(scales));
  const auto pitch =
      static_cast<uint64_t>((by_rows ? scales.row_stride : scales.span_stride) * kBytesOfAScale);
  const auto runs = static_cast<uint64_t>(by_rows ? counts.rows : counts.blocks);
  const auto all = static_cast<uint64_t>(counts.bytes(scales));
  return width <= pitch ? Footprint{start, runs, width, pitch} : Footprint{start, 1, all, all};
}

}  // namespace

GivenScales read_scales(const World& world, const ferry_scales& given, ferry_scaling scaling,
                        const Rect& block, int64_t rows_per_scale, const char* name) {
  if (given.scaling != scaling) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}.scaling is {}, but that of b_scales is {}", name,
         given.scaling, static_cast<int>(scaling));
  }
  const auto require_stride = [&](int64_t stride, const char* field) {
    if (stride >= 0 && stride <= FERRY_MAX_DIMENSION) return;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}.{} is {}; it must be from 0 to {}", name, field, stride,
         FERRY_MAX_DIMENSION);
  };
  require_stride(given.row_stride, "row_stride");
  require_stride(given.block_stride, "block_stride");
  const ScaleCounts counts = counts_of(given.scaling, block, rows_per_scale);
  GivenScales found{name, scaling, strides_of(given, counts), is_dense(given)};
  if (block.area() == 0) return found;
  if (given.data == nullptr) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{}.data is null, but FP8 operands need scales", name);
  }
  require_aligned(given.data, kBytesOfAScale, name);
  found.scales.data =
      static_cast<const float*>(world.resolve(given.data, counts.bytes(found.scales), name));
  found.footprint = footprint_of_scales(found.scales, counts);
  return found;
}

void require_no_scales(const ferry_scales& given, const char* name) {
  if (given.data == nullptr) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is given, but no FP8 operand goes with it", name);
}

Buffer buffer_of_a_scales(const World& world, const ferry_scales& given, const GivenScales& own,
                          GemmProblem& problem) {
  Buffer buffer{const_cast<float*>(own.scales.data), own.scales.span_stride, {}, own.name, true};
  const bool passive = problem.passive_peers;
  const int64_t rows = passive && problem.op().a == FERRY_DIMENSION_M
                           ? problem.m.largest()
                           : problem.a_of(problem.rank).rows;
  problem.scales_suit =
      own.scales.row_stride == 1 &&
      (given.scaling == FERRY_SCALING_ROWS || (!own.dense && own.scales.span_stride >= rows));
  if (!passive) return buffer;

  buffer.location = world.heap.locate(given.data);
  if (!buffer.location) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "with passive peers, {} must be in the heap", own.name);
  }
  for (int rank = 0; rank < problem.ranks; ++rank) {
    const ScaleCounts counts = counts_of(given.scaling, problem.a_of(rank), 1);
    if (!world.heap.allocator(buffer.location->memory)
             .holds(buffer.location->offset, counts.bytes(strides_of(given, counts)))) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "the heap block of {} is too small for rank {}'s part",
           own.name, rank);
    }
  }
  return buffer;
}

SpreadScalesArgs arguments_of_spread(const Plan& plan, std::span<const StreamStep> steps,
                                     const Addresses& addresses, const GivenScales& given) {
  const ScaleLayout& layout = *plan.a_scales;
  // As [rows of A, spans].
  const auto upright = [&](const Rect& rect) {
    return layout.row_major ? rect : Rect{rect.column, rect.columns, rect.row, rect.rows};
  };
  SpreadScalesArgs args{};
  for (const StreamStep& step : steps) {
    const auto* copy = std::get_if<CopyStep>(&step);
    if (copy == nullptr || !plan.copies_scales(*copy) || args.count == SpreadScalesArgs::kCapacity)
      break;
    const Rect& whole = plan.area(copy->from).rect;
    const Rect all = upright(whole), part = upright(copy->rect);
    Scales from = given.scales;
    from.data = static_cast<const float*>(addresses.view({copy->from, whole}).data);
    if (given.dense && layout.span == ScaleSpan::kBlock) {
      from.row_stride = static_cast<int32_t>(all.columns);
    }
    from.data = from.at(part.row - all.row, static_cast<int32_t>(part.column - all.column));
    args.parts[args.count++] = {layout.in(addresses.view({copy->to, copy->rect})), from,
                                static_cast<int32_t>(part.rows),
                                static_cast<int32_t>(part.columns)};
  }
  return args;
}

}  // namespace ferry
