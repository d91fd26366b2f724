// Reads the objects of a JSON file that people may have edited. Whatever is missing or wrong is
// thrown as an Error that names its place, such as "entries[2].m".
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

// Refuses names that come twice, and deep nesting, as well as what is not JSON.
nlohmann::json parse_json(std::string_view text);

class JsonFields {
 public:
  // The text is one object, in UTF-8 with or without a byte-order mark.
  explicit JsonFields(std::string_view text);

  const std::string& place() const { return place_; }
  bool has(const char* name) const;

  int64_t whole_number(const char* name, int64_t least, int64_t most) const;
  double positive_number(const char* name) const;
  std::optional<double> quantity(const char* name) const;  // not negative; null is missing too
  bool flag(const char* name) const;
  std::string text(const char* name) const;
  std::string as_text(const char* name) const;     // of a value of any type
  std::string identifier(const char* name) const;  // lower-case letters, digits and '_'
  int word(const char* name, std::span<const char* const> words) const;  // its index
  JsonFields object(const char* name) const;
  std::vector<JsonFields> objects(const char* name) const;

  void allow_only(std::span<const char* const> names) const;

 private:
  JsonFields(std::shared_ptr<const nlohmann::json> object, std::string place);

  const nlohmann::json& at(const char* name) const;
  std::string place_of(const char* name) const;
  [[noreturn]] void refuse(const char* name, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> object_;  // it keeps the whole document alive
  std::string place_;
};

// As a JSON string.
std::string json_quoted(std::string_view text);

}  // namespace ferry
