#include "tools/ferry/io/report_parts.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/plan/names.hpp"
#include "tools/common/norm_reference.hpp"
#include "tools/ferry/io/text.hpp"

namespace ferry::cli {

std::string format_json(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json name_or_null(std::span<const char* const> names, int32_t value) {
  return value == 0 ? Json() : Json(names[value]);
}

void add_shape(const Shape& shape, Json& object) {
  object["operation"] = shape.name();
  object["ranks"] = shape.ranks;
  if (shape.collective) {
    object["input_length"] = shape.input_length();
  } else {
    object["shard"] = shape.info().a_split == FERRY_DIMENSION_K ? "k" : "m";
    object["m"] = shape.m;
    object["n"] = shape.n;
    object["k"] = shape.k;
  }
  object["dtype"] = dtype_name(shape.dtype);
  if (const auto& fp8 = shape.fp8) {
    object["fp8"] = Json::array({dtype_name(fp8->a.dtype), dtype_name(fp8->b.dtype)});
    object["scaling"] =
        Json::array({kScalingNames.at(fp8->a.scaling), kScalingNames.at(fp8->b.scaling)});
    object["fast_accumulation"] = fp8->fast_accumulation;
  }
  if (const auto& norm = shape.norm) {
    object["norm"] = norm->unit_offset != 0 ? "gemma" : "rms";
    object["row_length"] = shape.n;
    object["eps"] = norm->eps;
    object["quantize"] = norm->quantize != 0 ? Json(dtype_name(shape.output_dtype())) : Json();
  }
}

void add_choices(const ferry_plan_info& plan, Json& object) {
  object["gemm"] = name_or_null(kMultiplierNames, plan.gemm);
  object["mover"] = name_or_null(kMoverNames, plan.mover);
  object["issuer"] = name_or_null(kIssuerNames, plan.mover == FERRY_MOVER_ENGINE ? plan.issuer : 0);
  object["mover_units"] = plan.mover_units;
  object["form"] = name_or_null(kFormNames, plan.form);
  object["route"] = name_or_null(kRouteNames, plan.route);
  object["direction"] = name_or_null(kDirectionNames, plan.direction);
}

void add_origin(int32_t origin, const std::string& reason, Json& object) {
  object["origin"] = std::array{"model", "caller", "exact", "nearest"}.at(origin);
  object["reason"] = one_line(reason);
}

std::string describe_choices(const ferry_plan_info& plan) {
  std::string text = kMoverNames.at(plan.mover);
  if (plan.mover == FERRY_MOVER_ENGINE && plan.issuer != 0) {
    text += fmt::format(" ({}-issued)", kIssuerNames.at(plan.issuer));
  } else if (plan.mover == FERRY_MOVER_CU && plan.mover_units > 0) {
    text += fmt::format(" ({} workgroup{})", plan.mover_units, plan.mover_units == 1 ? "" : "s");
  }
  if (plan.form != 0) text += fmt::format(", {} form", kFormNames.at(plan.form));
  if (plan.route != 0) text += fmt::format(", {}", kRouteNames.at(plan.route));
  if (plan.direction != 0) text += fmt::format(", {}", kDirectionNames.at(plan.direction));
  if (plan.gemm == FERRY_MULTIPLIER_VENDOR) text += ", the vendor's GEMM";
  return text;
}

}  // namespace ferry::cli
