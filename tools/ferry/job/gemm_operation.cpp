// The fused operations, through ferry_gemm().
#include <cstring>

#include "tools/ferry/job/operation.hpp"

namespace ferry::cli {
namespace {

// In elements of the operands' type.
int64_t room_for(const Shape& shape, const ferry_block& block) {
  return shape.fp8 ? fp8_bytes(block) : area(block);
}

// A rank's block, laid out as the largest rank's is. So negating an FP8 A spoils its scales too.
Elements cut_with_scales(const Matrix& whole, const ferry_block& own, const ferry_block& largest) {
  Elements values = whole.cut(own, largest.columns);
  const std::vector<float> scales = whole.scales.cut(own);
  if (scales.empty()) return values;
  Elements both(values.dtype(), fp8_bytes(largest));
  std::memcpy(both.at(0), values.at(0), values.bytes().size());
  std::memcpy(both.at(fp8_scales_offset(largest)), scales.data(), scales.size() * sizeof(float));
  return both;
}

class FusedOperation final : public Operation {
 public:
  // `args` has the leading dimensions.
  FusedOperation(Rank& rank, const Problem& problem, const ferry_gemm_args& args,
                 const ferry_gemm_blocks& largest, const ferry_gemm_blocks& own)
      : Operation(rank, problem, room_for(problem.shape, largest.a), area(largest.c),
                  own.c.rows * args.ldc),
        largest_a_(largest.a),
        own_c_(own.c),
        args_(args) {
    const Shape& shape = problem.shape;
    const int64_t b_bytes = room_for(shape, largest.b) * Elements::width_of(shape.input_dtype());
    char* const b = rank.allocate_operand((shape.swiglu ? 2 : 1) * b_bytes);
    const auto upload = [&](const Matrix& whole, char* to) {
      const Elements shard = cut_with_scales(whole, own.b, largest.b);
      rank.copy(to, shard.at(0), shard.bytes().size());
      return to;
    };
    const auto scales_after = [&](const void* matrix, const ferry_block& block) {
      if (!shape.fp8 || matrix == nullptr) return static_cast<const float*>(nullptr);
      return reinterpret_cast<const float*>(static_cast<const char*>(matrix) +
                                            fp8_scales_offset(block));
    };
    args_.a = input();
    args_.b = upload(problem.b, b);
    args_.c = output();
    args_.tuning = &tuning();
    args_.norm = norm();
    if (shape.swiglu) {
      args_.up = upload(problem.up, b + b_bytes);
      args_.ld_up = args_.ldb;
    }
    args_.a_scales.data = scales_after(args_.a, largest.a);
    args_.b_scales.data = scales_after(args_.b, largest.b);
    args_.up_scales.data = scales_after(args_.up, largest.b);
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
    return cut_with_scales(problem().a, shape().blocks(owner).a, largest_a_);
  }

  Verdict check_result(int part, int parts) const override {
    ferry_block checked = own_c_;
    int64_t first = 0;
    checked.rows = ferry_split(own_c_.rows, parts, part, &first);
    checked.rows += first;
    return check_block(shape(), problem().a, problem().b, checked, result(), args_.ldc,
                       kExactBudget, first, problem().up);
  }

  ferry_block largest_a_, own_c_;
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
