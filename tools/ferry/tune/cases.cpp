#include "tools/ferry/tune/cases.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/file.hpp"
#include "base/json_fields.hpp"
#include "runtime/plan/problem.hpp"
#include "tools/common/failure.hpp"

namespace ferry::cli {
namespace {

constexpr size_t kLargestCasesFile = 1 << 20;

Shape tunable(const ShapeOptions& given, bool passive) {
  ShapeOptions options = given;
  if (options.operation.empty()) options.operation = Shape{}.name();
  const Shape shape = resolve_shape(options);
  if (shape.collective) fail_usage("only the fused GEMMs are tuned, and {} is none", shape.name());
  if (passive && !shape.moves_a()) {
    fail_usage("--passive is for the GEMMs that move A; {} needs peers that compute", shape.name());
  }
  if (read_shape(shape.gemm_args(), shape.ranks).has_thin_b()) {
    fail_usage(
        "{} cannot be tuned: some rank's B has at most one row or column, and such a call takes no "
        "entry",
        shape.title());
  }
  return shape;
}

std::vector<Case> from_flags(const TuneOptions& options, ShapeOptions shape) {
  if (options.ms.empty()) return {{"", tunable(shape, options.passive)}};
  std::vector<Case> cases;
  for (const int64_t m : options.ms) {
    shape.m = m;
    cases.push_back({"", tunable(shape, options.passive)});
  }
  return cases;
}

// A case without `m` stands for one with each M of the flag.
std::vector<Case> from_object(const JsonFields& fields, TuneOptions options, ShapeOptions shape) {
  fields.allow_only(
      std::array{"name", "operation", "shard", "ranks", "m", "n", "k", "dtype", "b_layout"});
  for (const auto& [name, text] : {std::pair{"operation", &shape.operation},
                                   {"shard", &shape.shard},
                                   {"dtype", &shape.dtype},
                                   {"b_layout", &shape.b_layout}}) {
    if (fields.has(name)) *text = fields.text(name);
  }
  if (fields.has("ranks")) shape.ranks = fields.whole_number("ranks", 1, FERRY_MAX_RANKS);
  for (const auto& [name, size] : {std::pair{"n", &shape.n}, {"k", &shape.k}}) {
    if (fields.has(name) || !*size) *size = fields.whole_number(name, 1, FERRY_MAX_DIMENSION);
  }
  if (fields.has("m") || options.ms.empty()) {
    options.ms = {fields.whole_number("m", 1, FERRY_MAX_DIMENSION)};
  }
  const std::string name = fields.has("name") ? fields.text("name") : "";
  try {
    std::vector<Case> cases = from_flags(options, shape);
    for (Case& each : cases) each.name = name;
    return cases;
  } catch (const Error& failure) {
    fail_usage("{}: {}", fields.place(), failure.what());
  }
}

std::vector<Case> from_file(const TuneOptions& options, const ShapeOptions& shape) {
  try {
    const std::optional<std::string> text = read_file(options.cases, kLargestCasesFile);
    if (!text) fail_usage("{}", std::generic_category().message(errno));
    std::vector<Case> cases;
    for (const JsonFields& fields : JsonFields(*text).objects("cases")) {
      std::ranges::move(from_object(fields, options, shape), std::back_inserter(cases));
    }
    if (cases.empty()) fail_usage("its list of cases is empty");
    return cases;
  } catch (const std::runtime_error& error) {
    fail_usage("cannot use the cases of '{}': {}", options.cases, error.what());
  }
}

}  // namespace

Cases read_cases(const TuneOptions& options, std::optional<int64_t> ranks) {
  ShapeOptions shape = options.shape;
  shape.ranks = ranks;
  std::vector<Case> all = from_flags(options, shape);  // so that a bad flag is not the file's fault
  if (!options.cases.empty()) all = from_file(options, shape);

  Cases cases;
  std::set<std::tuple<int, int, int, int, int64_t, int64_t, int64_t>> seen;
  for (Case& each : all) {
    const Shape& s = each.shape;
    if (ranks.value_or(s.ranks) != s.ranks) {
      ++cases.passed_over;
    } else if (seen.emplace(s.ranks, s.gemm, s.dtype, s.b_layout, s.m, s.n, s.k).second) {
      cases.chosen.push_back(std::move(each));
    }
  }
  if (cases.chosen.empty()) {
    fail_usage("no case of '{}' is for {} ranks", options.cases, ranks.value_or(0));
  }
  return cases;
}

}  // namespace ferry::cli
