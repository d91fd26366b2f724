#include "bench/harness/world.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "bench/harness/names.hpp"
#include "bench/harness/row.hpp"

namespace ferry::bench {

void check(ferry_status status) {
  if (status == FERRY_ERROR_UNSUPPORTED) throw Unsupported(ferry_last_error());
  if (status != FERRY_OK) throw std::runtime_error(ferry_last_error());
}

World::World(ferry_world_options options) {
  options.size = sizeof options;
  if (options.backend != nullptr && *options.backend == '\0') options.backend = nullptr;
  const uint32_t timeout_ms = std::exchange(options.timeout_ms, 0);
  ferry_world* world = nullptr;
  check(ferry_world_create(&options, &world));
  world_.reset(world);
  check(ferry_world_set_timeout(world, timeout_ms));
  check(ferry_world_get_info(world, &info_));
}

void World::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  check(ferry_copy(get(), to, from, bytes, info_.stream));
  synchronize();
}

std::string describe(const ferry_plan_info& plan) {
  std::string text;
  if (plan.tile_m != 0) text += fmt::format("tile {}x{}, ", plan.tile_m, plan.tile_n);
  if (plan.gemm == FERRY_MULTIPLIER_VENDOR) text += "the vendor's GEMM, ";
  if (plan.form != FERRY_FORM_AUTO) text += fmt::format("form {}, ", kForms.at(plan.form));
  text += fmt::format("carried by {}", kCarriers.at(plan.carrier));
  if (plan.mover_units != 0) text += fmt::format(" ({} units)", plan.mover_units);
  if (plan.staged != 0) text += ", staged";
  return text;
}

size_t workspace_for(const ferry_gemm_args& args, int ranks) {
  size_t bytes = 0;
  check(ferry_gemm_workspace(&args, ranks, &bytes));
  return bytes;
}

}  // namespace ferry::bench
