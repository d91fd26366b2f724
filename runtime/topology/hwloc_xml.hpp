// hwloc's built-in parser reads only what hwloc 1 and 2 themselves write, gives no cause when it
// refuses a file, and trusts the objects it finds. So a file is checked and rewritten first.
#pragma once

#include <string>
#include <string_view>

namespace ferry {

// hwloc XML of format 1, 2 or 3, as any XML tool may have saved it, in the form that every hwloc 2
// reads. Only objects, their infos and distance matrices are kept. Errors name `origin`.
std::string normalize_hwloc_xml(std::string_view text, std::string_view origin);

}  // namespace ferry
