// What the reports of the subcommands have in common.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "tools/common/shape.hpp"

namespace ferry::cli {

using Json = nlohmann::ordered_json;

// Indented, and with a last newline.
std::string format_json(const Json& object);

// Null for 0, which stands for a choice that was not made.
Json name_or_null(std::span<const char* const> names, int32_t value);

void add_shape(const Shape& shape, Json& object);

// These read the plan's mover, issuer, mover units, form, route and direction.
void add_choices(const ferry_plan_info& plan, Json& object);
std::string describe_choices(const ferry_plan_info& plan);

void add_origin(int32_t origin, const std::string& reason, Json& object);

}  // namespace ferry::cli
