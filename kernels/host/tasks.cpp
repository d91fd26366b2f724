#include "kernels/host/tasks.hpp"

#include "kernels/common/task_bodies.hpp"
#include "kernels/host/copy.hpp"
#include "kernels/host/sum.hpp"
#include "kernels/host/threads.hpp"

namespace ferry::host {
namespace {

struct HostThread : Thread {
  static constexpr bool kPairsCopies = true;
  static constexpr auto& copy_twice = host::copy_twice;

  class WordSum {
   public:
    explicit WordSum(ferry_dtype dtype) : operation_{dtype, 0} {}

    void add(const uint64_t (&terms)[kWordsAtOnce], int count) {
      for (int i = 0; i < count; ++i) terms_[operation_.terms++] = terms[i];
    }

    uint64_t rounded() const {
      const std::byte* runs[kMaxRanks];
      for (int i = 0; i < operation_.terms; ++i)
        runs[i] = reinterpret_cast<const std::byte*>(&terms_[i]);
      uint64_t word = 0;
      sum(operation_, reinterpret_cast<std::byte*>(&word), runs,
          int{sizeof word} / element_bytes(operation_.dtype));
      return word;
    }

   private:
    RowSum operation_;
    uint64_t terms_[kMaxRanks] = {};
  };

  // A share is a run of elements, counted along the rows.
  template <typename To, typename Input>
  void sum_rows(const RowSum& operation, int64_t rows, int64_t columns, bool /*aligned*/, To to,
                Input input) const {
    const auto share = ceil_div<int64_t>(rows * columns, groups);
    const int64_t end = lesser(share * (group + 1), rows * columns);
    for (int64_t at = share * group; at < end;) {
      const int64_t row = at / columns, offset = at % columns * element_bytes(operation.dtype);
      const int64_t count = lesser(columns - at % columns, end - at);
      const std::byte* runs[kMaxRanks + 1];
      for (int i = 0; i < operation.inputs(); ++i) runs[i] = input(i, row) + offset;
      sum(operation, to(row) + offset, runs, count);
      at += count;
    }
  }
};

template <typename Args>
void run_group(const Args& args, const HostThread& thread) {
  if constexpr (requires { args.norm; }) {
    const DefaultArithmetic arithmetic;
    run_task(args, thread);
  } else {
    run_task(args, thread);
  }
}

}  // namespace

void run_groups(Task task, int groups) {
  const auto run = [&](int group) {
    std::visit(
        [&](const auto* args) {
          run_group(*args, HostThread{{0, 1, group, groups}});
        },
        task);
  };
  run_threads(groups, run);
}

}  // namespace ferry::host
