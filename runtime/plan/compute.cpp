#include "runtime/plan/compute.hpp"

#include <algorithm>

#include "kernels/common/gemm_peers.hpp"
#include "runtime/plan/cut/tiling.hpp"

namespace ferry {
namespace {

void list_reads(const TiledGemm& gemm, std::vector<Piece>& reads) {
  const Schedule& schedule = *gemm.schedule;
  reads.reserve(3);
  for (int32_t row = 0, end = 0; row < schedule.m; row = end) {
    const bool own = row >= schedule.input_begin && row < schedule.input_end;
    end = row < schedule.input_begin ? schedule.input_begin : own ? schedule.input_end : schedule.m;
    if (gemm.reach == Reach::kReadsRows) end = schedule.edges[owner_of(schedule, row) + 1];
    for (int32_t k = 0; k < schedule.k;) {
      const Source source = source_of(schedule, gemm.reach, {.row = row, .from_input = own}, k);
      const Place local = source.buffer == kFromInput ? gemm.input : gemm.gathered;
      reads.push_back({source.buffer >= 0 ? gemm.remote[source.buffer] : local,
                       {gemm.row + row, end - row, gemm.k + k, source.k_end - k}});
      k = source.k_end;
    }
  }
}

void list_writes(const TiledGemm& gemm, std::vector<Piece>& writes) {
  const Schedule& schedule = *gemm.schedule;
  const Rect whole{gemm.row, schedule.m, gemm.column, schedule.n};
  if (gemm.reach != Reach::kWritesOwner) writes.push_back({gemm.c, whole});
  for (int rank = 0; rank < std::ssize(gemm.remote); ++rank) {
    const int32_t rows = schedule.edges[rank + 1] - schedule.edges[rank];
    if (gemm.reach == Reach::kWritesAll && rank != gemm.c.rank) {
      writes.push_back({gemm.remote[rank], whole});
    } else if (gemm.reach == Reach::kWritesOwner && rows > 0) {
      writes.push_back(
          {gemm.remote[rank], {gemm.row + schedule.edges[rank], rows, gemm.column, schedule.n}});
    }
  }
}

Effects effects_of(const Plan& plan, const TiledGemm& gemm) {
  const Schedule& schedule = *gemm.schedule;
  // It reads A again for each column of tiles.
  Effects effects{.readings = ceil_div(schedule.n, schedule.tile_n), .reads_in_turn = true};
  list_reads(gemm, effects.reads);
  list_writes(gemm, effects.writes);
  for (const Piece& read : effects.reads) {
    if (gemm.handed && read.place != gemm.handed)
      effects.writes.push_back({gemm.handed, read.rect});
  }
  effects.awaits.reserve(schedule.chunk_count);
  for (int c = 0; c < schedule.chunk_count; ++c) {
    const Arrival& chunk = schedule.chunks[c];
    const Rect rect{gemm.row + chunk.row_begin, chunk.row_end - chunk.row_begin,
                    gemm.k + chunk.k_begin, schedule.k - chunk.k_begin};
    effects.awaits.push_back({c, {gemm.gathered, rect}});
    if (gemm.scales) effects.guarded_scales.push_back({c, {gemm.scales, plan.a_scales->of(rect)}});
  }
  if (gemm.scales) {
    effects.reads.push_back(
        {gemm.scales, plan.a_scales->of({gemm.row, schedule.m, gemm.k, schedule.k})});
  }
  for (int c = 0; c < schedule.output_chunk_count; ++c) {
    const int waves = ceil_div(schedule.output_chunk_ends[c], plan.workers);
    effects.opens.push_back({gate_signal(c),
                             {gemm.c, output_chunk_rect(gemm, c)},
                             waves * tile_seconds(plan.kernel, schedule.k)});
  }
  return effects;
}

Effects effects_of(const Plan& plan, const VendorCall& call) {
  Effects effects{{call.a}, {call.c}};
  if (call.scales) effects.reads.push_back({call.scales, plan.a_scales->of(call.a.rect)});
  return effects;
}

Effects effects_of(const Plan& /*plan*/, const Sum& sum) {
  Effects effects{.writes = {sum.to}, .awaits_first = sum.awaited, .beside = sum.beside};
  effects.reads.reserve(sum.terms.size() + 1);
  if (const Norm& norm = sum.norm) {
    effects.reads.push_back({norm.residual, sum.to.rect});
    effects.writes.push_back({norm.normed, sum.to.rect});
    if (norm.scales) effects.writes.push_back({norm.scales, Norm::scales_of(sum.to.rect)});
  }
  for (const Piece& written : effects.writes) {
    if (sum.gate != kNoSignal) effects.opens.push_back({sum.gate, written});
  }
  for (const Place& term : sum.terms) effects.reads.push_back({term, sum.to.rect});
  return effects;
}

}  // namespace

PlanEffects::PlanEffects(const Plan& plan) {
  all_.reserve(plan.ranks.size());
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    const std::vector<StreamStep>& stream = plan.ranks[rank].stream;
    for (int step = 0; step < std::ssize(stream); ++step) {
      const auto* compute = std::get_if<ComputeStep>(&stream[step]);
      if (compute == nullptr) continue;
      const auto list = [&](const auto& kernel) { return effects_of(plan, kernel); };
      all_.emplace_back(std::pair(rank, step), std::visit(list, compute->kernel));
    }
  }
}

const Effects& PlanEffects::at(int rank, int step) const {
  const auto position = [](const auto& entry) { return entry.first; };
  return std::ranges::lower_bound(all_, std::pair(rank, step), {}, position)->second;
}

double seconds_of(const Plan& plan, const ComputeStep& step, std::span<const double> arrivals) {
  const auto tiled = [&](const TiledGemm& gemm) {
    return gemm_finish(*gemm.schedule, arrivals, plan.kernel, plan.workers);
  };
  return std::visit(Overloaded{tiled, [](const VendorCall& call) { return call.seconds; },
                               [](const Sum&) { return 0.0; }},
                    step.kernel);
}

// Within a strip a tile's number grows with its row, and with its column counted from first_column.
Rect rect_of_tiles(const Schedule& schedule, int32_t begin, int32_t end) {
  TileOrder order(schedule);
  Tile first{}, last{};
  order.find(begin, first);
  order.find(end - 1, last);
  const auto holds_both = [&](const Strip& strip) {
    return strip.begin <= first.row && first.row <= last.row && last.row < strip.end;
  };
  if (std::ranges::none_of(std::span(schedule.strips, schedule.strip_count), holds_both)) return {};
  const int32_t rows = last.row + last.rows - first.row, last_end = last.column + last.columns;
  const int32_t start = schedule.first_column * schedule.tile_n;
  if (first.column == start && last_end == start) return {first.row, rows, 0, schedule.n};
  if (first.column > last.column || (first.column < start && start < last_end)) return {};
  return {first.row, rows, first.column, last_end - first.column};
}

Rect output_chunk_rect(const TiledGemm& gemm, int chunk) {
  const int32_t* ends = gemm.schedule->output_chunk_ends;
  return rect_of_tiles(*gemm.schedule, chunk > 0 ? ends[chunk - 1] : 0, ends[chunk])
      .shifted(gemm.row, gemm.column);
}

}  // namespace ferry
