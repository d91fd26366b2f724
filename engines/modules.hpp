// Loads the modules that lie beside libferry.
#pragma once

#include <string_view>

namespace ferry {

// What libferry-`name`.so exports as `symbol`: a struct that starts with its build's id. Throws
// FERRY_ERROR_UNSUPPORTED, with the reason, if the module is missing or cannot serve.
const void* load_module(std::string_view name, const char* symbol);

}  // namespace ferry
