#include "runtime/plan/cut/slices.hpp"

#include <algorithm>

#include "kernels/common/polled_norm.hpp"

namespace ferry {
namespace {

constexpr int64_t kSliceUnitBytes = 256;
constexpr int64_t kLargestSliceBytes = 1 << 30;
// A processor's slices stay in its caches between their copy and the peer's read.
constexpr int64_t kCpuSliceBytes = 256 << 10;

// Workgroups share a row if there are enough. Those with several rows take them in turn.
std::optional<Slices> cut_segments(const CollectiveProblem& problem, int units) {
  const int64_t row_bytes = problem.row_bytes(), rows = problem.count / problem.row_length;
  for (int64_t at_once = lesser<int64_t>(rows, units); at_once > 0; --at_once) {
    const int64_t bytes = round_up(ceil_div(row_bytes, units / at_once), kSliceUnitBytes);
    const auto segments = static_cast<int>(ceil_div(row_bytes, bytes));
    const Slices slices{.bytes = static_cast<int32_t>(bytes),
                        .count = rows * segments,
                        .groups = static_cast<int>(at_once) * segments,
                        .buffers = at_once < rows ? 2 : 1,
                        .polled = true,
                        .segments = segments};
    const int64_t taken = bytes * slices.groups * slices.buffers * problem.ranks +
                          PolledNormArgs::moments_bytes(slices.groups, row_bytes);
    if (taken <= slices.mailbox_bytes()) return slices;
  }
  return std::nullopt;
}

}  // namespace

int64_t longest_bytes(const CollectiveProblem& problem, const Method& method) {
  const int64_t longest =
      method.form == FERRY_FORM_ONE_STAGE ? problem.count : std::ranges::max(problem.counts);
  return greater<int64_t>(longest, 1) * element_bytes(problem.dtype);
}

std::optional<Slices> cut_slices(const CollectiveProblem& problem, const Method& method, int slots,
                                 int barriers) {
  if (problem.normed && method.polls()) return cut_segments(problem, method.units);
  Slices slices{.groups = method.units, .space = method.space, .polled = method.polls()};
  const int64_t longest = longest_bytes(problem, method);
  const int64_t unit = problem.normed ? problem.row_bytes() : kSliceUnitBytes;
  const int64_t all =
      slices.space == Space::kWorkspace ? problem.workspace_bytes : slices.mailbox_bytes();
  if (unit > kLargestSliceBytes) return std::nullopt;
  if (problem.normed) {
    // Each needs a row, and room for it.
    const int64_t most = lesser(longest, all / greater(slots, 1) / (barriers < 2 ? 2 : 1)) / unit;
    slices.groups = static_cast<int>(std::clamp<int64_t>(most, 1, method.units));
  }
  const int64_t groups = slices.groups;
  int64_t wanted = lesser(ceil_div(longest, groups), kLargestSliceBytes);
  if (problem.tuning.chunk_bytes != 0) {
    wanted = lesser(wanted, problem.tuning.chunk_bytes);
  } else if (problem.on_cpu && slots > 0) {
    wanted = lesser(wanted, kCpuSliceBytes);
  }
  wanted = round_up(wanted, unit);
  const int64_t room = slots > 0 ? all / groups / slots : INT64_MAX;
  // With one barrier, a rank can fill its next slice's slots while a peer still reads the last.
  if (barriers < 2 && (wanted > room || wanted * groups < longest)) slices.buffers = 2;
  const int64_t bytes = lesser(wanted, room / slices.buffers / unit * unit);
  if (bytes == 0) return std::nullopt;
  slices.bytes = static_cast<int32_t>(bytes);
  slices.count = ceil_div(longest, bytes);
  return slices;
}

}  // namespace ferry
