#include "bench/cuda/link/link_case.hpp"

#include "bench/cuda/timing.hpp"

namespace ferry::bench {

LinkCase::LinkCase(const CudaHandles& handles, const PassiveGemm& passive, const Case& shape,
                   int simulated_links)
    : cuda(handles),
      gemm(passive),
      links(simulated_links),
      product(cuda, shape, kVersionsOfA),
      c_(allocate<uint16_t>(product.c_elements())) {
  for (int version = 0; version < kVersionsOfA && shape.moves_a(); ++version) {
    product.scatter(gemm, version, shape.m);
  }
  if (shape.sums()) {
    const size_t count = (shape.ranks - 1) * term_stride();
    terms_ = allocate<uint16_t>(count);
    sum_ = allocate<uint16_t>(term_stride());
    fill_uniform(shape.dtype, terms_.get(), count, kVersions + 1, cuda.stream);
    sum_terms(shape.dtype, sum_.get(), product.expected(kTimed), terms_.get(), shape.ranks - 1,
              term_stride(), term_stride(), cuda.stream);
  }
  const auto multiply = [&] { product.multiply(product.a(kTimed), shape.own_m(), c(), kTimed); };
  multiply();
  rest_microseconds_ = cuda.stream.time(cuda.stream.capture(multiply));
}

Contender LinkCase::contender(const std::string& name, const Steps& steps) const {
  const Graph spoiler = cuda.stream.capture([&] { steps.enqueue(kSpoiler); });
  const Graph timed = cuda.stream.capture([&] { steps.enqueue(kTimed); });
  return {name, [this, steps, spoiler, timed] {
            steps.before_spoiling();
            cuda.stream.replay(spoiler);
            steps.poison();
            rest(cuda.stream, rest_microseconds_);
            const double microseconds = cuda.stream.time(timed);
            steps.verify();
            return microseconds;
          }};
}

LinkCase::Expected LinkCase::result() const {
  if (shape().sums()) return {shape().part(0), sum_.get(), Sums::kOfRanks};
  return {shape().moves_a() ? shape().blocks(0).product : shape().part(0), product.expected(kTimed),
          Sums::kExact};
}

Differences LinkCase::compare(const uint16_t* found, const Expected& expected) const {
  const auto [row, rows, column, columns] = expected.block;
  const int64_t ld = shape().own_n();
  return cuda.comparer.compare(shape().dtype, found, expected.values + row * ld + column, ld, rows,
                               columns, tolerance_for(shape(), expected.sums));
}

void LinkCase::verify(const std::string& source, const uint16_t* found,
                      const Expected& expected) const {
  const uint64_t wrong = compare(found, expected).wrong;
  if (wrong == 0) return;
  fail_run("wrong result: {} of {} elements from {} differ from the reference", wrong,
           area(expected.block), source);
}

void LinkCase::sum(uint16_t* to, const uint16_t* own) const {
  sum_terms(shape().dtype, to, own, terms_.get(), shape().ranks - 1, term_stride(),
            area(shape().part(0)), cuda.stream);
}

}  // namespace ferry::bench
