#include "tools/ferry/job/gemm_operation.hpp"

#include <cstring>

namespace ferry::cli {
namespace {

constexpr size_t kElement = sizeof(uint16_t);

void copy_rows(char* to, int64_t to_pitch, const char* from, int64_t from_pitch,
               const Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    std::memcpy(to + row * to_pitch * kElement, from + row * from_pitch * kElement,
                block.columns * kElement);
  }
}

Elements cut(const Matrix& whole, const Block& block, int64_t pitch) {
  Elements shard(whole.values.dtype(), block.rows * pitch);
  copy_rows(shard.at(0), pitch, whole.at(block.row, block.column), whole.columns, block);
  return shard;
}

// Every rank gives A and B the leading dimensions of rank 0, as peers that read in place require.
class GemmOperation final : public Operation {
 public:
  GemmOperation(Rank& rank, const Problem& problem, const GemmBlocks& largest,
                const GemmBlocks& own)
      : Operation(rank, problem, largest.a.area(), largest.c.area(), own.c.area()),
        own_(own),
        args_(problem.shape.gemm_args()) {
    auto* b = rank.allocate<uint16_t>(largest.b.area());
    args_.a = input();
    args_.lda = largest.a.columns;
    args_.b = b;
    args_.ldb = largest.b.columns;
    args_.c = output();
    const Elements shard = cut(problem.b, own.b, args_.ldb);
    rank.copy(b, shard.at(0), shard.bytes().size());
  }

  Matrix gather_result() override {
    if (shape().replicated()) {
      return rank().rank() == 0 ? Matrix{shape().m, shape().n, result()} : Matrix{};
    }
    const std::vector<std::string> shards = rank().gather(result().bytes());
    if (shards.empty()) return {};
    Matrix c = Matrix::zeros(shape().dtype, shape().m, shape().n);
    for (int owner = 0; owner < shape().ranks; ++owner) {
      const Block block = shape().blocks(owner).c;
      copy_rows(c.at(block.row, block.column), c.columns, shards[owner].data(), block.columns,
                block);
    }
    return c;
  }

 private:
  void call(const ferry_tuning& tuning) override {
    ferry_gemm_args args = args_;
    args.tuning = &tuning;
    check(ferry_gemm(rank().world(), &args, rank().stream()));
  }

  ferry_status explain(const ferry_tuning& tuning, ferry_plan_info& info) const override {
    ferry_gemm_args args = args_;
    args.tuning = &tuning;
    return ferry_gemm_explain(rank().world(), &args, &info);
  }

  Elements input_of(int owner) const override {
    return cut(problem().a, shape().blocks(owner).a, args_.lda);
  }

  Verdict check_result(int part, int parts) const override {
    const Shape& whole = shape();
    std::vector<int64_t> k_counts(whole.sums() && whole.ranks > 1 ? whole.ranks : 0);
    for (int owner = 0; owner < std::ssize(k_counts); ++owner) {
      k_counts[owner] = whole.blocks(owner).a.columns;
    }
    const Block& c = own_.c;
    int64_t first = 0;
    const int64_t rows = ferry_split(c.rows, parts, part, &first);
    const bool nk = whole.b_layout == FERRY_LAYOUT_NK;
    return check_product({.dtype = whole.dtype,
                          .b_layout = whole.b_layout,
                          .m = first + rows,
                          .n = c.columns,
                          .k = whole.k,
                          .a = problem().a.values.halves(c.row * whole.k),
                          .b = problem().b.values.halves(c.column * (nk ? whole.k : 1)),
                          .ldb = problem().b.columns,
                          .c = result().halves(),
                          .k_counts = k_counts,
                          .first_row = first});
  }

  GemmBlocks own_;
  ferry_gemm_args args_;
};

}  // namespace

std::unique_ptr<Operation> create_gemm(Rank& rank, const Problem& problem) {
  const Shape& shape = problem.shape;
  return std::make_unique<GemmOperation>(rank, problem, shape.blocks(0), shape.blocks(rank.rank()));
}

}  // namespace ferry::cli
