// The fused operations, through ferry_gemm().
#include "tools/ferry/job/operation.hpp"

namespace ferry::cli {
namespace {

class FusedOperation final : public Operation {
 public:
  // `args` has the leading dimensions.
  FusedOperation(Rank& rank, const Problem& problem, const ferry_gemm_args& args,
                 const ferry_gemm_blocks& largest, const ferry_gemm_blocks& own)
      : Operation(rank, problem, area(largest.a), area(largest.c), own.c.rows * args.ldc),
        own_c_(own.c),
        args_(args) {
    const int64_t b_bytes = area(largest.b) * Elements::width_of(problem.shape.dtype);
    char* b = rank.allocate_operand((problem.shape.swiglu ? 2 : 1) * b_bytes);
    args_.a = input();
    args_.b = b;
    args_.c = output();
    args_.tuning = &tuning();
    args_.norm = norm();
    const Elements shard = problem.b.cut(own.b, args_.ldb);
    rank.copy(b, shard.at(0), shard.bytes().size());
    if (!problem.shape.swiglu) return;
    args_.up = b + b_bytes;
    args_.ld_up = args_.ldb;
    const Elements up = problem.up.cut(own.b, args_.ld_up);
    rank.copy(b + b_bytes, up.at(0), up.bytes().size());
  }

  Matrix gather_result() override {
    if (shape().replicated()) {
      return rank().rank() == 0 ? Matrix{shape().m, shape().n, result()} : Matrix{};
    }
    const std::vector<std::string> shards = rank().gather(result().bytes());
    if (shards.empty()) return {};
    Matrix c = Matrix::zeros(shape().dtype, shape().m, shape().n);
    for (int owner = 0; owner < shape().ranks; ++owner) {
      const int64_t ldc = shape().gemm_args(owner, nullptr, nullptr, nullptr, nullptr).ldc;
      c.paste(shape().blocks(owner).c, shards[owner].data(), ldc);
    }
    return c;
  }

 private:
  ferry_status call() const override { return ferry_gemm(rank().get(), &args_, rank().stream()); }

  ferry_status explain_into(ferry_plan_info& info) const override {
    return ferry_gemm_explain(rank().get(), &args_, &info);
  }

  Elements input_of(int owner) const override {
    return problem().a.cut(shape().blocks(owner).a, args_.lda);
  }

  Verdict check_result(int part, int parts) const override {
    ferry_block checked = own_c_;
    int64_t first = 0;
    checked.rows = ferry_split(own_c_.rows, parts, part, &first);
    checked.rows += first;
    return check_block(shape(), problem().a, problem().b, checked, result(), args_.ldc,
                       kExactBudget, first, problem().up);
  }

  ferry_block own_c_;
  ferry_gemm_args args_;
};

}  // namespace

std::unique_ptr<Operation> create_gemm(Rank& rank, const Problem& problem) {
  const Shape& shape = problem.shape;
  return std::make_unique<FusedOperation>(
      rank, problem, shape.gemm_args(rank.rank(), nullptr, nullptr, nullptr, nullptr),
      shape.blocks(0), shape.blocks(rank.rank()));
}

}  // namespace ferry::cli
