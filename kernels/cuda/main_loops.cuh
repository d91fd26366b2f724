// The K steps of one subtile. Each consumer warpgroup multiplies 64 rows of the ring's left
// operand.
#pragma once

#include "kernels/cuda/output_writer.cuh"
#include "kernels/cuda/scaling.cuh"
#include "kernels/cuda/wgmma.cuh"

namespace ferry::cuda {

// A warpgroup's operands of one K step, as wgmma::describe() has them.
struct Operands {
  uint64_t a, b;

  template <typename C>
  static FERRY_DEVICE Operands in(const std::byte* stage, int warpgroup) {
    const uint32_t data = ptx::shared_address(stage);
    return {wgmma::describe(data + warpgroup * 64 * kRowBytes),
            C::kRowsAlongN ? wgmma::describe(data + C::kLeftBytes, C::kBoxBytes)
                           : wgmma::describe(data + C::kLeftBytes)};
  }
};

// Starts one K step as one batch, for as many columns as there are sums.
template <typename C, ferry_dtype kA, ferry_dtype kB, int kCount>
FERRY_DEVICE void start_step(float (&sums)[kCount], const Operands& operands, bool add) {
  constexpr int kDepthBytes = 32;  // of one instruction
  const auto [a, b] = operands;
  wgmma::begin_batch();
#pragma unroll
  for (int byte = 0; byte < kRowBytes; byte += kDepthBytes) {
    const int b_byte = C::kRowsAlongN ? byte * C::kStepK : byte;
    wgmma::multiply<kA, kB, C::kRowsAlongN>(sums, wgmma::advance(a, byte),
                                            wgmma::advance(b, b_byte), add || byte > 0);
  }
  wgmma::end_batch();
}

// The tensor cores keep the sums, and the next step starts before the last has ended.
template <typename C>
FERRY_DEVICE void sum_in_place(float (&sums)[C::kBlockN / 2], int32_t steps, Stage<C>& stage,
                               OutputWriter<C>& output, int warp, int lane) {
  int32_t step = 0;
#pragma unroll 1
  do {
    stage.await_data();
    start_step<C, C::kInput, C::kInput>(sums, Operands::in<C>(stage.data(), warp / 4), step > 0);
    wgmma::wait<1>();
    if (step > 0) stage.previous().release(lane);
    stage.advance();
    if (output.due(step)) output.go_on();
  } while (++step < steps);
  wgmma::wait<0>();
  wgmma::pin(sums);
  stage.previous().release(lane);
}

// The instruction names the types, so each pair of them has its own.
enum Fp8Types : uint32_t { kE5m2InA = 1, kE5m2InB = 2 };

template <typename C, int kCount>
FERRY_DEVICE void start_piece(float (&piece)[kCount], uint32_t types, const Operands& operands) {
  if (types == 0) {
    start_step<C, FERRY_E4M3FN, FERRY_E4M3FN>(piece, operands, false);
  } else if (types == kE5m2InA) {
    start_step<C, FERRY_E5M2, FERRY_E4M3FN>(piece, operands, false);
  } else if (types == kE5m2InB) {
    start_step<C, FERRY_E4M3FN, FERRY_E5M2>(piece, operands, false);
  } else {
    start_step<C, FERRY_E5M2, FERRY_E5M2>(piece, operands, false);
  }
}

// The first stage is full.
//
// With FP8 operands the tensor cores keep only about 14 bits of a sum. So each step is summed
// apart, and then promoted: scaled, and added in fp32. Registers may have room for only a piece of
// the step's columns at a time. While one warpgroup promotes, the other feeds the tensor cores. So
// that it is back in time, it does all else, and awaits the next stage, while its own batch runs.
template <typename C>
FERRY_DEVICE void sum_by_steps(float (&sums)[C::kBlockN / 2], int32_t steps, const GemmArgs& args,
                               const Shared<C>& shared, Stage<C>& stage, ScaleReader<C>& reader,
                               OutputWriter<C>& output, int warp, int lane) {
#pragma unroll
  for (float& sum : sums) sum = 0;
  // What the compiler cannot see through, it keeps in registers: it does not load the types again
  // before each batch, and makes each descriptor by one addition.
  const auto types = of_first_lane<uint32_t>((args.input.dtype == FERRY_E5M2 ? kE5m2InA : 0) |
                                             (args.b_dtype == FERRY_E5M2 ? kE5m2InB : 0));
  Operands first = Operands::in<C>(shared.stages[0], warp / 4);
  first = {wgmma::opaque(first.a), wgmma::opaque(first.b)};
  int32_t step = 0;
#pragma unroll 1
  do {
    const Stage<C> current = stage;
    StepScales<C> scales;
#pragma unroll
    for (int column = 0; column < C::kBlockN; column += C::kPiece) {
      float piece[C::kPiece / 2];
      start_piece<C>(piece, types,
                     {wgmma::advance(first.a, current.offset()),
                      wgmma::advance(first.b, current.offset() + column * kRowBytes)});
      if (column == 0) {
        if (output.due(step)) output.go_on();
        scales = reader.of_step();
        reader.end_step();
      }
      const bool last = column + C::kPiece == C::kBlockN;
      if (last) {
        stage.advance();
        if (++step < steps) stage.await_data();
      }
      wgmma::wait<0>();
      wgmma::pin(piece);
      if (last) current.release(lane);
#pragma unroll
      for (int i = 0; i < C::kPiece / 2; ++i) {
        const int at = column / 2 + i;
        const float scale = scales.rows[i / 2 % 2] * scales.groups[2 * at / C::kGroupColumns];
        sums[at] = fmaf(piece[i], scale, sums[at]);
      }
    }
  } while (step < steps);
}

}  // namespace ferry::cuda
