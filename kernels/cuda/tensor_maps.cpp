#include "kernels/cuda/tensor_maps.hpp"

#include <algorithm>

namespace ferry::cuda {
namespace {

// Null if the driver lacks it. It is looked up, so that a program with these kernels starts even
// where there is no driver.
auto* tensor_map_encoder() {
  static void* const kFunction = [] {
    constexpr unsigned kInterfaceVersion = 12000;
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kInterfaceVersion,
                                     cudaEnableDefault, nullptr);
    return function;
  }();
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(kFunction);
}

// A matrix that TMA loads in boxes of `box_rows`. It may be absent.
struct Operand {
  const uint16_t* data = nullptr;
  int64_t rows = 0, columns = 0, ld = 0;
  int box_rows = 0;

  bool absent() const { return data == nullptr || rows <= 0 || columns <= 0; }

  bool suits_tma() const {
    return absent() || (reinterpret_cast<uintptr_t>(data) % 16 == 0 && ld % 8 == 0);
  }

  bool describe(CUtensorMap& map) const {
    if (absent()) return true;
    const cuuint64_t extents[] = {static_cast<cuuint64_t>(columns), static_cast<cuuint64_t>(rows)};
    const cuuint64_t pitch = static_cast<cuuint64_t>(ld) * sizeof(uint16_t);
    const cuuint32_t box[] = {kRowElements, static_cast<cuuint32_t>(box_rows)};
    const cuuint32_t steps[] = {1, 1};
    return tensor_map_encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2,
                                const_cast<uint16_t*>(data), extents, &pitch, box, steps,
                                CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  }
};

// The part of A that the GEMM reads from a rank's own memory.
Operand remote_operand(const GemmArgs& args, int rank, int box_rows) {
  const Schedule& s = args.schedule;
  const int32_t begin = s.edges[rank], end = s.edges[rank + 1];
  if (args.reach == Reach::kReadsRows) {
    return {args.remote[rank], end - begin, s.k, args.ld_remote, box_rows};
  }
  const int32_t last = end == s.k ? end : end / kSliceAlignment * kSliceAlignment;
  return {args.remote[rank], s.m, last - round_up(begin, kSliceAlignment), args.ld_remote,
          box_rows};
}

using Sources = std::array<Operand, 1 + kMappedRanks>;  // in the order of TensorMaps::a

Sources sources_of(const GemmArgs& args, int box_rows) {
  const Schedule& s = args.schedule;
  Sources sources;
  if (args.reach != Reach::kReadsRows) {
    sources[map_of(kFromGathered)] = {args.gathered, s.m, s.k, args.ld_gathered, box_rows};
  }
  if (reads_peers(args)) {
    for (int rank = 0; rank < std::min(args.ranks, kMappedRanks); ++rank) {
      sources[map_of(rank)] = remote_operand(args, rank, box_rows);
    }
  } else {
    sources[map_of(kFromInput)] = {args.input, s.input_end - s.input_begin, s.k, args.ld_input,
                                   box_rows};
  }
  return sources;
}

// Cuts each patch that a bound of the input runs through. Strips start at multiples of its height.
void add_pieces(const GemmArgs& args, int height, Sources& sources, TensorMaps& maps) {
  const Schedule& s = args.schedule;
  int32_t done = 0;
  for (const int32_t bound : {s.input_begin, s.input_end}) {
    const int32_t top = bound / height * height, end = std::min(top + height, s.m);
    if (bound == top || bound == end || top < done) continue;
    for (done = top; done < end;) {
      const bool own = done >= s.input_begin && done < s.input_end;
      const int32_t edge = own ? s.input_end : done < s.input_begin ? s.input_begin : end;
      Operand piece = sources[map_of(own ? kFromInput : kFromGathered)];
      piece.data += (done - (own ? s.input_begin : 0)) * piece.ld;
      piece.rows = std::min(edge, end) - done;
      sources[kFirstPiece + maps.piece_count] = piece;
      maps.pieces[maps.piece_count++] = {top, done - top};
      done += static_cast<int32_t>(piece.rows);
    }
  }
}

}  // namespace

bool has_tensor_maps() { return tensor_map_encoder() != nullptr; }

Described describe_operands(const GemmArgs& args, const Shape& shape, TensorMaps& maps) {
  const Schedule& s = args.schedule;
  Sources sources = sources_of(args, shape.block_m);
  const Operand b = args.b_layout == FERRY_LAYOUT_KN
                        ? Operand{args.b, s.k, s.n, args.ldb, kRowElements}
                        : Operand{args.b, s.n, s.k, args.ldb, shape.tile_n};
  if ((reads_peers(args) && args.ranks > kMappedRanks) || !b.suits_tma() ||
      !std::ranges::all_of(sources, &Operand::suits_tma)) {
    return Described::kUnsuited;
  }
  if (s.mixes_rows) add_pieces(args, shape.block_m, sources, maps);
  maps.b_passes = s.n >= std::min<int64_t>(s.m, int64_t{s.group_m} * s.tile_m);
  if (!b.describe(maps.b)) return Described::kRefused;
  for (size_t i = 0; i < sources.size(); ++i) {
    Operand& a = sources[i];
    if (a.absent()) continue;
    a.box_rows = maps.a_rows[i] = static_cast<uint8_t>(std::min<int64_t>(a.box_rows, a.rows));
    if (!a.describe(maps.a[i])) return Described::kRefused;
  }
  return Described::kAll;
}

}  // namespace ferry::cuda
