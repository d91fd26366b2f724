// Fused GEMMs whose operands the harness's own frames cannot describe.
#include "base/half.hpp"
#include "tests/conformance/harness/gemm_methods.hpp"

namespace ferry::conformance {
namespace {

std::vector<Method> methods_for(const Rank& rank, bool summing) {
  std::vector<Method> methods = all_methods();
  if (rank.is_on_host()) std::ranges::copy(vendor_methods(), std::back_inserter(methods));
  std::erase_if(methods, [&](const Method& method) {
    return !(summing ? sums(method.operation) : gathers_a(method.operation));
  });
  return methods;
}

Config operands_config(const Rank& rank) {
  return {.settings = rank.is_on_host() ? "vendor_gemm=1" : "", .kernel_queues = true};
}

// With M = 2, the last rank has no rows.
FERRY_SCENARIO(Fused, AIsPartOfAHeapGatheredA, .threads = {3}, .small_threads = {2}) {
  constexpr int64_t kK = 72;
  World world(rank, operands_config(rank));
  for (const Method& method : methods_for(rank, false)) {
    for (const int64_t m : scaled(std::vector<int64_t>{50, 2}, {25})) {
      const Gemm gemm(world, method.apply({.m = m, .n = 24, .k = kK, .gathered = true}));
      gemm.run(m);
      ferry_gemm_args args = gemm.args();
      Elements whole(m * kK);
      world.copy(whole.data(), args.gathered_a, whole.size() * sizeof(uint16_t));
      world.synchronize();

      const bool by_rows = method.operation == FERRY_AG_GEMM;
      int64_t first = 0;
      const int64_t count = ferry_split(by_rows ? m : kK, world.ranks(), world.rank(), &first);
      Elements own = whole;
      for (int64_t i = 0; i < m * kK; ++i) {
        const int64_t place = by_rows ? i / kK : i % kK;
        if (place < first || place >= first + count) own[i] = kHalfNan;
      }
      const Buffer all(world, own.size() * sizeof(uint16_t), Place::kDeviceHeap);
      all.write(own);
      gemm.load(m + 1);
      args.gathered_a = all.at();
      args.a = all.at(first * (by_rows ? kK : 1) * sizeof(uint16_t));
      args.lda = args.ld_gathered = kK;
      world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
      gemm.verify_c(m, gemm.c().read<uint16_t>());
      EXPECT_TRUE(all.read<uint16_t>() == whole) << describe(gemm.problem());
    }
  }
}

// The mean is the largest number of f16. Neither the sum nor rank 0's own product is finite.
FERRY_SCENARIO(Fused, AnAverageThatFitsDoesNotOverflow, .threads = {2, 3}, .small_threads = {3}) {
  constexpr int64_t kSize = 16;
  constexpr float kLargest = 65504;
  World world(rank, operands_config(rank));
  const auto filled = [](int64_t count, float value) {
    return Elements(count, to_half(FERRY_F16, value));
  };
  const Buffer a(world, kKiB), b(world, kKiB), bias(world, kKiB), c(world, kKiB);
  a.write(filled(kSize * kSize, std::array{2.0F, 0.0F, 1.0F}[rank.index()]));
  b.write(filled(kSize * kSize, kLargest / kSize));
  bias.write(filled(kSize, -1024));
  const ferry_gemm_args averages{.size = sizeof averages,
                                 .operation = FERRY_GEMM_AR,
                                 .m = kSize,
                                 .n = kSize,
                                 .k = kSize * rank.count(),
                                 .dtype = FERRY_F16,
                                 .a = a.at(),
                                 .b = b.at(),
                                 .c = c.at(),
                                 .average = 1};
  for (const Method& method : methods_for(rank, true)) {
    ferry_tuning tuning = method.apply({}).tuning;
    tuning.size = sizeof tuning;
    ferry_gemm_args args = averages;
    args.operation = method.operation;
    args.bias = bias.at();
    args.tuning = &tuning;
    c.write(filled(kSize * kSize, 0));
    world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
    const int64_t own = ferry_split(kSize, rank.count(), rank.index(), nullptr);
    const int64_t count = kSize * (method.operation == FERRY_GEMM_RS ? own : kSize);
    EXPECT_EQ(c.read<uint16_t>(0, count), filled(count, kLargest - 1024));
  }
  // Terms that cancel leave nothing, whatever the number of ranks.
  a.write(filled(kSize * kSize,
                 std::array{15.0F, rank.count() == 3 ? 12.0F : -15.0F, -27.0F}[rank.index()]));
  b.write(filled(kSize * kSize, 1));
  world.run([&] { require(ferry_gemm(world.get(), &averages, world.stream())); });
  EXPECT_EQ(c.read<uint16_t>(0, kSize * kSize), filled(kSize * kSize, 0));

  const Gemm gathers(world, {24, 24, 64});
  ferry_gemm_args args = gathers.args();
  args.average = 1;
  expect_error(ferry_gemm(world.get(), &args, world.stream()), FERRY_ERROR_INVALID_ARGUMENT,
               "average");
}

// Rank 1 has none.
FERRY_SCENARIO(Fused, EachRankAddsItsOwnBias, .threads = {3}, .small_threads = {3}) {
  constexpr int64_t kSize = 16;
  World world(rank, operands_config(rank));
  const auto filled = [](int64_t count, float value) {
    return Elements(count, to_half(FERRY_BF16, value));
  };
  const Buffer ones(world, kKiB), bias(world, kKiB), c(world, kKiB);
  ones.write(filled(kSize * kSize, 1));
  bias.write(filled(kSize, static_cast<float>(1 + rank.index())));
  ferry_gemm_args args{.size = sizeof args,
                       .m = kSize,
                       .n = kSize,
                       .k = kSize * rank.count(),
                       .a = ones.at(),
                       .b = ones.at(),
                       .bias = rank.index() == 1 ? nullptr : bias.at(),
                       .c = c.at(),
                       .own_bias = 1};
  for (const Method& method : methods_for(rank, true)) {
    ferry_tuning tuning = method.apply({}).tuning;
    tuning.size = sizeof tuning;
    args.operation = method.operation;
    args.tuning = &tuning;
    c.write(filled(kSize * kSize, 0));
    world.run([&] { require(ferry_gemm(world.get(), &args, world.stream())); });
    const int64_t own = ferry_split(kSize, rank.count(), rank.index(), nullptr);
    const int64_t count = kSize * (method.operation == FERRY_GEMM_RS ? own : kSize);
    EXPECT_EQ(c.read<uint16_t>(0, count), filled(count, 3 * kSize + 1 + 3));
  }
  args.tuning = nullptr;
  args.average = 1;
  expect_error(ferry_gemm(world.get(), &args, world.stream()), FERRY_ERROR_INVALID_ARGUMENT,
               "cannot have own_bias");
}

}  // namespace
}  // namespace ferry::conformance
