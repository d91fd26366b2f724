// HIP lets a graph overtake one that was launched before it on another stream.
#include "tests/conformance/harness/jobs.hpp"

namespace ferry::conformance {
namespace {

FERRY_SCENARIO(Rocm, GraphsInDifferentOrdersDisagree, .threads = {2}, .small_threads = {2}) {
  for (const Job& job : Jobs{Case{{FERRY_ALL_REDUCE}, 100}, Problem{24, 24, 64}}) {
    World world(rank);
    const Call first(world, job), second(world, job);
    const std::array graphs{world.capture([&] { require(first.call()); }),
                            world.capture([&] { require(second.call()); })};
    second.load(1);
    world.run([&] { rank.index() == 0 ? graphs[1]() : require(second.call()); });
    second.verify(1);
    first.load(2);
    second.load(3);
    expect_error(world.attempt([&] {
      graphs[rank.index()]();
      return FERRY_OK;
    }),
                 FERRY_ERROR_MISMATCH, "order their launches");
    world.expect_a_fault();
    (rank.index() == 0 ? first : second).verify_spoiled();
  }
}

}  // namespace
}  // namespace ferry::conformance
