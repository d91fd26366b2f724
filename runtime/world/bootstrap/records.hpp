// What ranks tell each other through the caller's all_gather, before they have any other way.
//
// Ferry cannot end a wait inside that callback. So a rank that fails must call it all the same,
// and nothing that can fail, not even an allocation, may run outside `fill` before the last trade.
#pragma once

#include <array>

#include "base/error.hpp"

namespace ferry {

struct BootstrapRecord {
  uint64_t node = 0;
  uint64_t name = 0;  // of its socket, should it listen
  ferry_status status = FERRY_OK;
  std::array<char, 492> reason{};
};
using BootstrapRecords = std::array<BootstrapRecord, FERRY_MAX_RANKS>;

// Collective. If fill(record) throws on any rank, every rank throws that status, with the message
// describe(rank, reason).
template <typename Fill, typename Describe>
BootstrapRecords gather_records(const ferry_world_options& options, Fill fill, Describe describe) {
  BootstrapRecord mine;
  try {
    fill(mine);
  } catch (const std::exception& error) {
    const auto [status, text] = cause_of(error);
    mine.status = status;
    std::string_view(text).copy(mine.reason.data(), mine.reason.size() - 1);
  }
  BootstrapRecords all;
  if (const int result =
          options.all_gather(options.all_gather_context, &mine, all.data(), sizeof mine)) {
    fail(FERRY_ERROR_SYSTEM, "the all_gather callback returned {}", result);
  }
  if (all[options.rank].name != mine.name || all[options.rank].status != mine.status) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "the all_gather callback did not put rank {0}'s bytes at {0}", options.rank);
  }
  for (int rank = 0; rank < options.ranks; ++rank) {
    BootstrapRecord& record = all[rank];
    record.reason.back() = '\0';
    if (record.status != FERRY_OK) throw Error(record.status, describe(rank, record.reason.data()));
  }
  return all;
}

}  // namespace ferry
