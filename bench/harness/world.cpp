#include "bench/harness/world.hpp"

#include "runtime/plan/names.hpp"

namespace ferry::bench {
namespace {

ferry_world_options for_creation(ferry_world_options options) {
  if (options.backend != nullptr && *options.backend == '\0') options.backend = nullptr;
  options.timeout_ms = 0;
  return options;
}

}  // namespace

World::World(const ferry_world_options& options) : WorldHandle(for_creation(options)) {
  check(ferry_world_set_timeout(get(), options.timeout_ms));
}

const char* describe_carrier(int32_t carrier) {
  return std::array{"carried by nothing", "carried by engine", "carried by cu"}.at(carrier);
}

std::string describe(const ferry_plan_info& plan) {
  std::string text;
  if (plan.tile_m != 0) text += fmt::format("tile {}x{}, ", plan.tile_m, plan.tile_n);
  if (plan.gemm == FERRY_MULTIPLIER_VENDOR) text += "the vendor's GEMM, ";
  if (plan.form != FERRY_FORM_AUTO) text += fmt::format("form {}, ", kFormNames.at(plan.form));
  text += describe_carrier(plan.carrier);
  if (plan.mover_units != 0) text += fmt::format(" ({} units)", plan.mover_units);
  if (plan.staged != 0) text += ", staged";
  return text;
}

ferry_plan_info explain(const World& world, const ferry_gemm_args& args) {
  ferry_plan_info plan{sizeof plan};
  check(ferry_gemm_explain(world.get(), &args, &plan));
  return plan;
}

ferry_plan_info explain(const World& world, const ferry_collective_args& args) {
  ferry_plan_info plan{sizeof plan};
  check(ferry_collective_explain(world.get(), &args, &plan));
  return plan;
}

}  // namespace ferry::bench
