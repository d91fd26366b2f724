// The "name=value,..." string of ferry_world_options. Each part of Ferry takes the settings that it
// knows; one that nobody takes is an error.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace ferry {

class Settings {
 public:
  explicit Settings(std::string_view text);

  std::optional<std::string> take(const std::string& name);
  std::optional<uint64_t> take_number(const std::string& name, uint64_t least, uint64_t most);
  std::optional<uint64_t> take_ring_bytes();  // the size of an SDMA ring
  void require_all_taken(std::string_view backend) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace ferry
