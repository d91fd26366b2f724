// The kernels that are written once for every back end. Each is a struct of arguments with
// `kThreads`, the size of its workgroups, and a run_task(args, thread) that every thread calls.
// task_bodies.hpp includes them all. A back end derives its own type from Thread, with sum_rows()
// and WordSum (row_sum.hpp) and, if kPairsCopies, a copy_twice() for two copies of one source.
#pragma once

#include <variant>

namespace ferry {

struct RoundArgs;
struct PostingRoundArgs;
struct MoveArgs;
struct ReduceArgs;
struct ReduceNormArgs;
struct ExchangeArgs;
struct ExchangeNormArgs;
struct PolledSumArgs;
struct PolledNormArgs;
struct SpoilArgs;
struct SpreadScalesArgs;
struct WaitArgs;

using Task = std::variant<const RoundArgs*, const PostingRoundArgs*, const MoveArgs*,
                          const ReduceArgs*, const ReduceNormArgs*, const ExchangeArgs*,
                          const ExchangeNormArgs*, const PolledSumArgs*, const PolledNormArgs*,
                          const SpoilArgs*, const SpreadScalesArgs*, const WaitArgs*>;

}  // namespace ferry
