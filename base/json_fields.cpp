#include "base/json_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferry {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 16;

std::string excerpt(std::string_view text, size_t most) {
  return printable(text.substr(0, most)) + (text.size() > most ? "..." : "");
}

std::string shown(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return excerpt(value.dump(), 40);
}

// The parser keeps only the last of two equal names, so a careless merge would lose entries, and it
// would spend gigabytes on a text made of brackets. This pass keeps no values: a parser that has a
// callback searches a whole list after each object that it adds to it.
void check_structure(std::string_view text) {
  std::vector<std::set<std::string>> names(kMaxDepth + 2);  // of the open object at each depth
  std::ignore = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kMaxDepth) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "it nests more than {} deep", kMaxDepth);
    }
    if (event == Json::parse_event_t::object_start) names[depth + 1].clear();
    if (event == Json::parse_event_t::key &&
        !names[depth].insert(value.get<std::string>()).second) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "an object has {} twice", shown(value));
    }
    return false;
  });
}

}  // namespace

Json parse_json(std::string_view text) {
  // The parser would take it for the end, and drop what follows.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "it is not JSON in UTF-8: byte {} is zero, as in UTF-16",
         zero);
  }
  try {
    check_structure(text);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // it starts with the exception's id
    fail(FERRY_ERROR_INVALID_ARGUMENT, "it is not JSON: {}",
         excerpt(message.substr(message.find(' ') + 1), 200));
  }
}

JsonFields::JsonFields(std::string_view text)
    : JsonFields(std::make_shared<const Json>(parse_json(text)), "") {}

JsonFields::JsonFields(std::shared_ptr<const Json> object, std::string place)
    : object_(std::move(object)), place_(std::move(place)) {
  if (object_->is_object()) return;
  fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; it must be an object",
       place_.empty() ? "its content" : place_, shown(*object_));
}

bool JsonFields::has(const char* name) const { return object_->contains(name); }

int64_t JsonFields::whole_number(const char* name, int64_t least, int64_t most) const {
  const Json& value = at(name);
  const long double number = value.is_number() ? value.get<long double>() : 0.5L;
  if (number != std::floor(number) || number < least || number > most) {
    refuse(name, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(number);
}

double JsonFields::positive_number(const char* name) const {
  const Json& value = at(name);
  if (!value.is_number() || value.get<double>() <= 0) refuse(name, "a number above 0");
  return value.get<double>();
}

std::optional<double> JsonFields::quantity(const char* name) const {
  if (!has(name) || at(name).is_null()) return std::nullopt;
  const double value = at(name).is_number() ? at(name).get<double>() : -1;
  if (value < 0 || value > 1e30) refuse(name, "a number from 0 to 1e30");
  return value;
}

bool JsonFields::flag(const char* name) const {
  const Json& value = at(name);
  if (!value.is_boolean()) refuse(name, "true or false");
  return value.get<bool>();
}

std::string JsonFields::text(const char* name) const {
  const Json& value = at(name);
  if (!value.is_string()) refuse(name, "a string");
  return value.get<std::string>();
}

std::string JsonFields::as_text(const char* name) const {
  if (at(name).is_number()) return fmt::format("{}", at(name).get<double>());
  return at(name).is_string() ? text(name) : shown(at(name));
}

std::string JsonFields::identifier(const char* name) const {
  std::string value = text(name);
  if (value.empty() ||
      value.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    refuse(name, "made of lower-case letters, digits and '_'");
  }
  return value;
}

int JsonFields::word(const char* name, std::span<const char* const> words) const {
  const Json& value = at(name);
  const auto found = value.is_string()
                         ? std::ranges::find(words, value.get_ref<const std::string&>())
                         : words.end();
  if (found == words.end()) refuse(name, fmt::format("\"{}\"", fmt::join(words, "\" or \"")));
  return static_cast<int>(found - words.begin());
}

JsonFields JsonFields::object(const char* name) const {
  return {{object_, &at(name)}, place_of(name)};
}

std::vector<JsonFields> JsonFields::objects(const char* name) const {
  const Json& list = at(name);
  if (!list.is_array()) refuse(name, "a list");
  std::vector<JsonFields> all;
  for (const Json& item : list) {
    all.push_back({{object_, &item}, fmt::format("{}[{}]", place_of(name), all.size())});
  }
  return all;
}

void JsonFields::allow_only(std::span<const char* const> names) const {
  for (const auto& item : object_->items()) {
    if (std::ranges::find(names, item.key()) != names.end()) continue;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is unknown; the fields there are {}",
         place_of(excerpt(item.key(), 40).c_str()), fmt::join(names, ", "));
  }
}

const Json& JsonFields::at(const char* name) const {
  const auto found = object_->find(name);
  if (found == object_->end()) fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is missing", place_of(name));
  return *found;
}

std::string JsonFields::place_of(const char* name) const {
  return place_.empty() ? name : fmt::format("{}.{}", place_, name);
}

void JsonFields::refuse(const char* name, std::string_view wanted) const {
  fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; it must be {}", place_of(name), shown(at(name)),
       wanted);
}

std::string json_quoted(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ferry
