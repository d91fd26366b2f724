// The plain collectives, through ferry_collective().
#include "tools/ferry/job/operation.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ferry::cli {
namespace {

class CollectiveOperation final : public Operation {
 public:
  CollectiveOperation(Rank& rank, const Problem& problem)
      : Operation(rank, problem, problem.shape.input_length(), problem.shape.result_length(0),
                  problem.shape.result_length(rank.rank())),
        args_(problem.shape.collective_args()) {
    args_.input = input();
    args_.output = output();
    args_.tuning = &tuning();
    args_.norm = norm();
    own_length_ = shape().input_length();
    if (!shape().replicated()) {
      own_length_ = ferry_split(own_length_, rank.ranks(), rank.rank(), &own_first_);
    }
  }

  Matrix gather_result() override {
    const std::vector<std::string> rows = rank().gather(result().bytes());
    if (rows.empty()) return {};
    Matrix c = Matrix::zeros(shape().dtype, shape().ranks, shape().result_length(0));
    for (int row = 0; row < shape().ranks; ++row) std::ranges::copy(rows[row], c.at(row, 0));
    return c;
  }

 private:
  ferry_status call() const override {
    return ferry_collective(rank().get(), &args_, rank().stream());
  }

  ferry_status explain_into(ferry_plan_info& info) const override {
    return ferry_collective_explain(rank().get(), &args_, &info);
  }

  Elements input_of(int owner) const override {
    return problem().a.cut({owner, 1, 0, problem().a.columns}, problem().a.columns);
  }

  // Sets `expected` to what element `index` of the result must be.
  void expect(int64_t index, Elements& expected) const {
    const Matrix& inputs = problem().a;
    if (!shape().sums()) {
      const char* sent = inputs.at(index / own_length_, own_first_ + index % own_length_);
      std::memcpy(expected.at(0), sent, expected.bytes().size());
      return;
    }
    expected.set(0, sum<float>(index));
  }

  // In rank order.
  template <typename Accumulator>
  Accumulator sum(int64_t index) const {
    const Matrix& inputs = problem().a;
    Accumulator total = inputs.values.get(own_first_ + index);
    for (int64_t row = 1; row < inputs.rows; ++row) {
      total += inputs.values.get(row * inputs.columns + own_first_ + index);
    }
    return total;
  }

  // Processors differ in the NaN that a sum gives.
  static bool is_same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

  Verdict check_result(int part, int parts) const override {
    Verdict verdict;
    Elements expected(shape().dtype, 1);
    int64_t first = 0;
    const int64_t count = ferry_split(result().size(), parts, part, &first);
    for (int64_t i = first; i < first + count && verdict.ok(); ++i) {
      expect(i, expected);
      const float value = expected.get(0);
      const float seen = result().get(i);
      if (!std::isfinite(value)) ++verdict.non_finite;
      if (shape().sums() && !std::isfinite(seen) && is_same(seen, value)) {
        const auto exact = sum<double>(i);
        expected.set(0, exact);
        if (is_same(seen, expected.get(0))) continue;
        verdict.mismatch =
            fmt::format("element {} is {}, not {:.6g}; the sum overflows in fp32", i, seen, exact);
        break;
      }
      if (result().bits(i) == expected.bits(0)) continue;
      verdict.mismatch = fmt::format("element {} is {} ({:#x}), not {} ({:#x})", i, seen,
                                     result().bits(i), value, expected.bits(0));
    }
    return verdict;
  }

  ferry_collective_args args_;
  // The columns of the inputs that reach this rank.
  int64_t own_first_ = 0;
  int64_t own_length_ = 0;
};

}  // namespace

std::unique_ptr<Operation> create_collective(Rank& rank, const Problem& problem) {
  return std::make_unique<CollectiveOperation>(rank, problem);
}

}  // namespace ferry::cli
