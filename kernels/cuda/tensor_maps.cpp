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

bool suits_tma(const InputBuffer& buffer) { return buffer.empty() || buffer.has_whole_vectors(); }

bool describe(const InputBuffer& buffer, cuuint32_t box_rows, CUtensorMap& map) {
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(buffer.columns),
                                static_cast<cuuint64_t>(buffer.rows)};
  const cuuint64_t pitch = buffer.pitch();
  const cuuint32_t box[] = {static_cast<cuuint32_t>(row_elements(buffer.dtype)), box_rows};
  const cuuint32_t steps[] = {1, 1};
  const CUtensorMapDataType type =
      is_fp8(buffer.dtype) ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  return tensor_map_encoder()(&map, type, 2, const_cast<void*>(buffer.data), extents, &pitch, box,
                              steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                              CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

using Sources = std::array<InputBuffer, 1 + kMappedRanks>;  // in the order of TensorMaps::a

// Cuts the subtile of rows `top` up to `end` at the bounds of the input, unless that has been done.
void add_pieces(const Schedule& s, int32_t top, int32_t end, Sources& sources, TensorMaps& maps) {
  const auto is_it = [&](const TensorMaps::Piece& piece) { return piece.subtile_row == top; };
  if (std::any_of(maps.pieces, maps.pieces + maps.piece_count, is_it)) return;
  for (int32_t row = top; row < end;) {
    const bool own = is_input(s, row);
    const int32_t edge = own ? s.input_end : row < s.input_begin ? s.input_begin : end;
    const int32_t rows = std::min(edge, end) - row;
    const InputBuffer& whole = sources[map_of(own ? kFromInput : kFromGathered)];
    sources[kFirstPiece + maps.piece_count] = {whole.from(row - (own ? s.input_begin : 0), 0), rows,
                                               s.k};
    maps.pieces[maps.piece_count++] = {top, row - top};
    row += rows;
  }
}

void add_pieces(const Schedule& s, int height, Sources& sources, TensorMaps& maps) {
  for (const int32_t bound : {s.input_begin, s.input_end}) {
    const int32_t top = bound / height * height, end = std::min(top + height, s.m);
    if (s.mixes_rows && bound != top && bound != end) add_pieces(s, top, end, sources, maps);
  }
  for (const Strip& strip : std::span(s.strips, s.strip_count)) {
    const int32_t rows = (strip.end - strip.begin) % height;
    if (rows > 0 && rows < s.m && maps.piece_count < kMostPieces) {
      add_pieces(s, strip.end - rows, strip.end, sources, maps);
    }
  }
}

bool describe_b(const GemmArgs& args, int pair, TensorMaps& maps) {
  const InputBuffer b = buffer_of_b(args, pair);
  if (b.empty()) return true;
  maps.has_b[pair] = true;
  if (args.b_layout == FERRY_LAYOUT_KN) return describe(b, row_elements(b.dtype), maps.b[pair]);
  const int rows = args.schedule.tile_n / (args.swiglu ? Swiglu::kProducts : 1);
  maps.has_short_b[pair] = b.rows % rows > 0;
  return describe(b, rows, maps.b[pair]) &&
         (!maps.has_short_b[pair] || describe(b, b.rows % rows, maps.short_b[pair]));
}

}  // namespace

bool has_tensor_maps() { return tensor_map_encoder() != nullptr; }

Described describe_operands(const GemmArgs& args, int blocks, TensorMaps& maps) {
  const Schedule& s = args.schedule;
  const int height = s.tile_m / blocks;
  const int ranks = reads_peers(args) ? args.ranks : 0;
  if (ranks > kMappedRanks) return Described::kUnsuited;
  Sources sources{};
  for (int buffer = kFromGathered; buffer < ranks; ++buffer) {
    sources[map_of(buffer)] = buffer_of_a(args, buffer);
  }
  if (!std::ranges::all_of(sources, suits_tma)) return Described::kUnsuited;
  for (int pair = 0; pair < kMaxPairs; ++pair) {
    if (!suits_tma(buffer_of_b(args, pair))) return Described::kUnsuited;
    if (!describe_b(args, pair, maps)) return Described::kRefused;
  }
  if (ranks == 0 && blocks == 1) add_pieces(s, height, sources, maps);
  // Tiles of several strips, or of many rows, read the same B at different times.
  maps.b_passes = s.strip_count == 1 && s.m <= std::min(s.n, 1024);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].empty()) continue;
    maps.a_rows[i] = static_cast<uint16_t>(std::min(height, sources[i].rows));
    if (!describe(sources[i], maps.a_rows[i], maps.a[i])) return Described::kRefused;
  }
  return Described::kAll;
}

}  // namespace ferry::cuda
