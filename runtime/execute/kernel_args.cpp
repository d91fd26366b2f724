#include "runtime/execute/kernel_args.hpp"

namespace ferry {
namespace {

ConstMatrixView for_reading(const MatrixView& view) { return {view.data, view.ld, view.dtype}; }

Scales scales_of_a(const VendorCall& call, const Addresses& addresses, const GivenScales& own) {
  if (!call.scales) {
    Scales scales = own.scales;
    scales.data = scales.at(call.a.rect.row - addresses.area(call.a.place).rect.row);
    return scales;
  }
  const Scales gathered = addresses.scales(call.scales, call.a.rect.row);
  // The plan then has one rank's rows in each call.
  return own.scaling == FERRY_SCALING_TENSOR ? Scales{gathered.data} : gathered;
}

}  // namespace

void store_bits(Signals signals, std::span<uint64_t, kRoundSignals / 64> words) {
  for (uint64_t& word : words) {
    word = (signals & Signals(UINT64_MAX)).to_ullong();
    signals >>= 64;
  }
}

GemmArgs arguments_of(const TiledGemm& gemm, const Addresses& addresses, const Parameters& given) {
  const Schedule& schedule = *gemm.schedule;
  const MatrixView c = addresses.view(gemm.c, gemm.row, gemm.column);
  GemmArgs args{
      .input = {.dtype = given.a_dtype},
      .gathered = {.dtype = given.a_dtype},
      .b_dtype = given.b_dtype,
      .c_dtype = c.dtype,
      .scale = given.scale,
      .b_layout = given.b_layout,
      .schedule = schedule,
      .reach = gemm.reach,
      .swiglu = given.swiglu,
      .a_scales = gemm.scales ? addresses.scales(gemm.scales, gemm.row) : given.a_scales.scales,
      .a_span = given.a_span,
      .b_span = given.b_span,
      .fast_accumulation = given.fast_accumulation};
  std::ranges::copy(given.b_scales, args.b_scales);
  std::ranges::copy(given.pairs, args.pairs);
  args.pairs[0] = Pair::of(args.b(0), c, args.pairs[0].bias);
  if (schedule.input_begin < schedule.input_end) {
    args.input = for_reading(addresses.view(gemm.input, gemm.row + schedule.input_begin, gemm.k));
  }
  if (gemm.gathered) args.gathered = for_reading(addresses.view(gemm.gathered, gemm.row, gemm.k));
  if (gemm.handed) args.handed = addresses.view(gemm.handed, gemm.row, gemm.k);
  for (int rank = 0; rank < std::ssize(gemm.remote); ++rank) {
    const auto point = [&](int64_t row, int64_t column) {
      const MatrixView view = addresses.view(gemm.remote[rank], gemm.row + row, column);
      args.remote[rank] = view.data;
      args.ld_remote = view.ld;
    };
    const int32_t edge = schedule.edges[rank], end = schedule.edges[rank + 1];
    if (gemm.reach == Reach::kWritesAll) {
      if (gemm.remote[rank]) point(0, gemm.column);
    } else if (gemm.reach == Reach::kReadsColumns) {
      if (const int32_t first = round_up(edge, kSliceAlignment); first < end)
        point(0, gemm.k + first);
    } else if (edge < end) {
      point(edge, gemm.reach == Reach::kReadsRows ? gemm.k : gemm.column);
    }
  }
  return args;
}

Multiplication arguments_of(const VendorCall& call, const Addresses& addresses,
                            const Parameters& given) {
  const Pair& pair = given.pairs[call.pair];
  MatrixView c = addresses.view(call.c);
  if (call.pair > 0) c = MatrixView{pair.c, pair.ldc, c.dtype}.from(call.c.rect.row, 0);
  return {.m = call.c.rect.rows,
          .n = call.c.rect.columns,
          .k = call.a.rect.columns,
          .a = for_reading(addresses.view(call.a)),
          .b = {pair.b, pair.ldb, given.b_dtype},
          .c = c,
          .bias = pair.bias,
          .scale = given.scale,
          .b_layout = given.b_layout,
          .a_scales = scales_of_a(call, addresses, given.a_scales),
          .b_scales = given.b_scales[call.pair],
          .a_span = given.a_span,
          .b_span = given.b_span,
          .fast_accumulation = given.fast_accumulation};
}

ReduceArgs arguments_of(const Sum& sum, const Addresses& addresses, const Parameters& given) {
  const Rect& rect = sum.to.rect;
  const MatrixView to = addresses.view(sum.to);
  const ConstMatrixView bias{given.sum.bias, 0, to.dtype};
  ReduceArgs args{
      {to.dtype, 0, given.sum.scale, bias.data != nullptr ? bias.at(0, rect.column) : nullptr},
      rect.rows,
      rect.columns,
      to.data,
      to.ld};
  for (const Place& term : sum.terms) {
    const MatrixView from = addresses.view({term, rect});
    args.from[args.sum.terms] = from.data;
    args.from_ld[args.sum.terms++] = from.ld;
  }
  store_bits(sum.awaited, args.awaited);
  args.gate = sum.gate;
  args.early = sum.beside;
  return args;
}

}  // namespace ferry
